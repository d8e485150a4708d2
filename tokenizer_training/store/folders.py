"""Write files and folders atomically, and say which folder is full if that fails."""

import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from tokenizer_training.errors import explain_full_disk

WORK_FOLDER = ".work"
UNFINISHED_PREFIX = ".unfinished-"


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
