"""Read a source once into the cache, in shards that use all cores, and open the stored copy."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice, pairwise
from pathlib import Path

import msgspec
import numpy as np
import xxhash
from numpy.typing import NDArray

from tokenizer_training.corpus import file_shards
from tokenizer_training.corpus.formats import FORMATS
from tokenizer_training.corpus.input_file import FileShard, ReadNotes
from tokenizer_training.corpus.limit import CorpusCut
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.corpus.sources import Source
from tokenizer_training.corpus.stored_shard import (
    INDEX_DTYPE,
    INDEX_FILE,
    SUMMARY_FILE,
    StoredShard,
    write_shard,
)
from tokenizer_training.errors import UserError, require_one_of
from tokenizer_training.progress import Note, Progress, silent
from tokenizer_training.store import cache
from tokenizer_training.store.cache import FileStamp
from tokenizer_training.store.fingerprints import file_fingerprint, fingerprint
from tokenizer_training.store.folders import write_json
from tokenizer_training.store.shards import Shard, cached_shards

_PLAN_FILE = "shards.json"
# Raise this when a reader would understand some file differently, to retire old copies.
READER_VERSION = 6


@dataclass(frozen=True)
class StoredSource:
    """The cached copy of one source."""

    name: str
    shards: tuple[StoredShard, ...]
    fingerprint: str
    """A hash of the passages, which is the same whichever files, format or shards held them."""
    notes: ReadNotes
    hub_id: str | None

    @property
    def cut(self) -> CorpusCut | None:
        """Return how --max-bytes shortened the source, if it did. It then has only one shard."""
        cut = self.shards[0].summary.cut
        return cut and replace(cut, name=self.name)

    @property
    def passage_count(self) -> int:
        return sum(map(len, self.shards))

    def load_index(self) -> NDArray[np.void]:
        """Return the index, which has a row for each passage."""
        parts = [np.frombuffer(shard.index_bytes(), INDEX_DTYPE) for shard in self.shards]
        index = np.concatenate(parts)
        # This is not stored, since only the next passage shows that a document has ended.
        index["is_last"] = np.append(index["is_first"][1:], True)
        index["is_last"][self.shards[0].summary.rows_before_gaps] = False
        return index


_Parts = list[list[StoredShard]]
"""The shards of each run of a source's files. Only a large file has more than one."""


class _ChangedWhileRead(Exception):
    pass


def store_source(source: Source, options: ReadOptions, progress: Progress) -> StoredSource:
    """Return the cached copy of `source`, after reading whatever the cache lacks of it."""
    if options.format is not None:
        require_one_of("--format", options.format, FORMATS)
    try:
        parts = _cached_passages(source, options, progress)
    except (PermissionError, FileNotFoundError) as error:
        raise UserError(f"{error.filename} cannot be loaded: {error.strerror}.") from None
    except UnicodeEncodeError:
        message = f"{source.argument} holds text that is not valid Unicode. Check its --encoding."
        raise UserError(message) from None
    except MemoryError:
        message = f"{source.argument} has a record that does not fit in memory. Split it up."
        raise UserError(message) from None
    notes, index_hash = ReadNotes(options), xxhash.xxh3_128()
    for part in parts:
        for stored in file_shards.without_repeats([shard.summary.notes for shard in part], options):
            notes.include(stored)
    for shard in (shards := tuple(chain(*parts))):
        index_hash.update(shard.index_bytes())
    if not any(map(len, shards)):
        explanation = " ".join(notes.sentences()) or "Give a corpus that has some."
        raise UserError(f"{source.argument} holds no text. {explanation}")
    return StoredSource(source.name, shards, index_hash.hexdigest(), notes, source.hub_id)


def _cached_passages(source: Source, options: ReadOptions, progress: Progress) -> _Parts:
    try:
        try:
            parts = _cached_parts(source, options, progress, not options.max_bytes)
        except file_shards.NeedsWholeFile:
            parts = _cached_parts(source, options, progress, divides=False)
        if parts:
            return parts
    except _ChangedWhileRead:  # A log may never stop growing, so its content is the key.
        progress(Note(f"{source.name} changed while it was read, so it is read again."))

    def build_for_key(folder: Path) -> str:
        write_shard(source, options, folder, progress)
        hashes = (file_fingerprint(folder / name) for name in (INDEX_FILE, SUMMARY_FILE))
        return fingerprint(READER_VERSION, fingerprint(*hashes))

    return [[StoredShard.load(cache.cached_entry_by_content("corpora", build_for_key))]]


def _cached_parts(
    source: Source, options: ReadOptions, progress: Progress, divides: bool
) -> _Parts:
    # A limit counts the bytes of all files together, so those cannot be read apart.
    parts = [source] if options.max_bytes else source.shards()
    shards, counts = list[Shard](), []
    for part in parts:
        stamps = part.file_stamps()
        if not (content := part.cache_key(options, progress)):
            return []
        key, size = fingerprint(READER_VERSION, content, options), sum(s.size for s in stamps)
        plan = _cached_plan(part, stamps, options, key) if divides else []
        pieces = {fingerprint(key, shard): part.narrowed(shard) for shard in plan} or {key: part}
        shard_progress = progress if len(parts) == len(pieces) == 1 else silent
        for piece_key, piece in pieces.items():
            build = partial(_write_if_unchanged, piece, stamps, options, shard_progress)
            shards.append(Shard(piece_key, size // len(pieces), build))
        counts.append(len(pieces))
    entries = iter(cached_shards("corpora", shards, f"Reading {source.name}", progress))
    stored = [[*map(StoredShard.load, islice(entries, count))] for count in counts]
    for before, after in chain(*map(pairwise, stored)):
        if before.summary.uncut_at_seams[-1:] != after.summary.uncut_at_seams[:1]:
            raise file_shards.NeedsWholeFile  # In text that repeats, cuts may never fall into step.
    return stored


def _cached_plan(
    part: Source, stamps: list[FileStamp], options: ReadOptions, key: str
) -> list[FileShard]:
    """Return the shards of a part that is one large file, unless the cache has it whole."""
    listing = part.listing
    if not (listing and len(stamps) == 1 and file_shards.is_large(*listing.files)):
        return []
    if cache.is_intact(cache.claim_entry("corpora", key).folder):
        return []

    def build(folder: Path) -> None:
        write_json(folder / _PLAN_FILE, file_shards.plan_shards(listing, options))
        if part.file_stamps() != stamps:
            raise _ChangedWhileRead

    entry = cache.cached_entry("corpora", fingerprint(key, _PLAN_FILE), build)
    return msgspec.json.decode((entry.folder / _PLAN_FILE).read_bytes(), type=list[FileShard])


def _write_if_unchanged(
    source: Source, stamps: list[FileStamp], options: ReadOptions, progress: Progress, folder: Path
) -> None:
    try:
        write_shard(source, options, folder, progress)
    except UserError:
        if source.file_shard.count == 1:
            raise
        raise file_shards.NeedsWholeFile from None  # A shard knows too little to word the error.
    if source.file_stamps() != stamps:
        raise _ChangedWhileRead
