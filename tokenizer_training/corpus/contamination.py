"""The record of what a tokenizer or model was trained on."""

import zipfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from tokenizer_training.corpus.corpus import Corpus, Mask
from tokenizer_training.corpus.passages import span_hashes, window_hashes
from tokenizer_training.corpus.split import DEFAULT_HOLDOUT, Splits, split_corpus
from tokenizer_training.errors import UserError, require_one_of
from tokenizer_training.formatting import format_bytes, join_names, pluralize
from tokenizer_training.store.folders import WORK_FOLDER
from tokenizer_training.store.provenance import read_provenance

CONTAMINATION_FILE = f"{WORK_FOLDER}/seen.npz"
_ANCHOR_BYTES = 48
_SEEN_SHARE = 0.1
_SHORTEST_LINE = 20

SPLITS = ("validation", "test", "train", "all")


@dataclass(frozen=True, eq=False)
class ContaminationIndex:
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
    def of(cls, trained: Corpus, split: Splits) -> "ContaminationIndex":
        """`trained` is the training side of `split`, or the sample of it that was used."""
        held_out = [
            split.test.hashes,
            *([] if split.has_own_validation else [split.validation.hashes]),
        ]
        long = trained.where(trained.is_from_long_document)
        anchors = [np.unique(_anchors(text)) for batch in long.batches() for text, *_ in batch]
        return cls(
            np.unique(trained.hashes),
            np.unique(np.concatenate(held_out)),
            np.unique(np.concatenate([np.empty(0, np.uint32), *anchors])),
            np.unique(np.concatenate([_lines(texts)[0] for _, texts in trained.passages()])),
            split.holdout,
        )

    @classmethod
    def load(cls, folder: Path) -> "ContaminationIndex | None":
        try:
            with np.load(folder / CONTAMINATION_FILE) as file:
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
                f"{folder / CONTAMINATION_FILE} is damaged. Train again, or delete it to measure "
                "without leaving out training text."
            ) from None

    def save(self, folder: Path) -> None:
        (folder / WORK_FOLDER).mkdir(exist_ok=True)
        np.savez(
            folder / CONTAMINATION_FILE,
            **{name: value for name, value in vars(self).items() if name != "sources"},
        )

    def union(self, other: "ContaminationIndex | None") -> "ContaminationIndex":
        """A model has also seen whatever its tokenizer was trained on."""
        if other is None:
            return self
        trained, anchors = (
            np.union1d(self.trained, other.trained),
            np.union1d(self.anchors, other.anchors),
        )
        return ContaminationIndex(
            trained, self.held_out, anchors, np.union1d(self.lines, other.lines), self.holdout
        )

    def contaminated_passages(self, corpus: Corpus) -> Mask:
        if self.sources:
            return split_corpus(corpus, self.holdout).train.selected & self._has_source(corpus)
        seen = np.isin(corpus.index["hash"], self.trained)
        unknown = ~seen & ~np.isin(corpus.index["hash"], self.held_out)
        is_cut = corpus.is_from_long_document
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
        split = split_corpus(corpus, self.holdout)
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
    windows = window_hashes(data, 0, len(data) - 7)
    starts = np.flatnonzero(windows[: len(data) - _ANCHOR_BYTES + 1] >> np.uint64(59) == 0)
    return (span_hashes(windows, starts, _ANCHOR_BYTES) >> np.uint64(32)).astype(np.uint32)


@dataclass(frozen=True)
class EvalText:
    text: Corpus
    split: str
    left_out_passages: int = 0
    """Of that split, because a candidate was trained on them."""
    notes: Sequence[str] = ()
    train_split: Corpus | None = None
    """Where the text is a held-out side."""

    def other_text(self, corpus: Corpus) -> Corpus:
        """What a bigram or a compressor may read first. The other held-out side stays unread."""
        return (corpus if self.train_split is None else self.train_split).excluding(self.text)


def select_eval_text(
    corpus: Corpus, records: Iterable[ContaminationIndex | None], *, usual: str, asked: str | None
) -> EvalText:
    """The `usual` side of a training corpus, or all of any other, less what any candidate saw."""
    if asked is not None:
        require_one_of("--split", asked, SPLITS)
    known = _distinct(records)
    holdouts = [record.holdout for record in known if record.was_split_from(corpus)]
    split = split_corpus(corpus, min(holdouts, default=DEFAULT_HOLDOUT))
    splits = {
        "validation": split.validation,
        "test": split.test,
        "train": split.train,
        "all": corpus,
    }
    name = asked or (usual if holdouts and len(splits[usual]) else "all")
    side = splits[name]
    seen = _seen_by_any(known, side)
    passages = len(side.where(seen))
    amount = f"{pluralize(passages, 'passage')} ({format_bytes(side.where(seen).bytes)})"
    notes = []
    if any(record.sources for record in known):
        notes.append(
            f"A candidate is from the Hub or has lost its {CONTAMINATION_FILE}, so its training text is "
            "known only where the corpus is exactly as it was."
        )
    if not asked and name != "all":
        notes.append(f"{corpus.name} was trained on, so only its {name} text is measured.")
    if asked in ("train", "all"):
        if passages:
            notes.append(
                f"{corpus.name}: --split {asked} includes {amount} of training text, which "
                "flatters the figures."
            )
        text, passages = side, 0
    else:
        text = side.where(~seen)
        if passages:
            notes.append(f"{corpus.name}: left out {amount} that a candidate was trained on.")
    if not len(text):
        reason = "a candidate was trained on all of it" if passages else f"it has no {name} text"
        raise UserError(
            f"Nothing of {corpus.name} is left to measure: {reason}. Give other text. "
            "With --split all, compare and score measure all of it regardless."
        )
    is_held_out = name in ("validation", "test")
    return EvalText(text, name, passages, notes, split.train if is_held_out else None)


def decontaminate(
    side: Corpus, name: str, records: Mapping[str, ContaminationIndex | None]
) -> EvalText:
    """A held-out side of a command's own split, less what any candidate saw elsewhere."""
    seen = _seen_by_any(records.values(), side)
    if not len(text := side.where(~seen)):
        names = [one for one, record in records.items() if _seen_by_any([record], side).any()]
        raise UserError(
            f"All the {name} text of {side.name} went into training {join_names(names)}. Train with "
            "text held out, or give --validation CORPUS."
        )
    left_out = len(side) - len(text)
    note = (
        f"{side.name}: left out {pluralize(left_out, 'passage')} that a candidate was trained on."
    )
    return EvalText(text, name, left_out, [note] * bool(left_out))


def _seen_by_any(records: Iterable[ContaminationIndex | None], corpus: Corpus) -> Mask:
    seen = np.zeros_like(corpus.selected)
    for record in _distinct(records):
        seen |= record.contaminated_passages(corpus)
    return seen


def _distinct(records: Iterable[ContaminationIndex | None]) -> list[ContaminationIndex]:
    """Tokenizers that were trained together have one record between them."""
    by_content = {
        (r.trained.tobytes(), r.held_out.tobytes(), r.sources, r.holdout): r for r in records if r
    }
    return list(by_content.values())
