version: 1
generation: 1
files-xxh3:
  model.npz: "45daf3ea9d0b6fec"
  model.npz.decoder.yml: "9b72b32dcd84368b"
  model.npz.optimizer.npz: "bb1d9de310867c26"
  model.npz.progress.yml: "c11ef879e8760f9f"
  model.npz.yml: "017dda5bad624944"
