"""Find the token ids in a model's settings, and give them other values. This imports no torch."""

import re
from collections.abc import Callable, Iterator
from typing import Any

KeyPath = tuple[str, ...]
_ID_KEY = re.compile(
    r".*(token_(ids?|index|indices)|suppress_tokens|_words_ids|(lang|task)_to_id)"
    r"|(bos|eos|pad|unk|mask)_(id|index)|forced_decoder_ids|sequence_bias"
)


def find_id_settings(settings: dict[str, Any]) -> Iterator[tuple[KeyPath, Any]]:
    """Yield the path and the value of each setting that holds token ids."""
    for key, value in settings.items():
        if holds_ids(key):
            yield (key,), value
        elif isinstance(value, dict):
            yield from (((key, *path), inner) for path, inner in find_id_settings(value))


def holds_ids(key: object) -> bool:
    """Return whether a setting of this name holds token ids."""
    return bool(_ID_KEY.fullmatch(str(key)))


def map_ids(key: str, value: Any, change: Callable[[int], Any]) -> Any:
    """Return the value of a setting with each of its ids changed."""
    match value:
        case [int(position), token_id] if key == "forced_decoder_ids":
            return [position, map_ids("", token_id, change)]
        case [list(ids), bias] if key == "sequence_bias" and not isinstance(bias, list):
            return [map_ids("", ids, change), bias]
        case list() | tuple():
            return [map_ids(key, item, change) for item in value]
        case dict():
            return {name: map_ids(key, item, change) for name, item in value.items()}
    return change(value) if type(value) is int else value


def list_ids(settings: dict[str, Any]) -> list[int]:
    """Return every id that the settings name."""
    ids: list[int] = []
    for path, value in find_id_settings(settings):
        map_ids(path[-1], value, ids.append)
    return ids


def renumber(settings: dict[str, Any], old_ids: list[int]) -> dict[KeyPath, Any]:
    """Return the new value of each setting that changes when only `old_ids` are kept."""
    new_ids = {old: new for new, old in enumerate(old_ids)}
    return {
        path: new
        for path, value in find_id_settings(settings)
        if (new := map_ids(path[-1], value, lambda i: new_ids.get(i, i))) != value
    }
