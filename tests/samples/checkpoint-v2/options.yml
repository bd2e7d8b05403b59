# The checkpoint beside this file was saved with these options and validation.yml.
dim-emb: 4
transformer-dim-ffn: 4
transformer-heads: 2
tied-embeddings-all: true
transformer-dropout: 0.1
exponential-smoothing: 0.01
learn-rate: 0.01
optimizer-params: [0.9, 0.98, 0.001]
mini-batch: 2
maxi-batch: 2
seed: 1
disp-freq: 2
after: 8u
