# The shape of nanoGPT's Shakespeare model. It wants a GPU.
model: {n_layer: 6, n_head: 6, n_embd: 384, n_positions: 256}
training:
  tokens_per_step: 8192
  muon_learning_rate: 0.01
  adamw_learning_rate: 0.004
  weight_decay: 0.05
  fewest_steps: 2000
