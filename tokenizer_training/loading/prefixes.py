"""Llama's tokenizer and its kind put a space before each text. Part of a text must not get one."""

import json
from typing import Any

from tokenizers import Tokenizer


def without_prefix(tokenizer: Tokenizer) -> Tokenizer | None:
    """A copy that neither adds that space nor strips it. None if the tokenizer adds none."""
    saved = json.loads(tokenizer.to_str())
    adding = {name: _without(saved[name]) for name in ("normalizer", "pre_tokenizer")}
    if all(step == saved[name] for name, step in adding.items()):
        return None
    return Tokenizer.from_str(json.dumps(saved | adding | {"decoder": _without(saved["decoder"])}))


def _without(step: Any) -> Any:
    if isinstance(step, list):
        return [_without(part) for part in step]
    if not isinstance(step, dict):
        return step
    changes: dict[str, dict[str, object]] = {
        "Metaspace": {"prepend_scheme": "never"},
        "ByteLevel": {"add_prefix_space": False},
        "Prepend": {"prepend": ""},
        "Strip": {"start": 0},
    }
    change = changes.get(step.get("type", ""), {})
    return {key: change.get(key, _without(value)) for key, value in step.items()}
