"""The baseline: a plain PyTorch loop at the settings of the CPU recipe in nanoGPT's README.

Characters; 4 layers, 4 heads, width 128, context 64, no biases or dropout; 2,000 steps of 12
windows; AdamW from 0.001 along a cosine to 0.0001. It does not pause to validate, as nanoGPT does.
"""

import math
import sys
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional

LAYERS, HEADS, WIDTH, CONTEXT = 4, 4, 128, 64
STEPS, WARM_UP, WINDOWS, RATE = 2000, 100, 12, 1e-3


def linear(inputs: int, outputs: int, deviation: float = 0.02) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias=False)
    nn.init.normal_(layer.weight, std=deviation)
    return layer


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        residual = 0.02 / math.sqrt(2 * LAYERS)
        self.to_heads = nn.Sequential(nn.LayerNorm(WIDTH, bias=False), linear(WIDTH, 3 * WIDTH))
        self.from_heads = linear(WIDTH, WIDTH, residual)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(WIDTH, bias=False),
            linear(WIDTH, 4 * WIDTH),
            nn.GELU(),
            linear(4 * WIDTH, WIDTH, residual),
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        parts = (
            part.unflatten(2, (HEADS, -1)).transpose(1, 2) for part in self.to_heads(x).chunk(3, 2)
        )
        attended = functional.scaled_dot_product_attention(*parts, is_causal=True)
        x = x + self.from_heads(attended.transpose(1, 2).flatten(2))
        return x + self.feed_forward(x)


class CharacterModel(nn.Module):
    def __init__(self, characters: int) -> None:
        super().__init__()
        self.table = nn.Parameter(0.02 * torch.randn(characters, WIDTH))
        self.positions = nn.Parameter(0.02 * torch.randn(CONTEXT, WIDTH))
        self.body = nn.Sequential(
            *(Block() for _ in range(LAYERS)), nn.LayerNorm(WIDTH, bias=False)
        )

    def forward(self, windows: torch.Tensor) -> torch.Tensor:
        """The mean loss. A window has one more character than the context."""
        states = self.body(functional.embedding(windows[:, :-1], self.table) + self.positions)
        return functional.cross_entropy(
            (states @ self.table.T).flatten(0, 1), windows[:, 1:].flatten()
        )


def as_windows(text: str, alphabet: str, stride: int) -> torch.Tensor:
    ids = {character: number for number, character in enumerate(alphabet)}
    return torch.tensor([ids[character] for character in text]).unfold(0, CONTEXT + 1, stride)


def train(text: str) -> tuple[dict[str, torch.Tensor], str]:
    torch.manual_seed(0)
    alphabet = "".join(sorted({*text}))
    windows, model = as_windows(text, alphabet, 1), CharacterModel(len(alphabet))
    groups = [
        {"params": [p for p in model.parameters() if p.ndim == rank], "weight_decay": decay}
        for rank, decay in ((2, 0.1), (1, 0.0))
    ]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.99))
    for step in range(STEPS):
        wave = (1 + math.cos(math.pi * (step - WARM_UP) / (STEPS - WARM_UP))) / 2
        for group in optimizer.param_groups:
            group["lr"] = RATE * ((step + 1) / WARM_UP if step < WARM_UP else 0.1 + 0.9 * wave)
        model(windows[torch.randint(len(windows), (WINDOWS,))]).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
    return model.state_dict(), alphabet


@torch.inference_mode()
def bits_per_byte(saved: Path, text: str) -> float:
    """In windows that do not overlap."""
    weights, alphabet = torch.load(saved)
    model = CharacterModel(len(alphabet))
    model.load_state_dict(weights)
    windows = as_windows(text, alphabet, CONTEXT)
    nats = sum(len(batch) * model(batch).item() for batch in windows.split(64)) / len(windows)
    return nats / math.log(2) * len(text) / len(text.encode())


if __name__ == "__main__":
    torch.save(train(Path(sys.argv[1]).read_text(encoding="utf-8")), sys.argv[2])
