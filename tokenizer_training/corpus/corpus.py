"""A stored corpus, and any selection of its passages."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.corpus.sources import CorpusLike, resolve_sources
from tokenizer_training.corpus.storing import INDEX, INDEX_FILE, TEXT_FILE, Summary, store
from tokenizer_training.formatting import format_bytes, pluralize
from tokenizer_training.progress import Note, Progress, silent
from tokenizer_training.store.cache import cached_folder
from tokenizer_training.store.fingerprints import fingerprint
from tokenizer_training.store.provenance import SourceRecord

if TYPE_CHECKING:
    import datasets


Mask = NDArray[np.bool_]
_MAX_CHUNK_CHARACTERS = 100_000


class Chunk(NamedTuple):
    """Selected passages that follow one another in a document, joined."""

    text: str
    starts_document: bool
    ends_document: bool
    continues: bool
    """Whether it carries on from the chunk before, which had grown too long to hold."""


@dataclass(frozen=True)
class StoredSource:
    name: str
    folder: Path
    summary: Summary
    hub_id: str | None


@dataclass(frozen=True, eq=False)
class Corpus:
    """The text stays on disk; only a few numbers for each passage are held."""

    stored: tuple[StoredSource, ...]
    index: NDArray[Any]
    selected: Mask

    def __len__(self) -> int:
        return int(self.selected.sum())

    @property
    def name(self) -> str:
        return " + ".join(part.name for part in self.stored)

    @property
    def bytes(self) -> int:
        return int(self.index["size"].sum(where=self.selected, dtype=np.int64))

    @property
    def documents(self) -> int:
        """Those that begin in the selection."""
        return int((self.index["is_first"] & self.selected).sum())

    @property
    def hashes(self) -> NDArray[np.uint64]:
        return np.asarray(self.index["hash"][self.selected])

    @property
    def is_from_long_document(self) -> Mask:
        return np.asarray(~(self.index["is_first"] & self.index["is_last"]))

    @property
    def sources(self) -> list[SourceRecord]:
        return [SourceRecord(p.name, p.summary.fingerprint, p.hub_id) for p in self.stored]

    @property
    def selection_fingerprint(self) -> str:
        """Of the selected passages, with their places, which say where the gaps are."""
        return fingerprint(
            np.packbits(self.selected).tobytes(), self.index[self.selected].tobytes()
        )

    def document_hashes(self) -> NDArray[np.uint64]:
        """Of every document, selected or not."""
        firsts = np.flatnonzero(self.index["is_first"])
        places = np.arange(len(self.index)) - np.repeat(
            firsts, np.diff(firsts, append=len(self.index))
        )
        return np.add.reduceat(self.index["hash"] * (2 * places + 1).astype(np.uint64), firsts)

    def where(self, mask: Mask) -> "Corpus":
        return replace(self, selected=self.selected & mask)

    def renamed(self, name: str) -> "Corpus":
        return replace(self, stored=tuple(replace(part, name=name) for part in self.stored))

    def excluding(self, other: "Corpus") -> "Corpus":
        """Without the passages of `other`, or any copy of one."""
        return self.where(~np.isin(self.index["hash"], other.hashes))

    def sample(self, max_bytes: int, seed: int) -> "Corpus":
        """Passages from across the selection, as many as fit, and at least one."""
        if self.bytes <= max_bytes:
            return self
        order = np.random.default_rng(seed).permutation(np.flatnonzero(self.selected))
        fitting = np.searchsorted(np.cumsum(self.index["size"][order]), max_bytes, side="right")
        mask = np.zeros_like(self.selected)
        mask[order[: max(1, int(fitting))]] = True
        return self.where(mask)

    def dataset(self) -> "datasets.Dataset":
        """The passages as a memory-mapped data set, with the one column `text`."""
        import datasets

        files = [datasets.Dataset.from_file(str(part.folder / TEXT_FILE)) for part in self.stored]
        return datasets.concatenate_datasets(files).select(np.flatnonzero(self.selected))

    def documents_dataset(self) -> "datasets.Dataset":
        """Like `dataset`, but with whole documents, which are stored the first time."""
        import datasets

        schema = pa.schema({"text": pa.large_string()})

        def build(folder: Path) -> None:
            with pa.ipc.new_stream(str(folder / TEXT_FILE), schema) as file:
                for batch in self.batches(longest=None):
                    file.write(pa.record_batch([[chunk.text for chunk in batch]], schema=schema))

        key = fingerprint([source.fingerprint for source in self.sources], self.selected.tobytes())
        return datasets.Dataset.from_file(str(cached_folder("documents", key, build) / TEXT_FILE))

    def passages(self) -> Iterator[tuple[NDArray[np.intp], list[str]]]:
        """Rows and their texts, a megabyte or so at a time, in constant memory."""
        first = 0
        for part in self.stored:
            with pa.OSFile(str(part.folder / TEXT_FILE)) as file:
                for batch in pa.ipc.open_stream(file):
                    rows = np.flatnonzero(self.selected[first : first + batch.num_rows])
                    if len(rows):
                        texts = batch.column(0).to_pylist()
                        yield rows + first, [texts[row] for row in rows.tolist()]
                    first += batch.num_rows

    def chunks(self, longest: int | None = _MAX_CHUNK_CHARACTERS) -> Iterator[Chunk]:
        """With `longest` None and every passage selected, these are the documents."""
        held: list[str] = []
        size, previous = 0, -2
        starts = continues = False
        for rows, texts in self.passages():
            firsts, lasts = (
                self.index["is_first"][rows].tolist(),
                self.index["is_last"][rows].tolist(),
            )
            for row, text, is_first, is_last in zip(
                rows.tolist(), texts, firsts, lasts, strict=True
            ):
                follows = row == previous + 1 and not is_first
                if held and not (follows and (longest is None or size < longest)):
                    yield Chunk("".join(held), starts, False, continues)
                    held, size = [], 0
                if not held:
                    starts, continues = is_first, follows
                held.append(text)
                size, previous = size + len(text), row
                if is_last:
                    yield Chunk("".join(held), starts, True, continues)
                    held, size = [], 0
        if held:
            yield Chunk("".join(held), starts, False, continues)

    def batches(
        self, characters: int = 500_000, longest: int | None = _MAX_CHUNK_CHARACTERS
    ) -> Iterator[list[Chunk]]:
        """Chunks in lists that are worth a call into a tokenizer."""
        batch, size = [], 0
        for chunk in self.chunks(longest):
            batch.append(chunk)
            size += len(chunk.text) + 20
            if size >= characters:
                yield batch
                batch, size = [], 0
        if batch:
            yield batch


def read_corpora(
    corpora: Sequence[CorpusLike],
    options: ReadOptions | None = None,
    progress: Progress = silent,
    *,
    each_file: bool = False,
) -> list[Corpus]:
    """One corpus for each argument, or for each file of a folder or pattern."""
    domains = []
    for source in resolve_sources(corpora, each_file=each_file):
        folder, summary = store(source, options or ReadOptions(), progress)
        index = np.fromfile(folder / INDEX_FILE, INDEX)
        index["is_last"][:-1] = index["is_first"][1:]
        index["is_last"][-1] = not summary.ends_mid_document
        part = StoredSource(source.name, folder, summary, source.hub_id)
        domain = Corpus((part,), index, np.ones(len(index), bool))
        documents = pluralize(domain.documents, "document")
        progress(Note(f"Read {source.name}: {documents}, {format_bytes(domain.bytes)}."))
        for note in summary.notes:
            progress(Note(note))
        domains.append(domain)
    return domains


def concat_corpora(domains: Sequence[Corpus]) -> Corpus:
    return Corpus(
        tuple(part for domain in domains for part in domain.stored),
        np.concatenate([domain.index for domain in domains]),
        np.concatenate([domain.selected for domain in domains]),
    )
