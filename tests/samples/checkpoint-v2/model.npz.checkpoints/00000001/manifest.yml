version: 1
generation: 1
parent: 0
files:
  "model.npz": {size: 13714, xxh3: "8b0ecd12b35c94ad"}
  "model.npz.decoder.yml": {size: 181, xxh3: "9b72b32dcd84368b"}
  "model.npz.optimizer.npz": {size: 46264, xxh3: "3f4115f083b61fb3"}
  "model.npz.progress.yml": {size: 1243, xxh3: "b8ea843ffe6d4732"}
  "model.npz.yml": {size: 1688, xxh3: "e426bd0ba95f9343"}
  "scheduler.yml": {size: 118, xxh3: "d2fb902c8fa36ea2"}
manifest-xxh3: "0a5b21c192b5afb3"
