version: 2
generation: 1
parent: 0
files:
  "generators.json": {size: 21564, xxh3: "80990eb63e76a20a"}
  "model.safetensors": {size: 136, xxh3: "1213b6f1e04ce6f2"}
  "optimizer.safetensors": {size: 136, xxh3: "81ed9ac09b7143fa"}
  "scheduler.yml": {size: 96, xxh3: "53a6153b5e23e2b5"}
  "state.json": {size: 1654, xxh3: "beaea8c9160c5a06"}
  "values.safetensors": {size: 152, xxh3: "afb2d8aed5af8c13"}
manifest-xxh3: "aa9b13f47c54ab3f"
