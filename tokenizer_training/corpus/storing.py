"""This module reads a source once into the cache, in shards that are read on all cores."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import xxhash
from numpy.typing import NDArray

from tokenizer_training.corpus.formats import FORMATS
from tokenizer_training.corpus.input_file import ReadNotes
from tokenizer_training.corpus.limit import CorpusCut
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.corpus.shard import INDEX_DTYPE, StoredShard, write_shard
from tokenizer_training.corpus.sources import Source
from tokenizer_training.errors import UserError, require_one_of
from tokenizer_training.progress import Note, Progress, silent
from tokenizer_training.store.cache import CacheEntry, cached_entry_by_content
from tokenizer_training.store.file_hashes import FileStamp
from tokenizer_training.store.fingerprints import fingerprint
from tokenizer_training.store.shards import Shard, cached_shards

# Raise this when a reader would understand some file differently, to retire old copies.
READER_VERSION = 6


@dataclass(frozen=True)
class ReadSummary:
    """A `ReadSummary` says what reading a whole source found."""

    fingerprint: str
    """A hash of the passages, which is the same whichever files, format or shards held them."""
    notes: list[str]
    empty_records: int
    bad_records: int
    skipped_parts: int


@dataclass(frozen=True)
class StoredSource:
    """A `StoredSource` is the cached copy of one source."""

    name: str
    shards: tuple[StoredShard, ...]
    summary: ReadSummary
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


def store_source(source: Source, options: ReadOptions, progress: Progress) -> StoredSource:
    """Return the cached copy of `source`, after reading whatever the cache lacks of it."""
    if options.format is not None:
        require_one_of("--format", options.format, FORMATS)

    try:
        shards = tuple(map(StoredShard.load, _cached_passages(source, options, progress)))
    except (PermissionError, FileNotFoundError) as error:
        raise UserError(f"{error.filename} cannot be loaded: {error.strerror}.") from None
    except UnicodeEncodeError:
        message = f"{source.argument} holds text that is not valid Unicode. Check its --encoding."
        raise UserError(message) from None
    except MemoryError:
        message = f"{source.argument} has a record that does not fit in memory. Split it up."
        raise UserError(message) from None
    notes, index_hash = ReadNotes(options), xxhash.xxh3_128()
    for shard in shards:
        notes.include(shard.summary.notes)
        index_hash.update(shard.index_bytes())
    if not any(map(len, shards)):
        explanation = " ".join(notes.sentences()) or "Give a corpus that has some."
        raise UserError(f"{source.argument} holds no text. {explanation}")
    summary = ReadSummary(
        fingerprint=index_hash.hexdigest(),
        notes=notes.sentences(),
        empty_records=notes.empty_records,
        bad_records=notes.bad_records,
        skipped_parts=notes.turns.skipped_parts.total(),
    )
    return StoredSource(source.name, shards, summary, source.hub_id)


class _ChangedWhileRead(Exception):
    pass


def _cached_passages(source: Source, options: ReadOptions, progress: Progress) -> list[CacheEntry]:
    # A limit counts the bytes of all files together, so those cannot be read apart.
    parts = [source] if options.max_bytes else source.shards()
    shards = []
    for part in parts:
        stamps = part.file_stamps()
        if key := part.cache_key(options, progress):
            build = partial(
                _write_if_unchanged, part, stamps, options, silent if parts[1:] else progress
            )
            size = sum(stamp.size for stamp in stamps)
            shards.append(Shard(fingerprint(READER_VERSION, key, options), size, build))
    if shards:
        try:
            return cached_shards("corpora", shards, f"Reading {source.name}", progress)
        except _ChangedWhileRead:  # A log may never stop growing, so its content is the key.
            progress(Note(f"{source.name} changed while it was read, so it is read again."))

    def build_for_key(folder: Path) -> str:
        return fingerprint(READER_VERSION, write_shard(source, options, folder, progress))

    return [cached_entry_by_content("corpora", build_for_key)]


def _write_if_unchanged(
    source: Source, stamps: list[FileStamp], options: ReadOptions, progress: Progress, folder: Path
) -> None:
    write_shard(source, options, folder, progress)
    if source.file_stamps() != stamps:
        raise _ChangedWhileRead
