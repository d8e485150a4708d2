"""Define `Corpus`, a selection of stored passages, and read corpora into it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tokenizer_training.corpus.limit import CorpusCut
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.corpus.sources import CorpusLike, Source, resolve_sources
from tokenizer_training.corpus.storing import StoredSource, store_source
from tokenizer_training.formatting import format_bytes, pluralize
from tokenizer_training.processes import batch_by_size
from tokenizer_training.progress import Note, Progress, silent
from tokenizer_training.store.cache import CacheEntry, cached_entry
from tokenizer_training.store.fingerprints import fingerprint
from tokenizer_training.store.provenance import SourceRecord

if TYPE_CHECKING:
    import datasets

Mask = NDArray[np.bool_]
_MAX_CHUNK_CHARACTERS, _DOCUMENTS_FILE = 100_000, "text.arrow"
# Any number of data sets may be derived from one that `read` returned, and all use its folder.
_entries_of_datasets: dict[str, CacheEntry] = {}


class Chunk(NamedTuple):
    """The joined text of selected passages that follow one another in a document."""

    text: str
    starts_document: bool
    ends_document: bool
    continues: bool
    """Whether it continues the previous chunk, which had reached the length limit."""
    messages: str = ""
    """The JSON of its messages, if it is a conversation."""

    @property
    def turns(self) -> list[dict[str, str]]:
        """Return the messages for a chat template, which are none if it is only text."""
        return msgspec.json.decode(self.messages or "[]", type=list[dict[str, str]])


@dataclass(frozen=True, eq=False)
class Corpus:
    """A selection of passages. Their text stays on disk until it is iterated."""

    stored: tuple[StoredSource, ...]
    index: NDArray[Any]
    """A row for every stored passage, with the fields of `stored_shard.INDEX_DTYPE`."""
    selected: Mask
    shares: tuple[float, ...] | None = None
    """With `--mix`, each source's share of the training bytes, and its weight in a score."""
    copies: NDArray[np.int64] | None = None
    """How often each passage counts in `bytes` and in word counts, if a mix has repeated some."""

    def __len__(self) -> int:
        return int(self.selected.sum())

    @property
    def name(self) -> str:
        return " + ".join(source.name for source in self.stored)

    @property
    def bytes(self) -> int:
        sizes = self.index["size"] if self.copies is None else self.index["size"] * self.copies
        return int(sizes.sum(where=self.selected, dtype=np.int64))

    @property
    def documents(self) -> int:
        """Return the number of documents that begin in the selection."""
        return int((self.index["is_first"] & self.selected).sum())

    @property
    def passage_hashes(self) -> NDArray[np.uint64]:
        """Return the hash of each selected passage."""
        return np.asarray(self.index["hash"][self.selected])

    @property
    def is_from_long_document(self) -> Mask:
        """Return a mask of the passages whose document was cut into several."""
        return np.asarray(~(self.index["is_first"] & self.index["is_last"]))

    @property
    def continues_previous(self) -> NDArray[np.bool_]:
        """Return whether each selected passage follows the last in its document, with no gap."""
        rows = np.flatnonzero(self.selected)
        return np.asarray(np.append(False, np.diff(rows) == 1) & ~self.index["is_first"][rows])

    @property
    def has_conversations(self) -> bool:
        """Return whether a source has conversations that were read whole, selected or not."""
        return any(shard.summary.has_conversations for s in self.stored for shard in s.shards)

    @property
    def sources(self) -> list[SourceRecord]:
        """Return the sources as provenance records them."""
        return [SourceRecord(s.name, s.fingerprint, s.hub_id) for s in self.stored]

    @property
    def cuts(self) -> tuple[CorpusCut, ...]:
        """Return how --max-bytes shortened each source that it did."""
        return tuple(source.cut for source in self.stored if source.cut)

    @property
    def selection_fingerprint(self) -> str:
        """Return a hash of the selected passages and of the gaps between them."""
        mask = np.packbits(self.selected)
        return fingerprint(mask.tobytes(), self.index[self.selected].tobytes(), *self.shares or ())

    def document_hashes(self) -> NDArray[np.uint64]:
        """Return a hash of every document, selected or not."""
        starts = np.flatnonzero(self.index["is_first"])
        positions = np.arange(len(self.index)) - starts[np.cumsum(self.index["is_first"]) - 1]
        return np.add.reduceat(self.index["hash"] * (2 * positions + 1).astype(np.uint64), starts)

    def by_source(self) -> list["Corpus"]:
        """Return the selection of each CORPUS argument, in order. Some may be empty."""
        bounds = pairwise(accumulate((source.passage_count for source in self.stored), initial=0))
        return [
            Corpus(
                (source,),
                self.index[start:end],
                self.selected[start:end],
                copies=None if self.copies is None else self.copies[start:end],
            )
            for source, (start, end) in zip(self.stored, bounds, strict=True)
        ]

    def where(self, mask: Mask) -> "Corpus":
        """Return the selection narrowed by `mask`, which has an entry for every stored passage."""
        return replace(self, selected=self.selected & mask)

    def renamed(self, name: str) -> "Corpus":
        """Return the same selection with every source called `name`."""
        return replace(self, stored=tuple(replace(source, name=name) for source in self.stored))

    def excluding(self, other: "Corpus") -> "Corpus":
        """Return the selection without the passages of `other`, or any copies of them."""
        return self.where(~np.isin(self.index["hash"], other.passage_hashes))

    def sample(self, max_bytes: int, seed: int) -> "Corpus":
        """Return as many random passages as fit in `max_bytes`, and at least one.

        In a mix, each source gets up to its share of them.
        """
        if self.bytes <= max_bytes:
            return self
        if self.shares:
            return self.sample_each([round(share * max_bytes) for share in self.shares], seed)
        order = np.random.default_rng(seed).permutation(np.flatnonzero(self.selected))
        count = np.searchsorted(np.cumsum(self.index["size"][order]), max_bytes, side="right")
        mask = np.zeros_like(self.selected)
        mask[order[: max(1, int(count))]] = True
        return self.where(mask)

    def sample_each(self, max_bytes: Sequence[int], seed: int) -> "Corpus":
        """Sample each source with a limit of its own."""
        limits = zip(self.by_source(), max_bytes, strict=True)
        mask = np.concatenate([source.sample(limit, seed).selected for source, limit in limits])
        return self if np.array_equal(mask, self.selected) else self.where(mask)

    def divided(self, count: int) -> Iterator["Corpus"]:
        """Yield the selection in `count` consecutive parts of about equal size."""
        rows = np.flatnonzero(self.selected)
        sizes = self.index["size"][rows] * (1 if self.copies is None else self.copies[rows])
        ends = np.cumsum(sizes, dtype=np.int64)
        for part in np.split(rows, np.searchsorted(ends, np.arange(1, count) * self.bytes / count)):
            yield self.between(part[0], part[-1] + 1) if len(part) else self.between(0, 0)

    def between(self, start: int, end: int) -> "Corpus":
        """Return the selection within these rows. It has no others, so it is small to send."""
        sources, first = [], 0
        for source in self.stored:
            shards = []
            for shard in source.shards:
                if rows := shard.rows[max(0, start - first) : max(0, end - first)]:
                    shards.append(replace(shard, rows=rows))
                first += len(shard)
            sources += [replace(source, shards=tuple(shards))] if shards else []
        copies = None if self.copies is None else self.copies[start:end]
        return Corpus(
            tuple(sources), self.index[start:end], self.selected[start:end], copies=copies
        )

    def documents_dataset(self) -> "datasets.Dataset":
        """Return the documents as a memory-mapped data set with the one column `text`."""
        import datasets

        def build(folder: Path) -> None:
            schema = pa.schema({"text": pa.large_string()})
            with pa.ipc.new_stream(str(folder / _DOCUMENTS_FILE), schema) as file:
                for batch in self.batches(max_characters=None):
                    file.write(pa.record_batch([[chunk.text for chunk in batch]], schema=schema))

        key = fingerprint([source.fingerprint for source in self.sources], self.selected.tobytes())
        entry = _entries_of_datasets[key] = cached_entry("documents", key, build)
        return datasets.Dataset.from_file(str(entry.folder / _DOCUMENTS_FILE))

    def passage_texts(self) -> list[str]:
        """Return the text of each selected passage. All are held in memory, so sample first."""
        return [text for _, texts in self.passages() for text in texts]

    def passages(
        self, *, with_copies: bool = False, column: str = "text"
    ) -> Iterator[tuple[NDArray[np.intp], list[str]]]:
        """Yield the index rows and texts of the selected passages, about a megabyte at a time."""
        start = 0
        for shard in (shard for source in self.stored for shard in source.shards):
            rows = np.flatnonzero(self.selected[start : start + len(shard)])
            if with_copies and self.copies is not None:
                rows = np.repeat(rows, self.copies[start + rows])
            for batch_rows, texts in shard.passages(rows, column):
                yield start + batch_rows, texts
            start += len(shard)

    def chunks(self, max_characters: int | None = _MAX_CHUNK_CHARACTERS) -> Iterator[Chunk]:
        """Yield chunks of up to about `max_characters`. With None, documents stay whole."""
        pending: list[str] = []
        characters, previous_row = 0, -2
        starts_document = continues = False
        chats = self.passages(column="messages") if self.has_conversations else ()
        all_messages = (messages for _, batch in chats for messages in batch)
        for rows, texts in self.passages():
            flags = self.index["is_first"][rows].tolist(), self.index["is_last"][rows].tolist()
            for row, text, is_first, is_last in zip(rows.tolist(), texts, *flags, strict=True):
                is_adjacent = row == previous_row + 1 and not is_first
                is_full = max_characters is not None and characters >= max_characters
                if pending and (is_full or not is_adjacent):
                    yield Chunk("".join(pending), starts_document, False, continues)
                    pending, characters = [], 0
                if not pending:
                    starts_document, continues = is_first, is_adjacent
                pending.append(text)
                characters, previous_row = characters + len(text), row
                messages = next(all_messages, "") if chats else ""
                if is_last:
                    yield Chunk("".join(pending), starts_document, True, continues, messages)
                    pending, characters = [], 0
        if pending:
            yield Chunk("".join(pending), starts_document, False, continues)

    def batches(
        self, characters: int = 500_000, max_characters: int | None = _MAX_CHUNK_CHARACTERS
    ) -> Iterator[list[Chunk]]:
        """Yield the chunks in lists of about `characters`, for a tokenizer's batch methods."""
        chunks = self.chunks(max_characters)
        return batch_by_size(chunks, lambda chunk: len(chunk.text) + 20, characters)


