# version 1, xxh3 1460d6c9fb529b05
host: vm
process: 2976
ending: stopped by SIGTERM
save-ms: 4
