version: 2
generation: 1
parent: 0
files:
  "model.npz": {size: 13714, xxh3: "45daf3ea9d0b6fec"}
  "model.npz.decoder.yml": {size: 181, xxh3: "9b72b32dcd84368b"}
  "model.npz.optimizer.npz": {size: 46264, xxh3: "bb1d9de310867c26"}
  "model.npz.progress.yml": {size: 1274, xxh3: "c11ef879e8760f9f"}
  "model.npz.yml": {size: 1659, xxh3: "017dda5bad624944"}
  "scheduler.yml": {size: 118, xxh3: "d2fb902c8fa36ea2"}
manifest-xxh3: "96a890d45d22d5fd"