def read_corpora(
    corpora: Sequence[CorpusLike],
    options: ReadOptions | None = None,
    progress: Progress = silent,
    *,
    each_file: bool = False,
) -> list[Corpus]:
    """Read a `Corpus` for each argument or, with `each_file`, for each file of a folder or glob."""
    domains = []
    for source in resolve_sources(corpora, each_file=each_file):
        domains.append(domain := read_source(source, options or ReadOptions(), progress))
        (stored,) = domain.stored
        documents = pluralize(domain.documents, "document")
        progress(Note(f"Read {source.name}: {documents}, {format_bytes(domain.bytes)}."))
        for note in stored.notes.sentences():
            progress(Note(note))
        if cut := stored.cut:
            advice = "" if cut.sampled_from_bytes else " To sample from all of it, add --spread."
            progress(Note(f"{cut}{advice}"))
    return domains


def read_source(source: Source, options: ReadOptions, progress: Progress = silent) -> Corpus:
    """Read all of one source."""
    index = (stored := store_source(source, options, progress)).load_index()
    return Corpus((stored,), index, np.ones(len(index), bool))


def concat_corpora(domains: Sequence[Corpus]) -> Corpus:
    """Join several corpora into one, in order."""
    return Corpus(
        tuple(source for domain in domains for source in domain.stored),
        np.concatenate([domain.index for domain in domains]),
        np.concatenate([domain.selected for domain in domains]),
    )
