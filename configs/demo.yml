# A model that learns the corpus of scripts/make_numbers.py in seconds. Dropout, smoothing and decay
# are on, since they are what makes an exact resume hard.
# Give the data on the command line: -t SRC TRG -v VOCAB VOCAB -m MODEL.npz
type: transformer
enc-depth: 2
dec-depth: 2
dim-emb: 64
transformer-dim-ffn: 128
transformer-heads: 4
tied-embeddings-all: true

mini-batch: 64
maxi-batch: 10

transformer-dropout: 0.05
exponential-smoothing: true
learn-rate: 0.003
lr-warmup: 100
lr-decay-inv-sqrt: 200
seed: 1

after: 800u
overwrite: true
disp-freq: 100u
cost-type: ce-mean-words
sigterm: save-and-exit
