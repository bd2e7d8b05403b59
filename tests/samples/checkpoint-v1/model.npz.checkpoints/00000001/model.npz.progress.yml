epochs: 1
batches: 3
batches-epoch: 3
samples: 5
labels-total: 17
prev-epochs: 1
prev-batches: 3
prev-labels-total: 17
eta: 0.01
cost-count: 4
cost-sum: 7.2105770111083984
disp-updates: 1
disp-samples: 1
disp-words: 4
gradient-norm-avg: 1.9756421713698675
fermata:
  version: 1
  seed: 1
  scheduler:
    version: 1
    updates: 3
    labels: 17
    samples-in-epoch: 5
    epoch: 0
    window: 1
    batch: 1
    finished: true
  vocabs-xxh3: ["67c203935917dd91", "67c203935917dd91"]
  corpus-xxh3: "fd5ed053f2a3d4e9"
  order:
    maxi-batch: "2"
    maxi-batch-sort: "trg"
    mini-batch: "2"
    shuffle: "data"
  files-xxh3:
    model.npz: "9c29f6dca5c1592a"
    model.npz.optimizer.npz: "7353c657519f40ff"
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
