"""Read a source once into the cache, in shards that use all cores, and open the stored copy."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Self, cast

import msgspec
import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from tokenizer_training.corpus import file_shards
from tokenizer_training.corpus.conversations import Conversation, ConversationOptions
from tokenizer_training.corpus.formats import FORMATS
from tokenizer_training.corpus.input_file import (
    BLOCK_SIZE,
    Document,
    FileShard,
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
from tokenizer_training.errors import UserError, require_one_of
from tokenizer_training.formatting import format_bytes
from tokenizer_training.processes import batch_by_size
from tokenizer_training.progress import Note, Progress, Step, silent
from tokenizer_training.store import cache
from tokenizer_training.store.cache import CacheEntry, FileStamp
from tokenizer_training.store.fingerprints import file_fingerprint, fingerprint
from tokenizer_training.store.folders import write_json
from tokenizer_training.store.shards import Shard, cached_shards

_TEXT_FILE, _INDEX_FILE, _SUMMARY_FILE = "text.arrow", "index.bin", "summary.json"
_PLAN_FILE = "shards.json"
# Each passage has its text's hash, a key that decides its split, its size in bytes, and whether it
# is the first and the last in its document.
INDEX_DTYPE = np.dtype(
    [("hash", "<u8"), ("split_key", "<u4"), ("size", "<u4"), ("is_first", "?"), ("is_last", "?")]
)
# Raise this when a reader would understand some file differently, to retire old copies.
READER_VERSION = 6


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
        summary = msgspec.json.decode(
            (entry.folder / _SUMMARY_FILE).read_bytes(), type=ShardSummary
        )
        return cls(entry, summary, range(summary.batch_starts[-1]))

    def __len__(self) -> int:
        return len(self.rows)

    def index_bytes(self) -> bytes:
        """Return the index as it is stored, with `is_last` unset."""
        return (self.entry.folder / _INDEX_FILE).read_bytes()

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
        hashes = (file_fingerprint(folder / name) for name in (_INDEX_FILE, _SUMMARY_FILE))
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
        (folder / _INDEX_FILE).open("wb") as index_file,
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
    write_json(folder / _SUMMARY_FILE, summary)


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
