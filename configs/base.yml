# The base benchmark model, for Multi30k with a joint vocabulary of 8,000.
# Give the data on the command line: -t SRC TRG -v VOCAB VOCAB -m MODEL.npz
type: transformer
enc-depth: 6
dec-depth: 6
dim-emb: 512
transformer-dim-ffn: 2048
transformer-heads: 8
tied-embeddings-all: true

mini-batch: 64
maxi-batch: 100
max-length: 100

transformer-dropout: 0.1
label-smoothing: 0.1
optimizer-params: [0.9, 0.98, 1e-9]
learn-rate: 0.0003
lr-warmup: 2000
lr-decay-inv-sqrt: 2000
clip-norm: 0

after: 20e
save-freq: 1000u
overwrite: true
disp-freq: 100u
cost-type: ce-mean-words
