# Transformer-Tiny for Multi30k, from "Good for Misconceived Reasons" (Wu, Kong, Bi, Li and Kao,
# 2021), which reports 41.02 BLEU on the lower-cased, tokenised English to German test2016.
# Give the data on the command line: -t SRC TRG -v VOCAB.spm VOCAB.spm -m MODEL.npz
type: transformer
enc-depth: 4
dec-depth: 4
dim-emb: 128
transformer-dim-ffn: 256
transformer-heads: 4
transformer-ffn-activation: relu
tied-embeddings-all: true

dim-vocabs: [10000, 10000]
sentencepiece-options: --model_type=bpe --character_coverage=1 --split_by_unicode_script=false

mini-batch-words: 8192
mini-batch: 1000
maxi-batch: 100
max-length: 100

transformer-dropout: 0.3
label-smoothing: 0.1
optimizer-params: [0.9, 0.98, 1e-8]
learn-rate: 0.005
lr-warmup: 2000
lr-decay-inv-sqrt: 2000
clip-norm: 0
# In place of the mean of the last ten epochs: its weights are as old, 250 updates on average.
exponential-smoothing: 0.004

after: 8000u
save-freq: 5min
overwrite: true
disp-freq: 50u
cost-type: ce-mean-words

# With --valid-sets SRC TRG.
valid-freq: 250u
valid-metrics: [ce-mean-words, bleu]
quiet-translation: true
beam-size: 5
normalize: 1
