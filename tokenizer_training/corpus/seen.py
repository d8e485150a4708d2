"""The record of what a tokenizer or model was trained on."""

import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from tokenizer_training.corpus.corpus import Corpus, Mask
from tokenizer_training.corpus.passages import scrambled_windows, span_hashes
from tokenizer_training.corpus.split import Split, split_at
from tokenizer_training.errors import UserError
from tokenizer_training.store.folders import WORK_FOLDER
from tokenizer_training.store.provenance import read_provenance

RECORD_FILE = f"{WORK_FOLDER}/seen.npz"
_ANCHOR_BYTES = 48
_SEEN_SHARE = 0.1
_SHORTEST_LINE = 20


@dataclass(frozen=True, eq=False)
class Seen:
    """Hashes only: the text cannot be read back from it."""

    trained: NDArray[np.uint64]
    held_out: NDArray[np.uint64]
    anchors: NDArray[np.uint32]
    """Of spans in long documents, by which training text is known after an edit has recut it."""
    lines: NDArray[np.uint64]
    """By which it is known in other documents, or when it is read as lines."""
    holdout: float
    sources: tuple[str, ...] = ()
    """Only where the record is lost: the fingerprints of the corpora, from the provenance."""

    @classmethod
    def of(cls, trained: Corpus, split: Split) -> "Seen":
        """`trained` is the training side of `split`, or the sample of it that was used."""
        held_out = [
            split.test.hashes,
            *([] if split.has_own_validation else [split.validation.hashes]),
        ]
        long = trained.where(trained.is_from_cut_document)
        anchors = [np.unique(_anchors(text)) for batch in long.batches() for text, *_ in batch]
        return cls(
            np.unique(trained.hashes),
            np.unique(np.concatenate(held_out)),
            np.unique(np.concatenate([np.empty(0, np.uint32), *anchors])),
            np.unique(np.concatenate([_lines(texts)[0] for _, texts in trained.passages()])),
            split.holdout,
        )

    @classmethod
    def load(cls, folder: Path) -> "Seen | None":
        try:
            with np.load(folder / RECORD_FILE) as file:
                return cls(
                    file["trained"],
                    file["held_out"],
                    file["anchors"],
                    file["lines"],
                    float(file["holdout"]),
                )
        except (FileNotFoundError, NotADirectoryError):
            provenance = read_provenance(folder)
            if provenance is None:
                return None
            none = np.empty(0, np.uint64)
            sources = tuple(source.fingerprint for source in provenance.sources)
            return cls(
                none,
                none,
                none.astype(np.uint32),
                none,
                provenance.settings.get("holdout", 0),
                sources,
            )
        except (zipfile.BadZipFile, ValueError, KeyError, EOFError):
            raise UserError(
                f"{folder / RECORD_FILE} is damaged. Train again, or delete it to measure "
                "without leaving out training text."
            ) from None

    def save(self, folder: Path) -> None:
        (folder / WORK_FOLDER).mkdir(exist_ok=True)
        np.savez(
            folder / RECORD_FILE,
            **{name: value for name, value in vars(self).items() if name != "sources"},
        )

    def including(self, other: "Seen | None") -> "Seen":
        """A model has also seen whatever its tokenizer was trained on."""
        if other is None:
            return self
        trained, anchors = (
            np.union1d(self.trained, other.trained),
            np.union1d(self.anchors, other.anchors),
        )
        return Seen(
            trained, self.held_out, anchors, np.union1d(self.lines, other.lines), self.holdout
        )

    def passages_in(self, corpus: Corpus) -> Mask:
        if self.sources:
            return split_at(corpus, self.holdout).train.selected & self._has_source(corpus)
        seen = np.isin(corpus.index["hash"], self.trained)
        unknown = ~seen & ~np.isin(corpus.index["hash"], self.held_out)
        is_cut = corpus.is_from_cut_document
        for rows, texts in corpus.where(unknown).passages():
            hashes, sizes, owners = _lines(texts)
            known_bytes = np.bincount(owners, sizes * _are_in(self.lines, hashes), len(rows))
            seen[rows] = known_bytes > np.bincount(owners, sizes, len(rows)) / 2
            for place in np.flatnonzero(is_cut[rows] & ~seen[rows]):
                anchors = np.unique(_anchors(texts[place]))
                seen[rows[place]] = _are_in(self.anchors, anchors).sum() >= max(
                    2, _SEEN_SHARE * len(anchors)
                )
        return seen

    def _has_source(self, corpus: Corpus) -> bool:
        return any(source.fingerprint in self.sources for source in corpus.sources)

    def was_split_from(self, corpus: Corpus) -> bool:
        if self.sources:
            return self.holdout > 0 and self._has_source(corpus)
        split = split_at(corpus, self.holdout)
        hashes = np.concatenate([split.validation.hashes, split.test.hashes])
        return len(hashes) > 0 and bool(np.isin(hashes, self.held_out).mean() > 0.5)


def _are_in(ordered: NDArray[Any], values: NDArray[Any]) -> Mask:
    """Unlike `np.isin`, it does not sort the record again for each passage."""
    return np.searchsorted(ordered, values) < np.searchsorted(ordered, values, side="right")


def _lines(texts: Sequence[str]) -> tuple[NDArray[np.uint64], NDArray[np.int64], NDArray[np.int64]]:
    """The hash, size and text's number of each line that is too long to recur by chance."""
    found = [
        (xxhash.xxh3_64_intdigest(line), len(line), number)
        for number, text in enumerate(texts)
        for line in map(bytes.strip, text.encode().split(b"\n"))
        if len(line) >= _SHORTEST_LINE
    ]
    table = np.array(found, np.uint64).reshape(-1, 3)
    return table[:, 0], table[:, 1].astype(np.int64), table[:, 2].astype(np.int64)


def _anchors(text: str) -> NDArray[np.uint32]:
    """Hashes of about one 48-byte span in 32, picked by content and so wherever the text is cut."""
    data = text.encode()
    if len(data) < _ANCHOR_BYTES:
        return np.empty(0, np.uint32)
    windows = scrambled_windows(data, 0, len(data) - 7)
    starts = np.flatnonzero(windows[: len(data) - _ANCHOR_BYTES + 1] >> np.uint64(59) == 0)
    return (span_hashes(windows, starts, _ANCHOR_BYTES) >> np.uint64(32)).astype(np.uint32)
