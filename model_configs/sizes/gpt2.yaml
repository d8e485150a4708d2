# GPT-2's own shape: 124M parameters with its tokenizer.
layers: 12
heads: 12
width: 768
context: 1024
batch_size: 32
muon_learning_rate: 0.01
adamw_learning_rate: 0.003
fewest_steps: 10000
