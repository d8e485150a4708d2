"""This module caches folders and results. The user may delete the cache between commands."""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec
from filelock import FileLock

from tokenizer_training.errors import UserError
from tokenizer_training.store.folders import staging_folder, write_json

Result = TypeVar("Result")


def cache_folder(section: str) -> Path:
    """Return the folder of one section of the cache, creating it if necessary."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "subwordlab"
    folder = Path(os.environ.get("SUBWORDLAB_CACHE") or default).expanduser() / section
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(
            f"The cache folder {folder} cannot be made: {error.strerror}. "
            "Set SUBWORDLAB_CACHE to a folder that you can write to."
        ) from None
    return folder


def cached_folder(section: str, key: str, build: Callable[[Path], object]) -> Path:
    """Return the cache entry for `key`. If it is missing, one process fills it with `build`."""
    entry = cache_folder(section) / key
    if not entry.exists():
        with FileLock(entry.with_suffix(".lock")):
            if not entry.exists():
                # Under the lock, anything here was left by a process that was killed.
                unfinished = entry.with_suffix(".unfinished")
                shutil.rmtree(unfinished, ignore_errors=True)
                try:
                    unfinished.mkdir()
                    build(unfinished)
                    unfinished.rename(entry)
                finally:
                    shutil.rmtree(unfinished, ignore_errors=True)
    return entry


def cached_folder_by_content(section: str, build: Callable[[Path], str]) -> Path:
    """Cache input that has no key until it is read: `build` fills a folder and returns the key."""
    with staging_folder(cache_folder(section)) as staged:
        key = build(staged)
        files = list(staged.iterdir())
        return cached_folder(section, key, lambda entry: [shutil.move(f, entry) for f in files])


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
