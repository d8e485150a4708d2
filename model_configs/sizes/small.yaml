# For minutes on a GPU.
layers: 6
heads: 6
width: 384
context: 256
batch_size: 32
muon_learning_rate: 0.015
adamw_learning_rate: 0.005
fewest_steps: 4000
