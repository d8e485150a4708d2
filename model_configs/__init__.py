"""The model sizes, generation presets and launch files, as data."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

DEFAULT_PRESET = "balanced"
_FOLDER = Path(__file__).parent


@dataclass(frozen=True, kw_only=True)
class Size:
    """A size is a model shape with the hyperparameters that suit it, named as the flags are."""

    layers: int
    heads: int
    width: int
    context: int
    batch_size: int
    muon_learning_rate: float
    adamw_learning_rate: float
    fewest_steps: int
    """With fewer than this, the next smaller size does better in the same time."""


def load_sizes() -> dict[str, Size]:
    """Return the shipped sizes by name, the smallest first."""
    sizes = {
        p.stem: msgspec.yaml.decode(p.read_bytes(), type=Size) for p in _FOLDER.glob("sizes/*.yaml")
    }
    return dict(sorted(sizes.items(), key=lambda item: item[1].layers * item[1].width ** 2))


def load_presets() -> dict[str, dict[str, Any]]:
    """Return each shipped preset's `GenerationConfig` fields, the lowest temperature first."""
    presets = {path.stem: json.loads(path.read_bytes()) for path in _FOLDER.glob("presets/*.json")}
    return dict(sorted(presets.items(), key=lambda item: item[1].get("temperature", 0)))
