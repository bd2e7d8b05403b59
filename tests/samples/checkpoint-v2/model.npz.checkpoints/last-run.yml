# version 1, xxh3 947a49609c14eb3e
host: node1
process: 28522
ending: stopped by SIGTERM
