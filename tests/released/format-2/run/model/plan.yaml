# pretrain --config with this file repeats the run, given the same corpus, tokenizer
# or --from, reading options and --validation.
layers: 1
heads: 1
width: 8
context: 16
train-stride: 16
batch-size: 4
muon-learning-rate: 0.025
adamw-learning-rate: 0.02
weight-decay: 0.32
dropout: 0.0
input-noise: 0.0
steps: 6
seed: 0
holdout: 0.1
