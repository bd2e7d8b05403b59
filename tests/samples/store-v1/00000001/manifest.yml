version: 1
generation: 1
parent: 0
files:
  "batches.txt": {size: 16, xxh3: "cd9eaa4566879132"}
  "scheduler.yml": {size: 97, xxh3: "555a6db65264befd"}
manifest-xxh3: "c743c18cf0eef120"
