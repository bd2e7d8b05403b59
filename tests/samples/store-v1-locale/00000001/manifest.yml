version: 1
generation: 1
parent: 0
files:
  "scheduler.yml": {size: 108, xxh3: "50b74d4faf6c39d3"}
  "state": {size: 1,024, xxh3: "a0e4063429b1d21c"}
manifest-xxh3: "33346993adf5494e"
