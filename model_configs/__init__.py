"""Model sizes and generation presets: data files, and the little code that reads them."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

DEFAULT_PRESET = "balanced"
_FOLDER = Path(__file__).parent


@dataclass(frozen=True, kw_only=True)
class Shape:
    """The fields of `GPT2Config` that a size sets."""

    n_layer: int
    n_head: int
    n_embd: int
    n_positions: int


@dataclass(frozen=True, kw_only=True)
class Training:
    tokens_per_step: int
    muon_learning_rate: float
    """For the hidden matrices."""
    adamw_learning_rate: float
    """For the embeddings, norms and biases."""
    weight_decay: float
    fewest_steps: int
    """With fewer than this, the next smaller size does better in the same time."""


@dataclass(frozen=True, kw_only=True)
class Size:
    model: Shape
    training: Training


def load_sizes() -> dict[str, Size]:
    """By name, the smallest first."""
    sizes = {
        p.stem: msgspec.yaml.decode(p.read_bytes(), type=Size) for p in _FOLDER.glob("sizes/*.yaml")
    }
    return dict(
        sorted(sizes.items(), key=lambda item: item[1].model.n_layer * item[1].model.n_embd ** 2)
    )


def load_presets() -> dict[str, dict[str, Any]]:
    """The fields of `GenerationConfig` by preset, the most careful first."""
    presets = {path.stem: json.loads(path.read_bytes()) for path in _FOLDER.glob("presets/*.json")}
    return dict(sorted(presets.items(), key=lambda item: item[1].get("temperature", 0)))
