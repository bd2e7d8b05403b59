version: 1
generation: 1
files-xxh3:
  model.npz: "9c29f6dca5c1592a"
  model.npz.decoder.yml: "9b72b32dcd84368b"
  model.npz.optimizer.npz: "7353c657519f40ff"
  model.npz.progress.yml: "efb61de2181b5b3b"
  model.npz.yml: "9e5dda35525d4d79"
