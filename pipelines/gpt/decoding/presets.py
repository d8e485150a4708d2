"""Presets and their overrides, checked and translated in one place."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from model_configs import load_presets
from tokenizer_training.errors import UserError, require_one_of
from tokenizer_training.formatting import as_flag
from tokenizer_training.loading.arguments import PathOrId
from tokenizer_training.parsing import missing_path_error, path_exists, split_commas, unique_names

_RANGES = {
    "temperature": (0, 100),
    "top_k": (0, 10**9),
    "top_p": (1e-6, 1),
    "min_p": (0, 1),
    "repetition_penalty": (0.01, 100),
}
# Dividing by less would overflow, and the choice is the greedy one by then.
_COLDEST = 1e-4
# A copy of a saved preset has these. They come from the model and the command instead.
_BOOKKEEPING = {
    *("bos_token_id", "eos_token_id", "pad_token_id", "max_new_tokens", "max_length"),
    *("transformers_version", "_from_model_config", "use_cache"),
}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A preset with its overrides: all that is in force."""

    preset: str
    temperature: float = 1.0
    """0 is greedy."""
    top_k: int = 0
    top_p: float = 1.0
    min_p: float = 0.0
    repetition_penalty: float = 1.0


@dataclass(frozen=True, kw_only=True)
class SamplingOptions:
    """Each overrides the preset's own."""

    temperature: float | None = None
    """Divides the logits. 0 is greedy, and 1 leaves them as they are."""
    top_k: int | None = None
    """Keep only this many tokens. 0 keeps all."""
    top_p: float | None = None
    """Then keep the fewest that hold this share of the probability. 1 keeps all."""
    min_p: float | None = None
    """Then drop those under this share of the likeliest one's probability. 0 keeps all."""
    repetition_penalty: float | None = None
    """Above 1, tokens that are in the window become less likely."""

    def __post_init__(self) -> None:
        for name, value in self.given.items():
            _require_in_range(as_flag(name), name, value)

    @property
    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}


def resolve_presets(
    presets: PathOrId | Sequence[PathOrId], overrides: SamplingOptions | None = None
) -> list[Settings]:
    """Each is the name of a shipped one, or a JSON file."""
    given = [presets] if isinstance(presets, str | os.PathLike) else presets
    paths = [os.fspath(one) for one in given]
    names = [name for one in paths for name in ([one] if path_exists(one) else split_commas(one))]
    found = [_load(name) for name in dict.fromkeys(names or [""])]
    unique = unique_names([one.preset for one in found], [one.preset for one in found])
    changes = overrides.given if overrides else {}
    return [
        _in_force(replace(one, preset=name, **changes))
        for one, name in zip(found, unique, strict=True)
    ]


def generation_fields(settings: Settings) -> dict[str, Any]:
    """For `GenerationConfig`, which takes an unset top-k for 50, and refuses one if greedy."""
    # Left unset, these two would come from the model's own preset, with a warning.
    found: dict[str, Any] = {
        "do_sample": settings.temperature > 0,
        "temperature": 1.0,
        "top_p": 1.0,
    }
    if settings.temperature:
        found |= {
            "temperature": float(settings.temperature),
            "top_k": settings.top_k,
            "top_p": float(settings.top_p),
            "min_p": float(settings.min_p) or None,
        }
    return found | {"repetition_penalty": float(settings.repetition_penalty)}


def _in_force(settings: Settings) -> Settings:
    """Greedy decoding cuts nothing."""
    if settings.temperature >= _COLDEST:
        return settings
    return replace(settings, temperature=0.0, top_k=0, top_p=1.0, min_p=0.0)


def _load(name: str) -> Settings:
    shipped, path = load_presets(), Path(name).expanduser()
    if name in shipped or not (path.suffix or "/" in name or path.is_file()):
        require_one_of("--preset", name, shipped)
        return _settings(name, shipped[name], name)
    if not path.is_file():
        raise missing_path_error(name)
    try:
        values = msgspec.json.decode(path.read_bytes(), type=dict[str, Any])
    except msgspec.DecodeError:
        raise UserError(f'--preset {name} is not JSON such as {{"temperature": 0.7}}.') from None
    return _settings(path.stem, values, name)


def _settings(preset: str, values: dict[str, Any], source: str) -> Settings:
    values = {k: v for k, v in values.items() if k not in _BOOKKEEPING and v is not None}
    for name, value in values.items():
        require_one_of(f"A key in {source}", name, ["do_sample", *_RANGES])
        if name in _RANGES:
            _require_in_range(f"{name} in {source}", name, value)
    do_sample = values.pop("do_sample", bool(values.keys() - {"do_sample", "repetition_penalty"}))
    if not isinstance(do_sample, bool):
        raise UserError(f"do_sample in {source} must be true or false, not {do_sample!r}.")
    if not do_sample:
        values["temperature"] = 0.0
    return Settings(preset=preset, **values)


def _require_in_range(label: str, name: str, value: object) -> None:
    low, high = _RANGES[name]
    kinds = (int,) if name == "top_k" else (int, float)
    if isinstance(value, bool) or not isinstance(value, kinds) or not low <= value <= high:
        allowed = {"top_k": "a whole number, 0 or more", "top_p": "above 0, and 1 at most"}
        raise UserError(
            f"{label} must be {allowed.get(name, f'from {low} to {high}')}, not {value!r}."
        )
