# For a budget of seconds.
model: {n_layer: 1, n_head: 2, n_embd: 64, n_positions: 64}
training:
  tokens_per_step: 1024
  muon_learning_rate: 0.02
  adamw_learning_rate: 0.02
  weight_decay: 0.0
  fewest_steps: 1
