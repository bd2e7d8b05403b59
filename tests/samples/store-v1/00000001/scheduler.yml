version: 1
updates: 4
labels: 20
samples-in-epoch: 2
epoch: 1
window: 0
batch: 1
finished: false
