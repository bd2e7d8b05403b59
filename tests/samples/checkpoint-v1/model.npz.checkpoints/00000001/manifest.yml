version: 1
generation: 1
parent: 0
files:
  "model.npz": {size: 13714, xxh3: "9c29f6dca5c1592a"}
  "model.npz.decoder.yml": {size: 181, xxh3: "9b72b32dcd84368b"}
  "model.npz.optimizer.npz": {size: 46264, xxh3: "7353c657519f40ff"}
  "model.npz.progress.yml": {size: 962, xxh3: "efb61de2181b5b3b"}
  "model.npz.yml": {size: 1151, xxh3: "9e5dda35525d4d79"}
  "scheduler.yml": {size: 96, xxh3: "e6eed655bf114d14"}
manifest-xxh3: "c73792fa376663aa"
