"""This module reads a source once into the cache, as an Arrow file that `datasets` can open."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import TypeVar

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from tokenizer_training.corpus.formats import FORMATS
from tokenizer_training.corpus.input_file import BLOCK_SIZE, Document, ReadNotes
from tokenizer_training.corpus.limit import (
    MAX_LISTED_FILES,
    ByteQuota,
    CorpusCut,
    Passage,
    sample_passages,
)
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.corpus.passages import PASSAGE_BYTES, cut_passages
from tokenizer_training.corpus.sources import Source
from tokenizer_training.errors import UserError, require_one_of
from tokenizer_training.formatting import format_bytes
from tokenizer_training.progress import Note, Progress, Step
from tokenizer_training.store.cache import CacheEntry, cached_entry, cached_entry_by_content
from tokenizer_training.store.fingerprints import file_fingerprint, fingerprint
from tokenizer_training.store.folders import write_json

Item = TypeVar("Item")

# Raise this when a reader would understand some file differently, to retire old copies.
READER_VERSION = 4
TEXT_FILE, _INDEX_FILE, _SUMMARY_FILE = "text.arrow", "index.bin", "summary.json"
_TEXT_SCHEMA = pa.schema({"text": pa.string()})
# Each passage has its text's hash, a key that decides its split, its size in bytes, and whether it
# is the first and the last in its document.
_INDEX_DTYPE = np.dtype(
    [("hash", "<u8"), ("split_key", "<u4"), ("size", "<u4"), ("is_first", "?"), ("is_last", "?")]
)


@dataclass(frozen=True)
class ReadSummary:
    """A `ReadSummary` records what reading a source found. It is stored with the text."""

    fingerprint: str
    """A hash of the passages, which is the same whichever file or format they came from."""
    notes: list[str]
    empty_records: int
    bad_records: int
    skipped_parts: int
    rows_before_gaps: list[int]
    """The passages whose document goes on in text that --max-bytes left out."""
    cut: CorpusCut | None


@dataclass(frozen=True)
class StoredSource:
    """A `StoredSource` is the cached copy of one source."""

    name: str
    entry: CacheEntry
    summary: ReadSummary
    hub_id: str | None

    @property
    def folder(self) -> Path:
        return self.entry.folder

    @property
    def cut(self) -> CorpusCut | None:
        """Return how --max-bytes shortened the source, if it did."""
        return self.summary.cut and replace(self.summary.cut, name=self.name)

    @property
    def passage_count(self) -> int:
        return (self.folder / _INDEX_FILE).stat().st_size // _INDEX_DTYPE.itemsize

    def load_index(self) -> NDArray[np.void]:
        """Return the index, which has a row for each passage."""
        index = np.fromfile(self.folder / _INDEX_FILE, _INDEX_DTYPE)
        # This is not stored, since only the next passage shows that a document has ended.
        index["is_last"] = np.append(index["is_first"][1:], True)
        index["is_last"][self.summary.rows_before_gaps] = False
        return index


def store_source(source: Source, options: ReadOptions, progress: Progress) -> StoredSource:
    """Return the cached copy of `source`, reading it first if the cache has none."""
    if options.format is not None:
        require_one_of("--format", options.format, FORMATS)

    try:
        entry = _cached_passages(source, options, progress)
    except (PermissionError, FileNotFoundError) as error:
        raise UserError(f"{error.filename} cannot be loaded: {error.strerror}.") from None
    except UnicodeEncodeError:
        message = f"{source.argument} holds text that is not valid Unicode. Check its --encoding."
        raise UserError(message) from None
    except MemoryError:
        message = f"{source.argument} has a record that does not fit in memory. Split it up."
        raise UserError(message) from None
    summary = msgspec.json.decode((entry.folder / _SUMMARY_FILE).read_bytes(), type=ReadSummary)
    return StoredSource(source.name, entry, summary, source.hub_id)


class _ChangedWhileRead(Exception):
    pass


def _cached_passages(source: Source, options: ReadOptions, progress: Progress) -> CacheEntry:
    def build(folder: Path) -> str:
        summary = _write_passages(source, options, folder, progress)
        write_json(folder / _SUMMARY_FILE, summary)
        return fingerprint(READER_VERSION, summary)

    def build_if_unchanged(folder: Path) -> None:
        build(folder)
        if source.file_stamps() != stamps:
            raise _ChangedWhileRead

    stamps = source.file_stamps()
    if key := source.cache_key(options, progress):
        try:
            key = fingerprint(READER_VERSION, key, options)
            return cached_entry("corpora", key, build_if_unchanged)
        except _ChangedWhileRead:  # A log may never stop growing, so its content is the key.
            progress(Note(f"{source.name} changed while it was read, so it is read again."))
    return cached_entry_by_content("corpora", build)


def batch_by_size(
    items: Iterable[Item], size_of: Callable[[Item], int], min_size: int
) -> Iterator[list[Item]]:
    """Group `items` into lists, each of which ends once its sizes add up to `min_size`."""
    batch, size = [], 0
    for item in items:
        batch.append(item)
        if (size := size + size_of(item)) >= min_size:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _write_passages(
    source: Source, options: ReadOptions, folder: Path, progress: Progress
) -> ReadSummary:
    notes, quota, written_bytes = ReadNotes(options), ByteQuota(options.first_bytes or math.inf), 0
    passages: Iterable[Passage] = _cut_source_into_passages(source, options, notes, quota, progress)
    if options.spread and options.max_bytes:
        passages = sample_passages(passages, int(options.max_bytes), options.parallel)
    rows_before_gaps, row_count = list[int](), 0
    with (
        pa.ipc.new_stream(str(folder / TEXT_FILE), _TEXT_SCHEMA) as text_file,
        (folder / _INDEX_FILE).open("wb") as index_file,
    ):
        for batch in batch_by_size(passages, lambda passage: len(passage.text) + 50, BLOCK_SIZE):
            texts, is_first, document_numbers, precedes_gap = zip(*batch, strict=True)
            rows_before_gaps += (row_count + np.flatnonzero(precedes_gap)).tolist()
            row_count += len(batch)
            split_keys = hashes = [xxh3_64_intdigest(text) for text in texts]
            if options.parallel:  # Translations of one line must fall into the same split.
                split_keys = [xxh3_64_intdigest(b"%d" % number) for number in document_numbers]
            index = np.zeros(len(texts), _INDEX_DTYPE)
            index["hash"], index["split_key"] = hashes, np.array(split_keys, np.uint64) >> 32
            index["size"], index["is_first"] = [*map(len, texts)], is_first
            index_file.write(index.tobytes())
            text_file.write(_record_batch(texts, index["size"]))
            written_bytes += int(index["size"].sum())
    sentences = notes.sentences()
    if not written_bytes:
        explanation = " ".join(sentences) or "Give a corpus that has some."
        raise UserError(f"{source.argument} holds no text. {explanation}")
    cut = CorpusCut(
        name="",  # The same text may be read under any name.
        bytes=written_bytes,
        sampled_from_bytes=quota.used if options.spread else None,
        unread_file_count=len(notes.unread_files),
        unread_files=tuple(notes.unread_files)[:MAX_LISTED_FILES],
    )
    return ReadSummary(
        fingerprint=file_fingerprint(folder / _INDEX_FILE),
        notes=sentences,
        empty_records=notes.empty_records,
        bad_records=notes.bad_records,
        skipped_parts=notes.turns.skipped_parts.total(),
        rows_before_gaps=[row_count - 1] if quota.ends_mid_document else rows_before_gaps,
        cut=cut if quota.is_spent or written_bytes < quota.used else None,
    )


def _record_batch(texts: Sequence[bytes], sizes: NDArray[np.uint32]) -> pa.RecordBatch:
    # `pa.array` would import pandas, which takes longer than reading 20 MB of text.
    offsets = pa.py_buffer(np.concatenate([[0], np.cumsum(sizes)]).astype(np.int32))
    column = pa.StringArray.from_buffers(len(texts), offsets, pa.py_buffer(b"".join(texts)))
    return pa.RecordBatch.from_arrays([column], schema=_TEXT_SCHEMA)


def _cut_source_into_passages(
    source: Source, options: ReadOptions, notes: ReadNotes, quota: ByteQuota, progress: Progress
) -> Iterator[Passage]:
    reported = 0
    for documents in source.read(options, notes):
        used_before = quota.used
        for number, document in enumerate(documents, 1):
            is_first = True
            for text in _cut_document(document, quota):
                yield Passage(text, is_first, number)
                is_first = False
                if quota.used > reported:
                    progress(Step(f"Reading {source.name}", detail=format_bytes(quota.used)))
                    reported = quota.used + BLOCK_SIZE
            if quota.is_spent:
                if notes.unread_files and quota.used > used_before:
                    notes.unread_files.popleft()
                return
            if is_first:
                notes.empty_records += 1


def _cut_document(document: Document, quota: ByteQuota) -> Iterable[bytes]:
    """Return the document's passages, or none if it is empty or only white space."""
    if isinstance(document, str):
        if not document or document.isspace():
            return ()
        text = document.replace("\r\n", "\n").replace("\r", "\n") if "\r" in document else document
        if len(text) <= PASSAGE_BYTES // 4 and quota.limit == math.inf:
            quota.used += len(passage := text.encode())
            return (passage,)  # It fits in one passage even at 4 bytes per character.
        blocks = (text[start : start + BLOCK_SIZE] for start in range(0, len(text), BLOCK_SIZE))
        return cut_passages(quota.take(map(str.encode, blocks)))
    leading = []
    for block in document:
        leading.append(block)
        if block and not block.isspace():
            return cut_passages(quota.take(map(str.encode, chain(leading, document))))
    return ()
