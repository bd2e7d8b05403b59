epochs: 1
batches: 2
batches-epoch: 2
samples: 4
labels-total: 13
prev-epochs: 1
prev-batches: 2
prev-labels-total: 13
eta: 0.01
cost-count: 0
cost-sum: 0
disp-updates: 0
disp-samples: 0
disp-words: 0
gradient-norm-avg: 1.08936278085269
stalled: 0
stalled-max: 0
validator: "chrf"
validators:
  chrf:
    last-best: 0
    stalled: 0
  valid-script:
    last-best: 1
    stalled: 0
fermata:
  version: 3
  seed: 1
  device: "CPU"
  scheduler:
    version: 1
    updates: 2
    labels: 13
    samples-in-epoch: 4
    epoch: 0
    window: 0
    batch: 2
    finished: false
    validation-due: true
  vocabs-xxh3: ["67c203935917dd91", "67c203935917dd91"]
  text-xxh3: "d8df041eca5ee8f5"
  batch-bytes: 0
  marian-norm-gradient: false
  valid-xxh3: "f32003ae4720708e"
  last-reset: ""
  order:
    max-length: "50"
    max-length-crop: "false"
    maxi-batch: "2"
    maxi-batch-sort: "trg"
    mini-batch: "2"
    mini-batch-fit: "false"
    mini-batch-words: "0"
    shuffle: "data"
  files-xxh3:
    model.npz: "45daf3ea9d0b6fec"
    model.npz.optimizer.npz: "bb1d9de310867c26"
reset: false
eta-factor: 1
warmup-start: 0u
loss-avg-slow: 0
loss-avg-fast: 0
loss-var-slow: 0
gradient-norm-var: 0
log-gradient-norm-avg: 0
log-gradient-norm-var: 0
seed-batch: ""
seed-corpus: ""
