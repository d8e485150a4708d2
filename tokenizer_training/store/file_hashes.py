"""This module hashes a corpus's files, and remembers the hashes of large ones until they change."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

from tokenizer_training.store.cache import cached_entry
from tokenizer_training.store.fingerprints import file_fingerprint, fingerprint

_MIN_REMEMBERED_BYTES = 8_000_000
# FAT counts time in steps of 2 seconds, so a second edit within those could leave the same stamp.
_SETTLING_NANOSECONDS = 2 * 10**9


class FileStamp(NamedTuple):
    """A file's stamp changes when it is written, even if its modification time is put back."""

    size: int
    modified: int
    changed: int

    @classmethod
    def of(cls, path: Path) -> Self:
        """Return the stamp that a file has now."""
        status = path.stat()
        return cls(status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def hash_files(paths: Sequence[Path]) -> str:
    """Return one hash of the files' contents."""

    def hash_contents() -> str:
        return fingerprint(*map(file_fingerprint, paths))

    settled, stamps = time.time_ns() - _SETTLING_NANOSECONDS, [*map(FileStamp.of, paths)]
    is_small = sum(stamp.size for stamp in stamps) < _MIN_REMEMBERED_BYTES
    if is_small or any(max(stamp.modified, stamp.changed) > settled for stamp in stamps):
        return hash_contents()
    key = fingerprint([bytes(path.resolve()) for path in paths], stamps)
    entry = cached_entry(
        "file-hashes", key, lambda folder: (folder / "hash").write_text(hash_contents())
    )
    return (entry.folder / "hash").read_text()
