# For a minute or two on a laptop.
layers: 2
heads: 4
width: 128
context: 128
batch_size: 8
muon_learning_rate: 0.02
adamw_learning_rate: 0.01
fewest_steps: 300
