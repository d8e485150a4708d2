"""Results that are kept in a working folder, so that a rerun need not compute them."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from tokenizer_training.store.folders import write_json

Result = TypeVar("Result")


def remembered(
    path: Path,
    key: str,
    kind: type[Result],
    compute: Callable[[], Result],
    on_reuse: Callable[[], None] = lambda: None,
) -> Result:
    """What `compute` last gave for this `key`; failing that, what it gives now."""
    if (result := recalled(path, key, kind)) is not None:
        on_reuse()
        return result
    result = compute()
    remember(path, key, result)
    return result


def remember(path: Path, key: str, result: object) -> None:
    write_json(path, {"key": key, "result": result})


def recalled(path: Path, key: str, kind: type[Result]) -> Result | None:
    with suppress(OSError, KeyError, TypeError, msgspec.DecodeError):
        stored = msgspec.json.decode(path.read_bytes())
        if stored["key"] == key:
            return msgspec.convert(stored["result"], kind)
    return None
