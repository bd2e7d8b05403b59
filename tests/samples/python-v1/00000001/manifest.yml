version: 2
generation: 1
parent: 0
files:
  "generators.json": {size: 64760, xxh3: "da56cfa545cfe907"}
  "model.safetensors": {size: 136, xxh3: "d7dd93bb5dfcd3ac"}
  "optimizer.safetensors": {size: 136, xxh3: "c69f4899971e7836"}
  "scheduler.yml": {size: 96, xxh3: "53a6153b5e23e2b5"}
  "state.json": {size: 1851, xxh3: "97c59c8119994e6f"}
  "values.safetensors": {size: 152, xxh3: "afb2d8aed5af8c13"}
manifest-xxh3: "22876218e86376ce"
