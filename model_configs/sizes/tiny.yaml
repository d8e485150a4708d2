# For a minute or so on a laptop.
model: {n_layer: 2, n_head: 4, n_embd: 128, n_positions: 128}
training:
  tokens_per_step: 1024
  muon_learning_rate: 0.02
  adamw_learning_rate: 0.01
  weight_decay: 0.02
  fewest_steps: 200
