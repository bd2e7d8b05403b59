version: 1
updates: 3
labels: 17
samples-in-epoch: 5
epoch: 0
window: 1
batch: 1
finished: true
