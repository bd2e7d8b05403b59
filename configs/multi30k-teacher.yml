# A teacher for multi30k-student.yml. It sees new subwords in each epoch, which regularises it.
# Give the data on the command line: -t SRC TRG -v VOCAB.spm VOCAB.spm -m MODEL.npz
type: transformer
enc-depth: 4
dec-depth: 4
dim-emb: 128
transformer-dim-ffn: 256
transformer-heads: 4
transformer-ffn-activation: relu
tied-embeddings-all: true

dim-vocabs: [6000, 6000]
sentencepiece-options: --character_coverage=1 --split_by_unicode_script=false
sentencepiece-alphas: [0.5, 0.5]

mini-batch-words: 1500
mini-batch: 100
maxi-batch: 50
max-length: 100

transformer-dropout: 0.1
label-smoothing: 0.1
optimizer-params: [0.9, 0.98, 1e-8]
learn-rate: 0.002
lr-warmup: 800
lr-decay-inv-sqrt: 2000
clip-norm: 0
exponential-smoothing: 0.002
throw-on-divergence: [1000, 10, 5]

after: 20e
save-freq: 5min
overwrite: true
disp-freq: 100u
cost-type: ce-mean-words

# With --valid-sets SRC TRG.
valid-freq: 1000u
valid-metrics: [ce-mean-words, bleu]
quiet-translation: true
beam-size: 4
normalize: 1
