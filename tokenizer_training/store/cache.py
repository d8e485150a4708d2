"""Keep corpora, counts, token ids and file hashes in a shared cache of limited size.

SECTION/KEY/       an entry, whose manifest lists its files and is touched on each use
processes/ID.lock  locked for as long as a process that uses the cache is alive
processes/ID/      that process's unfinished entries, and a claim on each entry that it uses
"""

import atexit
import os
import shutil
import time
import uuid
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

import msgspec
import platformdirs
from filelock import FileLock, Timeout

from tokenizer_training.errors import UserError, explain_full_disk
from tokenizer_training.parsing import parse_size
from tokenizer_training.store.fingerprints import file_fingerprint, fingerprint
from tokenizer_training.store.folders import staging_folder, write_json

SECTIONS = {
    "corpora": "Corpora, as passages",
    "documents": "Data sets that read() returned",
    "near-duplicates": "Near-duplicate checks",
    "tokens": "Token ids for training",
    "token-shards": "Token ids of unfinished encodings",
    "words": "Word counts",
    "file-hashes": "Hashes of files",
    "hub": "File lists of Hub data sets",
}
DEFAULT_LIMIT = "20GB"
_MANIFEST_FILE, _CLAIM_SUFFIX = "manifest.json", ".claim"
# Nothing but a fingerprint is ever deleted, since SUBWORDLAB_CACHE may name any folder.
_KEY_PATTERN = "[0-9a-f]" * 32
_Manifest = dict[str, tuple[int, int, str]]
"""The size, the modification time and the fingerprint of each file."""
_MIN_REMEMBERED_BYTES = 8_000_000
# FAT counts time in steps of 2 seconds, so a second edit within those could leave the same stamp.
_SETTLING_NANOSECONDS = 2 * 10**9


@dataclass(frozen=True, eq=False)
class CacheEntry:
    """A folder in the cache. No process evicts it while this object exists."""

    folder: Path


@dataclass(frozen=True)
class EntryUsage:
    """An entry's size, when it was last used, and whether it still is."""

    folder: Path
    bytes: int
    last_used: float
    is_in_use: bool


