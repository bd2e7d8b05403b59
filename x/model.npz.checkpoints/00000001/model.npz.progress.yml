epochs: 1
batches: 30
batches-epoch: 30
samples: 1920
labels-total: 13302
prev-epochs: 1
prev-batches: 30
prev-labels-total: 13302
eta: 0.0001
cost-count: 0
cost-sum: 0
disp-updates: 0
disp-samples: 0
disp-words: 0
gradient-norm-avg: 1.362371974037242
fermata:
  version: 1
  seed: 1
  scheduler:
    version: 1
    updates: 30
    labels: 13302
    samples-in-epoch: 1920
    epoch: 0
    window: 4
    batch: 2
    finished: false
  vocabs-xxh3: ["1aebe04a88f9734f", "1aebe04a88f9734f"]
  corpus-xxh3: "01b6221a36b5d030"
  order:
    maxi-batch: "7"
    maxi-batch-sort: "trg"
    mini-batch: "64"
    shuffle: "data"
  files-xxh3:
    model.npz: "2377567f37f03101"
    model.npz.optimizer.npz: "53ed7fb5c062a040"
stalled: 0
stalled-max: 0
validator: ""
validators: ~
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
