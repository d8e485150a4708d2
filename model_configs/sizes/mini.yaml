# For an hour on a laptop.
layers: 4
heads: 4
width: 256
context: 256
batch_size: 8
muon_learning_rate: 0.02
adamw_learning_rate: 0.01
fewest_steps: 2000
