"""Write files, folders and saved results atomically, and say which folder is full if any is."""

import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from tokenizer_training.errors import explain_full_disk

WORK_FOLDER, PROVENANCE_FILE = ".work", "provenance.json"
UNFINISHED_PREFIX = ".unfinished-"
PLAN_FILE, CHECKPOINT_FILE = "plan.json", "checkpoint.safetensors"
Result = TypeVar("Result")


def write_atomic(path: Path, content: bytes) -> None:
    """Write a file so that readers see either its old content or all of the new."""
    temporary = path.with_name(f"{UNFINISHED_PREFIX}{uuid.uuid4().hex}")
    try:
        with explain_full_disk(path.parent):
            temporary.write_bytes(content)
            temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_json(path: Path, value: object) -> None:
    """Write a value atomically as indented JSON."""
    write_atomic(path, json_bytes(value))


def json_bytes(value: object) -> bytes:
    """Return the content of a file that holds the value as indented JSON."""
    return msgspec.json.format(msgspec.json.encode(value)) + b"\n"


@contextmanager
def staging_folder(parent: Path) -> Iterator[Path]:
    """Yield a folder whose files can be renamed into `parent`. It is always removed after."""
    folder = parent / f"{UNFINISHED_PREFIX}{uuid.uuid4().hex}"
    try:
        with explain_full_disk(parent):
            folder.mkdir(parents=True)
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """Yield a folder among the system's temporary files. It is always removed after."""
    with (
        explain_full_disk(Path(tempfile.gettempdir()), "TMPDIR"),
        tempfile.TemporaryDirectory() as folder,
    ):
        yield Path(folder)


def remove_unfinished(folder: Path) -> None:
    """Remove what a killed process had half written. No other process may be writing there."""
    pattern = f"{UNFINISHED_PREFIX}*"
    for path in [*folder.glob(pattern), *(folder / WORK_FOLDER).rglob(pattern)]:
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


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
