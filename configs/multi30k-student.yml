# A student that decodes quickly: its decoder has two layers, with SSRUs in place of self-attention.
# It learns from the translations of multi30k-teacher.yml, and has that teacher's vocabulary.
# Give the data on the command line:
#   -t SRC TRANSLATIONS --guided-alignment LINKS -v VOCAB.spm VOCAB.spm -m MODEL.npz
type: transformer
enc-depth: 4
dec-depth: 2
dim-emb: 128
transformer-dim-ffn: 256
transformer-decoder-dim-ffn: 384
transformer-decoder-autoreg: rnn
dec-cell: ssru
transformer-heads: 4
transformer-ffn-activation: relu
tied-embeddings-all: true

mini-batch-words: 1500
mini-batch: 100
maxi-batch: 50
max-length: 100

transformer-dropout: 0.1
guided-alignment-weight: 0.1
optimizer-params: [0.9, 0.98, 1e-8]
learn-rate: 0.002
lr-warmup: 800
lr-decay-inv-sqrt: 2000
clip-norm: 0
exponential-smoothing: 0.002

after: 20e
save-freq: 5min
overwrite: true
disp-freq: 100u
cost-type: ce-mean-words

# With --valid-sets SRC TRG.
valid-freq: 1000u
valid-metrics: [bleu, ce-mean-words]
quiet-translation: true
beam-size: 4
normalize: 1
