"""Write one shard of a source as passages with an index, and read it back."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Self, cast

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from tokenizer_training.corpus import file_shards
from tokenizer_training.corpus.conversations import Conversation, ConversationOptions
from tokenizer_training.corpus.input_file import (
    BLOCK_SIZE,
    Document,
    ReadNotes,
    StoredNotes,
)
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
from tokenizer_training.formatting import format_bytes
from tokenizer_training.processes import batch_by_size
from tokenizer_training.progress import Progress, Step
from tokenizer_training.store.cache import CacheEntry
from tokenizer_training.store.folders import write_json

_TEXT_FILE, INDEX_FILE, SUMMARY_FILE = "text.arrow", "index.bin", "summary.json"
# Each passage has its text's hash, a key that decides its split, its size in bytes, and whether it
# is the first and the last in its document.
INDEX_DTYPE = np.dtype(
    [("hash", "<u8"), ("split_key", "<u4"), ("size", "<u4"), ("is_first", "?"), ("is_last", "?")]
)


@dataclass(frozen=True)
class ShardSummary:
    """A record of what reading a shard found. It is stored with the text."""

    notes: StoredNotes
    batch_starts: list[int]
    """The first row of each Arrow batch, and then the number of rows."""
    rows_before_gaps: list[int]
    """The passages whose document goes on in text that --max-bytes left out."""
    cut: CorpusCut | None
    uncut_at_seams: tuple[int, ...] = ()
    """The bytes that were read but not yet cut where it meets other shards of a text file."""
    has_conversations: bool = False


@dataclass(frozen=True)
class StoredShard:
    """The cached copy of a source, of some of its files, or of a part of a large one."""

    entry: CacheEntry
    summary: ShardSummary
    rows: range
    """The stored rows that it stands for. Others count from the first of these."""

    @classmethod
    def load(cls, entry: CacheEntry) -> Self:
        """Open a cache entry that `write_shard` has filled."""
        summary = msgspec.json.decode((entry.folder / SUMMARY_FILE).read_bytes(), type=ShardSummary)
        return cls(entry, summary, range(summary.batch_starts[-1]))

    def __len__(self) -> int:
        return len(self.rows)

    def index_bytes(self) -> bytes:
        """Return the index as it is stored, with `is_last` unset."""
        return (self.entry.folder / INDEX_FILE).read_bytes()

    def passages(
        self, rows: NDArray[np.intp], name: str = "text"
    ) -> Iterator[tuple[NDArray[np.intp], list[str]]]:
        """Yield these ascending rows with their texts. Only the batches that hold them are read."""
        starts = np.subtract(self.summary.batch_starts, self.rows.start)
        with pa.OSFile(str(self.entry.folder / _TEXT_FILE)) as file:
            reader = pa.ipc.open_file(file)
            for number, wanted in enumerate(np.split(rows, np.searchsorted(rows, starts[1:-1]))):
                if not len(wanted):
                    continue
                if name not in reader.schema.names:
                    yield wanted, [""] * len(wanted)
                    continue
                column, places = reader.get_batch(number).column(name), wanted - starts[number]
                if 4 * len(places) < len(column):  # Converting all is quicker than picking most.
                    yield wanted, [column[place].as_py() for place in places.tolist()]
                else:
                    yield wanted, [*map(column.to_pylist().__getitem__, places.tolist())]


def write_shard(source: Source, options: ReadOptions, folder: Path, progress: Progress) -> None:
    """Read a source into a folder, as passages with their index and a summary."""
    notes, quota, written_bytes = ReadNotes(options), ByteQuota(options.first_bytes or math.inf), 0
    passages: Iterable[Passage] = _cut_source_into_passages(source, options, notes, quota, progress)
    if options.spread and options.max_bytes:
        passages = sample_passages(passages, int(options.max_bytes), options.parallel)
    rows_before_gaps, batch_starts, uncut = list[int](), [0], list[int]()
    if source.file_shard.count > 1:
        passages = file_shards.between_seams(passages, source.file_shard, notes, quota, uncut)
    names = ["text", "messages"] if isinstance(options, ConversationOptions) else ["text"]
    schema, has_conversations = pa.schema(dict.fromkeys(names, pa.string())), False
    with (
        pa.ipc.new_file(str(folder / _TEXT_FILE), schema) as text_file,
        (folder / INDEX_FILE).open("wb") as index_file,
    ):
        for batch in batch_by_size(
            passages, lambda p: len(p.messages) + len(p.text) + 50, BLOCK_SIZE
        ):
            texts, is_first, document_numbers, precedes_gap, messages = zip(*batch, strict=True)
            rows_before_gaps += (batch_starts[-1] + np.flatnonzero(precedes_gap)).tolist()
            batch_starts.append(batch_starts[-1] + len(batch))
            split_keys = hashes = [xxh3_64_intdigest(text) for text in texts]
            if any(messages):  # Another system prompt is another corpus, but the same split.
                hashes = [xxh3_64_intdigest(t + m) for m, t in zip(messages, texts, strict=True)]
                has_conversations = True
            if options.parallel:  # Translations of one line must fall into the same split.
                split_keys = [xxh3_64_intdigest(b"%d" % number) for number in document_numbers]
            index = np.zeros(len(texts), INDEX_DTYPE)
            index["hash"], index["split_key"] = hashes, np.array(split_keys, np.uint64) >> 32
            index["size"], index["is_first"] = [*map(len, texts)], is_first
            index_file.write(index.tobytes())
            columns = [texts, messages][: len(names)]
            text_file.write(pa.RecordBatch.from_arrays([*map(_column, columns)], schema=schema))
            written_bytes += int(index["size"].sum())
    cut = CorpusCut(
        name="",  # The same text may be read under any name.
        bytes=written_bytes,
        sampled_from_bytes=quota.used if options.spread else None,
        unread_file_count=len(notes.unread_files),
        unread_files=tuple(notes.unread_files)[:MAX_LISTED_FILES],
    )
    summary = ShardSummary(
        notes=notes.to_stored(),
        batch_starts=batch_starts,
        rows_before_gaps=[batch_starts[-1] - 1] if quota.ends_mid_document else rows_before_gaps,
        cut=cut if quota.is_spent or (options.spread and written_bytes < quota.used) else None,
        uncut_at_seams=tuple(uncut),
        has_conversations=has_conversations,
    )
    write_json(folder / SUMMARY_FILE, summary)


def _column(texts: Sequence[bytes]) -> pa.StringArray:
    # `pa.array` would import pandas, which takes longer than reading 20 MB of text.
    offsets = pa.py_buffer(np.cumsum([0, *map(len, texts)], dtype=np.int32))
    return pa.StringArray.from_buffers(len(texts), offsets, pa.py_buffer(b"".join(texts)))


def _cut_source_into_passages(
    source: Source, options: ReadOptions, notes: ReadNotes, quota: ByteQuota, progress: Progress
) -> Iterator[Passage]:
    reported = 0
    for documents in source.read(options, notes):
        used_before = quota.used
        for number, document in enumerate(documents, 1):
            is_first = True
            for text in _cut_document(document, quota):
                is_whole = isinstance(document, Conversation) and not quota.is_spent
                messages = cast(Conversation, document).messages.encode() if is_whole else b""
                yield Passage(text, is_first, number, False, messages)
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
    if isinstance(document, Conversation):
        return filter(None, quota.take([document.encode()]))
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
