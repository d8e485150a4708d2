# For a quarter of an hour on a laptop.
model: {n_layer: 4, n_head: 4, n_embd: 256, n_positions: 256}
training:
  tokens_per_step: 2048
  muon_learning_rate: 0.015
  adamw_learning_rate: 0.006
  weight_decay: 0.03
  fewest_steps: 1500
