"""This baseline is a plain PyTorch loop with the CPU settings in nanoGPT's README.

The model predicts characters. It has 4 layers, 4 heads, width 128, context 64, and no biases or
dropout. It trains for 2,000 steps of 12 windows, with AdamW on a cosine schedule from 0.001 to
0.0001. Unlike nanoGPT, it does not pause to validate.
"""

import math
import sys
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional

LAYERS, HEADS, WIDTH, CONTEXT = 4, 4, 128, 64
STEPS, WARMUP_STEPS, BATCH_SIZE, LEARNING_RATE = 2000, 100, 12, 1e-3


def linear(inputs: int, outputs: int, std: float = 0.02) -> nn.Linear:
    """Return a linear layer with normally distributed weights and no bias."""
    layer = nn.Linear(inputs, outputs, bias=False)
    nn.init.normal_(layer.weight, std=std)
    return layer


class Block(nn.Module):
    """A `Block` is a transformer layer with causal attention and pre-normalization."""

    def __init__(self) -> None:
        super().__init__()
        residual_std = 0.02 / math.sqrt(2 * LAYERS)
        self.qkv = nn.Sequential(nn.LayerNorm(WIDTH, bias=False), linear(WIDTH, 3 * WIDTH))
        self.projection = linear(WIDTH, WIDTH, residual_std)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(WIDTH, bias=False),
            linear(WIDTH, 4 * WIDTH),
            nn.GELU(),
            linear(4 * WIDTH, WIDTH, residual_std),
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """Return the hidden states after attention and the feed-forward network."""
        qkv = (part.unflatten(2, (HEADS, -1)).transpose(1, 2) for part in self.qkv(x).chunk(3, 2))
        attended = functional.scaled_dot_product_attention(*qkv, is_causal=True)
        x = x + self.projection(attended.transpose(1, 2).flatten(2))
        return x + self.feed_forward(x)


class CharacterModel(nn.Module):
    """A `CharacterModel` is a GPT whose input and output embeddings are tied."""

    def __init__(self, vocab_size: int) -> None:
        super().__init__()
        self.embeddings = nn.Parameter(0.02 * torch.randn(vocab_size, WIDTH))
        self.positions = nn.Parameter(0.02 * torch.randn(CONTEXT, WIDTH))
        self.body = nn.Sequential(
            *(Block() for _ in range(LAYERS)), nn.LayerNorm(WIDTH, bias=False)
        )

    def forward(self, windows: torch.Tensor) -> torch.Tensor:
        """Return the mean loss. A window has one more character than the context."""
        states = self.body(functional.embedding(windows[:, :-1], self.embeddings) + self.positions)
        return functional.cross_entropy(
            (states @ self.embeddings.T).flatten(0, 1), windows[:, 1:].flatten()
        )


def as_windows(text: str, alphabet: str, stride: int) -> torch.Tensor:
    """Encode the text, and cut it into windows that start `stride` characters apart."""
    ids = {character: index for index, character in enumerate(alphabet)}
    return torch.tensor([ids[character] for character in text]).unfold(0, CONTEXT + 1, stride)


def train(text: str) -> tuple[dict[str, torch.Tensor], str]:
    """Train a model on the text, and return its weights and its alphabet."""
    torch.manual_seed(0)
    alphabet = "".join(sorted({*text}))
    windows, model = as_windows(text, alphabet, 1), CharacterModel(len(alphabet))
    groups = [
        {
            "params": [weight for weight in model.parameters() if weight.ndim == ndim],
            "weight_decay": decay,
        }
        for ndim, decay in ((2, 0.1), (1, 0.0))
    ]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.99))
    for step in range(STEPS):
        cosine = (1 + math.cos(math.pi * (step - WARMUP_STEPS) / (STEPS - WARMUP_STEPS))) / 2
        factor = (step + 1) / WARMUP_STEPS if step < WARMUP_STEPS else 0.1 + 0.9 * cosine
        for group in optimizer.param_groups:
            group["lr"] = LEARNING_RATE * factor
        model(windows[torch.randint(len(windows), (BATCH_SIZE,))]).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
    return model.state_dict(), alphabet


@torch.inference_mode()
def bits_per_byte(model_path: Path, text: str) -> float:
    """Return a saved model's bits per byte on the text, in windows that do not overlap."""
    weights, alphabet = torch.load(model_path)
    model = CharacterModel(len(alphabet))
    model.load_state_dict(weights)
    windows = as_windows(text, alphabet, CONTEXT)
    nats = sum(len(batch) * model(batch).item() for batch in windows.split(64)) / len(windows)
    return nats / math.log(2) * len(text) / len(text.encode())


if __name__ == "__main__":
    torch.save(train(Path(sys.argv[1]).read_text(encoding="utf-8")), sys.argv[2])
