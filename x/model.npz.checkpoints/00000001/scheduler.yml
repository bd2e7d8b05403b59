version: 1
updates: 30
labels: 13302
samples-in-epoch: 1920
epoch: 0
window: 4
batch: 2
finished: false
