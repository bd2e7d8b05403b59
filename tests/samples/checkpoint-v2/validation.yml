# With options.yml, these gave the files beside this one. $BEFORE sent the SIGTERM.
valid-freq: 1
valid-metrics: [chrf, valid-script]
valid-script-path: eval "$BEFORE"; echo 1
