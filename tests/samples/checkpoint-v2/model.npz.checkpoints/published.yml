version: 1
generation: 1
files-xxh3:
  model.npz: "8b0ecd12b35c94ad"
  model.npz.decoder.yml: "9b72b32dcd84368b"
  model.npz.optimizer.npz: "3f4115f083b61fb3"
  model.npz.progress.yml: "b8ea843ffe6d4732"
  model.npz.yml: "e426bd0ba95f9343"
