"""Reads a source once into the cache, as an Arrow file that `datasets` opens as it is."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from tokenizer_training.corpus.formats import FORMATS
from tokenizer_training.corpus.input_file import PIECE, Document
from tokenizer_training.corpus.notes import ReadNotes
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.corpus.passages import LONGEST, cut
from tokenizer_training.corpus.sources import Source
from tokenizer_training.errors import UserError, require_one_of
from tokenizer_training.formatting import format_bytes
from tokenizer_training.progress import Progress, Step
from tokenizer_training.store.cache import cached_folder, cached_folder_by_content
from tokenizer_training.store.fingerprints import file_fingerprint, fingerprint
from tokenizer_training.store.folders import write_json

# Raise this when a reader would understand some file differently, to retire old copies.
READER_VERSION = 2
TEXT_FILE, INDEX_FILE, _SUMMARY_FILE = "text.arrow", "index.bin", "summary.json"
_TEXT = pa.schema({"text": pa.string()})
INDEX = np.dtype(
    [
        ("hash", "<u8"),  # of the passage's text
        ("split_key", "<u4"),  # decides its side of the split
        ("size", "<u4"),
        ("is_first", "?"),  # in its document
        ("is_last", "?"),  # filled in on loading, as only the next passage tells
    ]
)


@dataclass(frozen=True)
class Summary:
    fingerprint: str
    """Of the passages, so it is the same whichever file or format they came from."""
    notes: list[str]
    empty_records: int
    bad_records: int
    ends_mid_document: bool


def store(source: Source, options: ReadOptions, progress: Progress) -> tuple[Path, Summary]:
    if options.format is not None:
        require_one_of("--format", options.format, FORMATS)

    def build(folder: Path) -> str:
        summary = _write(source, options, folder, progress)
        write_json(folder / _SUMMARY_FILE, summary)
        return fingerprint(READER_VERSION, summary)

    try:
        if key := source.key(options):
            folder = cached_folder("corpora", fingerprint(READER_VERSION, key, options), build)
        else:
            folder = cached_folder_by_content("corpora", build)
    except (PermissionError, FileNotFoundError) as error:
        raise UserError(f"{error.filename} cannot be loaded: {error.strerror}.") from None
    except UnicodeEncodeError:
        raise UserError(
            f"{source.argument} holds text that is not valid Unicode. Check its --encoding."
        ) from None
    return folder, msgspec.json.decode((folder / _SUMMARY_FILE).read_bytes(), type=Summary)


def _write(source: Source, options: ReadOptions, folder: Path, progress: Progress) -> Summary:
    notes = ReadNotes(skip_bad_records=options.skip_bad_records)
    quota = _Quota(options.max_bytes if isinstance(options.max_bytes, int) else math.inf)
    written = 0
    with (
        pa.ipc.new_stream(str(folder / TEXT_FILE), _TEXT) as text_file,
        (folder / INDEX_FILE).open("wb") as index_file,
    ):
        for batch in _batches(_passages(source, options, notes, quota)):
            texts, firsts, lines = zip(*batch, strict=True)
            hashes = [xxhash.xxh3_64_intdigest(text) for text in texts]
            lots = (
                [xxhash.xxh3_64_intdigest(b"%d" % n) for n in lines] if options.parallel else hashes
            )
            index = np.zeros(len(texts), INDEX)
            index["hash"], index["split_key"] = hashes, np.array(lots, np.uint64) >> 32
            index["size"], index["is_first"] = [*map(len, texts)], firsts
            index_file.write(index.tobytes())
            text_file.write(_text_batch(texts, index["size"]))
            written += int(index["size"].sum())
            progress(Step(f"Reading {source.name}", detail=format_bytes(written)))
    if not written:
        said = " ".join(notes.sentences())
        raise UserError(
            f"{source.argument} holds no text. {said or 'Give a corpus that has some.'}"
        )
    return Summary(
        file_fingerprint(folder / INDEX_FILE),
        notes.sentences(),
        notes.empty_records,
        notes.bad_records,
        quota.ends_mid_document,
    )


def _text_batch(texts: Sequence[bytes], sizes: NDArray[np.uint32]) -> pa.RecordBatch:
    """From buffers, because `pa.array` would import pandas, which takes longer than 20 MB of
    text."""
    offsets = np.concatenate([[0], np.cumsum(sizes)]).astype(np.int32)
    column = pa.StringArray.from_buffers(
        len(texts), pa.py_buffer(offsets), pa.py_buffer(b"".join(texts))
    )
    return pa.RecordBatch.from_arrays([column], schema=_TEXT)


def _passages(
    source: Source, options: ReadOptions, notes: ReadNotes, quota: "_Quota"
) -> Iterator[tuple[bytes, bool, int]]:
    """Each with whether it begins a document, and that document's number in its file."""
    for documents in source.read(options, notes):
        for number, document in enumerate(documents, 1):
            is_first = True
            for passage in _cut_document(document, quota):
                yield passage, is_first, number
                is_first = False
            if quota.is_spent:
                notes.add("--max-bytes", f"stopped after {format_bytes(quota.used)}")
                return
            notes.empty_records += is_first


@dataclass
class _Quota:
    """`--max-bytes`. A long document is cut short; a record that does not fit is left out."""

    most: float
    used: int = 0
    is_spent: bool = False
    ends_mid_document: bool = False

    def take(self, pieces: Iterable[bytes]) -> Iterator[bytes]:
        before = self.used
        for piece in pieces:
            if self.used + len(piece) > self.most:
                self.is_spent = True
                if self.used > before or len(piece) > LONGEST or not self.used:
                    start = piece[: int(self.most) - self.used].decode(errors="ignore").encode()
                    self.used += len(start)
                    yield start
                self.ends_mid_document = self.used > before
                return
            self.used += len(piece)
            yield piece


def _cut_document(document: Document, quota: _Quota) -> Iterable[bytes]:
    """Nothing for a document that is empty or only white space."""
    if isinstance(document, str):
        if not document or document.isspace():
            return ()
        text = document.replace("\r\n", "\n").replace("\r", "\n") if "\r" in document else document
        if len(text) <= LONGEST // 4 and quota.most == math.inf:
            return (text.encode(),)
        return cut(quota.take(text[i : i + PIECE].encode() for i in range(0, len(text), PIECE)))
    leading = []
    for piece in document:
        leading.append(piece)
        if piece and not piece.isspace():
            return cut(quota.take(piece.encode() for piece in chain(leading, document)))
    return ()


def _batches(
    passages: Iterator[tuple[bytes, bool, int]],
) -> Iterator[list[tuple[bytes, bool, int]]]:
    batch, size = [], 0
    for passage in passages:
        batch.append(passage)
        size += len(passage[0]) + 50
        if size >= PIECE:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
