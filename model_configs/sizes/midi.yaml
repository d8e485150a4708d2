# For an hour on a laptop.
layers: 4
heads: 4
width: 256
context: 256
batch_size: 16
muon_learning_rate: 0.015
adamw_learning_rate: 0.007
fewest_steps: 2500
