version: 1
updates: 5,000
labels: 1,234,567
samples-in-epoch: 0
epoch: 0
window: 0
batch: 0
finished: false