class FileStamp(NamedTuple):
    """A stamp that changes when a file is written, even if its modification time is put back."""

    size: int
    modified: int
    changed: int

    @classmethod
    def of(cls, path: Path) -> Self:
        """Return the stamp that a file has now."""
        status = path.stat()
        return cls(status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def cache_root() -> Path:
    """Return the cache's folder, which may not exist yet."""
    folder = os.environ.get("SUBWORDLAB_CACHE") or platformdirs.user_cache_path("subwordlab")
    return Path(folder).expanduser().absolute()


def cache_limit() -> int:
    """Return the size in bytes above which entries are evicted."""
    name = "SUBWORDLAB_CACHE_LIMIT"
    return parse_size(name, os.environ.get(name) or DEFAULT_LIMIT)


def claim_entry(section: str, key: str) -> CacheEntry:
    """Keep an entry from being evicted, whether or not it has been built yet."""
    return _current_process().claim(section, key)


def discard_entry(entry: CacheEntry) -> None:
    """Delete an entry that no process will need again."""
    with _locked(cache_root()):
        shutil.rmtree(entry.folder, ignore_errors=True)


def cached_entry(section: str, key: str, build: Callable[[Path], object]) -> CacheEntry:
    """Return the entry for `key`. If it is missing or damaged, one process calls `build`."""
    process = _current_process()
    entry, limit = process.claim(section, key), cache_limit()
    # Keys share 256 locks, so that lock files do not pile up.
    with FileLock(entry.folder.with_name(f"{key[:2]}.lock")):
        if is_intact(entry.folder):
            (entry.folder / _MANIFEST_FILE).touch()
            return entry
        with _staging_folder() as staged:
            build(staged)
            manifest = {f.name: (*_stamp(f), file_fingerprint(f)) for f in staged.iterdir()}
            write_json(staged / _MANIFEST_FILE, manifest)
            shutil.rmtree(entry.folder, ignore_errors=True)
            staged.rename(entry.folder)
    # Listing a large cache after each of many small entries would take longer than making them.
    process.bytes_before_eviction -= _folder_bytes(entry.folder)
    if process.bytes_before_eviction < 0 or process.limit != limit:
        evict(limit)
        process.bytes_before_eviction, process.limit = limit // 100, limit
    return entry


def cached_entry_by_content(section: str, build: Callable[[Path], str]) -> CacheEntry:
    """Cache input that has no key until it is read: `build` fills a folder and returns the key."""
    with _staging_folder() as staged:
        key = build(staged)
        files = list(staged.iterdir())
        return cached_entry(section, key, lambda folder: [shutil.move(f, folder) for f in files])


def last_used_entry(section: str, key_prefix: str) -> CacheEntry | None:
    """Return the most recently used of the intact entries whose key has this prefix, if any."""
    for usage in reversed(list_entries()):
        if usage.folder.parent.name == section and usage.folder.name.startswith(key_prefix):
            entry = claim_entry(section, usage.folder.name)
            if is_intact(entry.folder):
                (entry.folder / _MANIFEST_FILE).touch()
                return entry
    return None


def list_entries() -> list[EntryUsage]:
    """Return every entry, with the least recently used first."""
    with _locked(root := cache_root()):
        return _list_entries(root)


def evict(limit: int) -> int:
    """Delete the least recently used entries until the rest fit, and return the bytes freed."""
    with _locked(root := cache_root()):
        entries, freed = _list_entries(root), 0
        excess = sum(entry.bytes for entry in entries) - limit
        for entry in entries:
            if (freed < excess or not limit) and not entry.is_in_use:
                shutil.rmtree(entry.folder, ignore_errors=True)
                freed += entry.bytes
    return freed


def is_intact(folder: Path) -> bool:
    """Check an entry against its manifest. As in git, a file is hashed only if it was touched."""
    try:
        manifest = msgspec.json.decode((folder / _MANIFEST_FILE).read_bytes(), type=_Manifest)
        return bool(manifest) and all(
            _stamp(folder / name) == (size, time) or file_fingerprint(folder / name) == expected
            for name, (size, time, expected) in manifest.items()
        )
    except (OSError, msgspec.DecodeError):
        return False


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


class _Process:
    """The current process's mark that it is alive, and its claims on entries."""

    def __init__(self, root: Path, pid: int) -> None:
        self.root, self.folder = root, root / "processes" / uuid.uuid4().hex
        self.bytes_before_eviction = self.limit = 0
        self._lock = FileLock(self.folder.with_suffix(".lock"), thread_local=False)
        self._pid = pid
        with _locked(root):
            self._lock.acquire()
            self.folder.mkdir()
        atexit.register(self._release, self.folder)

    def claim(self, section: str, key: str) -> CacheEntry:
        entry = CacheEntry(self.root / section / key)
        claim = self.folder / f"{section}.{key}.{uuid.uuid4().hex}{_CLAIM_SUFFIX}"
        with _locked(self.root):
            entry.folder.parent.mkdir(exist_ok=True)
            claim.touch()
        weakref.finalize(entry, self._release, claim)
        return entry

    def _release(self, path: Path) -> None:
        if os.getpid() == self._pid:  # A forked worker must leave its parent's claims alone.
            with suppress(OSError):
                shutil.rmtree(path) if path.is_dir() else path.unlink()


_register_process = cache(_Process)  # A forked worker has another pid, and so gets its own.


def _current_process() -> _Process:
    process = _register_process(cache_root(), os.getpid())
    if not process.folder.exists():  # The user has deleted the cache, as from under a notebook.
        _register_process.cache_clear()
    return _register_process(cache_root(), os.getpid())


@contextmanager
def _staging_folder() -> Iterator[Path]:
    with (
        explain_full_disk(cache_root(), "SUBWORDLAB_CACHE"),
        staging_folder(_current_process().folder) as staged,
    ):
        yield staged


@contextmanager
def _locked(root: Path) -> Iterator[None]:
    """Hold the lock under which entries are claimed and deleted, so that the two never cross."""
    lock = FileLock(root / "processes" / "all.lock")
    try:
        (root / "processes").mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except OSError as error:
        raise UserError(
            f"The cache folder {root} cannot be written: {error.strerror}. "
            "Set SUBWORDLAB_CACHE to a folder that you can write to."
        ) from None
    try:
        yield
    finally:
        lock.release()


def _list_entries(root: Path) -> list[EntryUsage]:
    _remove_ended_processes(root)
    claims = root.glob(f"processes/*/*{_CLAIM_SUFFIX}")
    in_use = {root.joinpath(*claim.name.split(".")[:2]) for claim in claims}
    entries = []
    for folder in (folder for name in SECTIONS for folder in (root / name).glob(_KEY_PATTERN)):
        with suppress(FileNotFoundError):  # Another process may be replacing a damaged entry.
            manifest = folder / _MANIFEST_FILE
            last_used = (manifest if manifest.exists() else folder).stat().st_mtime
            entries.append(EntryUsage(folder, _folder_bytes(folder), last_used, folder in in_use))
    return sorted(entries, key=lambda entry: entry.last_used)


def _remove_ended_processes(root: Path) -> None:
    """Drop the claims and unfinished entries of each process whose lock is free."""
    for lock in root.glob(f"processes/{_KEY_PATTERN}.lock"):
        with suppress(Timeout):
            with FileLock(lock, timeout=0):
                shutil.rmtree(lock.with_suffix(""), ignore_errors=True)
            lock.unlink(missing_ok=True)


def _stamp(file: Path) -> tuple[int, int]:
    status = file.stat()
    return status.st_size, status.st_mtime_ns


def _folder_bytes(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.glob("*"))
