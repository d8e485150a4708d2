"""This module saves a step's result under the key of its inputs, so that a rerun can skip it."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from tokenizer_training.store.folders import write_json

Result = TypeVar("Result")


def cached_result(
    path: Path,
    key: str,
    result_type: type[Result],
    compute: Callable[[], Result],
    on_reuse: Callable[[], None] = lambda: None,
) -> Result:
    """Return the result that `path` holds for `key`, or else compute it and save it there."""
    if (result := load_result(path, key, result_type)) is not None:
        on_reuse()
        return result
    result = compute()
    save_result(path, key, result)
    return result


def save_result(path: Path, key: str, result: object) -> None:
    """Write a result as JSON, with the key of the inputs that gave it."""
    path.parent.mkdir(exist_ok=True)
    write_json(path, {"key": key, "result": result})


def load_result(path: Path, key: str, result_type: type[Result]) -> Result | None:
    """Return the saved result, or None if it is missing, damaged or for another key."""
    with suppress(OSError, KeyError, TypeError, msgspec.DecodeError):
        stored = msgspec.json.decode(path.read_bytes())
        if stored["key"] == key:
            return msgspec.convert(stored["result"], result_type)
    return None
