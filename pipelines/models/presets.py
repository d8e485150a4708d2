"""Load decoding presets, check them, and translate them for `GenerationConfig`."""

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
from tokenizer_training.options import Options
from tokenizer_training.parsing import missing_path_error, path_exists, split_commas, unique_names

_RANGES = {
    "temperature": (0, 100),
    "top_k": (0, 10**9),
    "top_p": (1e-6, 1),
    "min_p": (0, 1),
    "repetition_penalty": (0.01, 100),
}
# Dividing the logits by less would overflow, and sampling is greedy by then anyway.
_MIN_TEMPERATURE = 1e-4
# A copy of a saved preset has these keys, but the model and the command decide their values.
_IGNORED_KEYS = {
    *("bos_token_id", "eos_token_id", "pad_token_id", "max_new_tokens", "max_length"),
    *("transformers_version", "_from_model_config", "use_cache"),
}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A preset's values after any overrides. A temperature of 0 means greedy decoding."""

    preset: str
    temperature: float = 1.0
    top_k: int = 0
    top_p: float = 1.0
    min_p: float = 0.0
    repetition_penalty: float = 1.0


@dataclass(frozen=True, kw_only=True)
class SamplingOptions(Options):
    """Values that override those of a preset."""

    heading = "Sampling"

    temperature: float | None = None
    """Divide the logits by this. 0 is greedy, and 1 leaves them as they are."""
    top_k: int | None = None
    """Keep only this many of the likeliest tokens. 0 keeps all."""
    top_p: float | None = None
    """Then keep the fewest tokens that hold this share of the probability. 1 keeps all."""
    min_p: float | None = None
    """Then drop tokens under this share of the likeliest token's probability. 0 keeps all."""
    repetition_penalty: float | None = None
    """Above 1, tokens that are already in the context window become less likely."""

    def validate(self) -> None:
        for name, value in self.overrides.items():
            _require_in_range(as_flag(name), name, value)

    @property
    def overrides(self) -> dict[str, Any]:
        """Return the options that are set, by name."""
        return {name: value for name, value in vars(self).items() if value is not None}


def resolve_presets(
    presets: PathOrId | Sequence[PathOrId], sampling: SamplingOptions | None = None
) -> list[Settings]:
    """Return the settings of each preset, which is a built-in name or a JSON file."""
    arguments = [presets] if isinstance(presets, str | os.PathLike) else presets
    names = list[str]()
    for argument in arguments:
        text = os.fspath(argument)
        names += [text] if path_exists(text) else split_commas(text)
    loaded = [_load_preset(name) for name in dict.fromkeys(names or [""])]
    labels, resolved = [settings.preset for settings in loaded], []
    for settings, label in zip(loaded, unique_names(labels, labels), strict=True):
        settings = replace(settings, preset=label, **(sampling.overrides if sampling else {}))
        if settings.temperature < _MIN_TEMPERATURE:  # Greedy decoding uses none of the filters.
            settings = replace(settings, temperature=0.0, top_k=0, top_p=1.0, min_p=0.0)
        resolved.append(settings)
    return resolved


def generation_fields(settings: Settings) -> dict[str, Any]:
    """Return the settings as keyword arguments for `GenerationConfig`."""
    # Left unset, the temperature and top-p would come from the model's preset, with a warning.
    fields = {
        "do_sample": settings.temperature > 0,
        "temperature": float(settings.temperature or 1),
        "top_p": float(settings.top_p) if settings.temperature else 1.0,
        "repetition_penalty": float(settings.repetition_penalty),
    }
    # An unset top-k means 50 when sampling, but a greedy configuration refuses to have one.
    filters = {"top_k": settings.top_k, "min_p": float(settings.min_p) or None}
    return {**fields, **filters} if settings.temperature else fields


def _load_preset(name: str) -> Settings:
    built_in, path = load_presets(), Path(name).expanduser()
    if name in built_in or not (path.suffix or "/" in name or path.is_file()):
        require_one_of("--preset", name, built_in)
        return _parse_preset(name, built_in[name], source=name)
    if not path.is_file():
        raise missing_path_error(name)
    try:
        values = msgspec.json.decode(path.read_bytes(), type=dict[str, Any])
    except msgspec.DecodeError:
        raise UserError(f'--preset {name} is not JSON such as {{"temperature": 0.7}}.') from None
    return _parse_preset(path.stem, values, source=name)


def _parse_preset(preset: str, values: dict[str, Any], source: str) -> Settings:
    values = {k: v for k, v in values.items() if k not in _IGNORED_KEYS and v is not None}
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
    types = (int,) if name == "top_k" else (int, float)
    if isinstance(value, bool) or not isinstance(value, types) or not low <= value <= high:
        wordings = {"top_k": "a whole number, 0 or more", "top_p": "above 0, and 1 at most"}
        allowed = wordings.get(name, f"from {low} to {high}")
        raise UserError(f"{label} must be {allowed}, not {value!r}.")
