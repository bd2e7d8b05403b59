version: 1
updates: 3
labels: 0
samples-in-epoch: 0
epoch: 0
window: 0
batch: 0
finished: false
