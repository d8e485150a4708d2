# For ten minutes on a laptop.
layers: 4
heads: 4
width: 128
context: 128
batch_size: 16
muon_learning_rate: 0.02
adamw_learning_rate: 0.01
fewest_steps: 1200
