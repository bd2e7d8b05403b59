version: 1
generation: 1
parent: 0
files:
  "model.npz": {size: 42889, xxh3: "2377567f37f03101"}
  "model.npz.decoder.yml": {size: 203, xxh3: "94b9692cd8a29c0e"}
  "model.npz.optimizer.npz": {size: 143544, xxh3: "53ed7fb5c062a040"}
  "model.npz.progress.yml": {size: 967, xxh3: "595040c056437996"}
  "model.npz.yml": {size: 1203, xxh3: "2b82553abf713f4d"}
  "scheduler.yml": {size: 104, xxh3: "a8892ea3168e9be0"}
manifest-xxh3: "0cad21459c8e41ed"
