# For seconds on a laptop.
layers: 1
heads: 2
width: 64
context: 64
batch_size: 16
muon_learning_rate: 0.025
adamw_learning_rate: 0.03
fewest_steps: 1
