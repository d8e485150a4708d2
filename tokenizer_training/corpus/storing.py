"""This module reads a source once into the cache, as an Arrow file that `datasets` can open."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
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
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.corpus.passages import PASSAGE_BYTES, cut_passages
from tokenizer_training.corpus.sources import Source
from tokenizer_training.errors import UserError, require_one_of
from tokenizer_training.formatting import format_bytes
from tokenizer_training.progress import Progress, Step
from tokenizer_training.store.cache import cached_folder, cached_folder_by_content
from tokenizer_training.store.fingerprints import file_fingerprint, fingerprint
from tokenizer_training.store.folders import write_json

Item = TypeVar("Item")

# Raise this when a reader would understand some file differently, to retire old copies.
READER_VERSION = 2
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
    ends_mid_document: bool


@dataclass(frozen=True)
class StoredSource:
    """A `StoredSource` is the cached copy of one source."""

    name: str
    folder: Path
    summary: ReadSummary
    hub_id: str | None

    @property
    def passage_count(self) -> int:
        return (self.folder / _INDEX_FILE).stat().st_size // _INDEX_DTYPE.itemsize

    def load_index(self) -> NDArray[np.void]:
        """Return the index, which has a row for each passage."""
        index = np.fromfile(self.folder / _INDEX_FILE, _INDEX_DTYPE)
        # This is not stored, since only the next passage shows that a document has ended.
        index["is_last"] = np.append(index["is_first"][1:], not self.summary.ends_mid_document)
        return index


def store_source(source: Source, options: ReadOptions, progress: Progress) -> StoredSource:
    """Return the cached copy of `source`, reading it first if the cache has none."""
    if options.format is not None:
        require_one_of("--format", options.format, FORMATS)

    def build(folder: Path) -> str:
        summary = _write_passages(source, options, folder, progress)
        write_json(folder / _SUMMARY_FILE, summary)
        return fingerprint(READER_VERSION, summary)

    try:
        if key := source.cache_key(options):
            folder = cached_folder("corpora", fingerprint(READER_VERSION, key, options), build)
        else:
            folder = cached_folder_by_content("corpora", build)
    except (PermissionError, FileNotFoundError) as error:
        raise UserError(f"{error.filename} cannot be loaded: {error.strerror}.") from None
    except UnicodeEncodeError:
        message = f"{source.argument} holds text that is not valid Unicode. Check its --encoding."
        raise UserError(message) from None
    summary = msgspec.json.decode((folder / _SUMMARY_FILE).read_bytes(), type=ReadSummary)
    return StoredSource(source.name, folder, summary, source.hub_id)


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
    notes = ReadNotes(skip_bad_records=options.skip_bad_records)
    quota = _ByteQuota(options.max_bytes if isinstance(options.max_bytes, int) else math.inf)
    passages, written_bytes = _cut_source_into_passages(source, options, notes, quota), 0
    with (
        pa.ipc.new_stream(str(folder / TEXT_FILE), _TEXT_SCHEMA) as text_file,
        (folder / _INDEX_FILE).open("wb") as index_file,
    ):
        for batch in batch_by_size(passages, lambda passage: len(passage[0]) + 50, BLOCK_SIZE):
            texts, is_first, document_numbers = zip(*batch, strict=True)
            split_keys = hashes = [xxh3_64_intdigest(text) for text in texts]
            if options.parallel:  # Translations of one line must fall into the same split.
                split_keys = [xxh3_64_intdigest(b"%d" % number) for number in document_numbers]
            index = np.zeros(len(texts), _INDEX_DTYPE)
            index["hash"], index["split_key"] = hashes, np.array(split_keys, np.uint64) >> 32
            index["size"], index["is_first"] = [*map(len, texts)], is_first
            index_file.write(index.tobytes())
            text_file.write(_record_batch(texts, index["size"]))
            written_bytes += int(index["size"].sum())
            progress(Step(f"Reading {source.name}", detail=format_bytes(written_bytes)))
    sentences = notes.sentences()
    if not written_bytes:
        explanation = " ".join(sentences) or "Give a corpus that has some."
        raise UserError(f"{source.argument} holds no text. {explanation}")
    content_hash = file_fingerprint(folder / _INDEX_FILE)
    return ReadSummary(
        content_hash, sentences, notes.empty_records, notes.bad_records, quota.ends_mid_document
    )


def _record_batch(texts: Sequence[bytes], sizes: NDArray[np.uint32]) -> pa.RecordBatch:
    # `pa.array` would import pandas, which takes longer than reading 20 MB of text.
    offsets = pa.py_buffer(np.concatenate([[0], np.cumsum(sizes)]).astype(np.int32))
    column = pa.StringArray.from_buffers(len(texts), offsets, pa.py_buffer(b"".join(texts)))
    return pa.RecordBatch.from_arrays([column], schema=_TEXT_SCHEMA)


def _cut_source_into_passages(
    source: Source, options: ReadOptions, notes: ReadNotes, quota: "_ByteQuota"
) -> Iterator[tuple[bytes, bool, int]]:
    """Yield each passage, whether it begins a document, and that document's number in its file."""
    for documents in source.read(options, notes):
        for number, document in enumerate(documents, 1):
            is_first = True
            for passage in _cut_document(document, quota):
                yield passage, is_first, number
                is_first = False
            if quota.is_spent:
                notes.add("--max-bytes", f"stopped after {format_bytes(quota.used)}")
                return
            if is_first:
                notes.empty_records += 1


@dataclass
class _ByteQuota:
    """This enforces --max-bytes. A long document is cut short, and a short one is left out."""

    limit: float
    used: int = 0
    is_spent: bool = False
    ends_mid_document: bool = False

    def take(self, blocks: Iterable[bytes]) -> Iterator[bytes]:
        used_before = self.used
        for block in blocks:
            if self.used + len(block) > self.limit:
                self.is_spent = True
                if self.used > used_before or len(block) > PASSAGE_BYTES or not self.used:
                    start = block[: int(self.limit) - self.used].decode(errors="ignore").encode()
                    self.used += len(start)
                    yield start
                self.ends_mid_document = self.used > used_before
                return
            self.used += len(block)
            yield block


def _cut_document(document: Document, quota: _ByteQuota) -> Iterable[bytes]:
    """Return the document's passages, or none if it is empty or only white space."""
    if isinstance(document, str):
        if not document or document.isspace():
            return ()
        text = document.replace("\r\n", "\n").replace("\r", "\n") if "\r" in document else document
        if len(text) <= PASSAGE_BYTES // 4 and quota.limit == math.inf:
            return (text.encode(),)  # It fits in one passage even at 4 bytes per character.
        blocks = (text[start : start + BLOCK_SIZE] for start in range(0, len(text), BLOCK_SIZE))
        return cut_passages(quota.take(map(str.encode, blocks)))
    leading = []
    for block in document:
        leading.append(block)
        if block and not block.isspace():
            return cut_passages(quota.take(map(str.encode, chain(leading, document))))
    return ()
