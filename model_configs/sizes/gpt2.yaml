# GPT-2's own shape: 124M parameters with its vocabulary. It needs a GPU.
model: {n_layer: 12, n_head: 12, n_embd: 768, n_positions: 1024}
training:
  tokens_per_step: 16384
  muon_learning_rate: 0.005
  adamw_learning_rate: 0.002
  weight_decay: 0.05
  fewest_steps: 20000
