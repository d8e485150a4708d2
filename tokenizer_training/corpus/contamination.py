"""This module records what a tokenizer or model was trained on, and keeps it out of evaluation."""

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
SPLITS = ("validation", "test", "train", "all")
_ANCHOR_BYTES = 48
_MIN_MATCHING_ANCHOR_SHARE = 0.1
_MIN_LINE_BYTES = 20  # A shorter line can recur by chance.


@dataclass(frozen=True, eq=False)
class ContaminationIndex:
    """A `ContaminationIndex` recognises training text by sorted hashes. It holds no text."""

    trained: NDArray[np.uint64]
    held_out: NDArray[np.uint64]
    anchors: NDArray[np.uint32]
    """Hashes of spans in long documents, which still match after an edit has moved the cuts."""
    lines: NDArray[np.uint64]
    """Hashes of lines, which match in other documents, or when the text is read as lines."""
    holdout: float
    sources: tuple[str, ...] = ()
    """The fingerprints of the training corpora. They are set only if the hashes are lost."""

    @classmethod
    def of(cls, trained: Corpus, splits: Splits) -> "ContaminationIndex":
        """Index `trained`, which is the train split or the sample of it that was used."""
        held_out = splits.test.passage_hashes
        if not splits.has_separate_validation:
            held_out = np.concatenate([held_out, splits.validation.passage_hashes])
        long_documents = trained.where(trained.is_from_long_document)
        anchors = [_anchor_hashes(chunk.text) for chunk in long_documents.chunks()]
        return cls(
            np.unique(trained.passage_hashes),
            np.unique(held_out),
            np.unique(np.concatenate([np.empty(0, np.uint32), *anchors])),
            np.unique(np.concatenate([_line_hashes(texts)[0] for _, texts in trained.passages()])),
            splits.holdout,
        )

    @classmethod
    def load(cls, folder: Path) -> "ContaminationIndex | None":
        """Load the index of an output folder, or return None if subwordlab did not make it."""
        try:
            with np.load(folder / CONTAMINATION_FILE) as file:
                holdout = float(file["holdout"])
                return cls(
                    file["trained"], file["held_out"], file["anchors"], file["lines"], holdout
                )
        except (FileNotFoundError, NotADirectoryError):
            if (provenance := read_provenance(folder)) is None:
                return None
            empty, holdout = np.empty(0, np.uint64), provenance.settings.get("holdout", 0)
            sources = tuple(source.fingerprint for source in provenance.sources)
            return cls(empty, empty, empty.astype(np.uint32), empty, holdout, sources)
        except (zipfile.BadZipFile, ValueError, KeyError, EOFError):
            raise UserError(
                f"{folder / CONTAMINATION_FILE} is damaged. Train again, or delete it to measure "
                "without leaving out training text."
            ) from None

    def save(self, folder: Path) -> None:
        """Write the index into an output folder."""
        (folder / WORK_FOLDER).mkdir(exist_ok=True)
        arrays = {name: value for name, value in vars(self).items() if name != "sources"}
        np.savez(folder / CONTAMINATION_FILE, **arrays)

    def union(self, other: "ContaminationIndex | None") -> "ContaminationIndex":
        """Add the training text of `other`, as a model has also seen its tokenizer's."""
        if other is None:
            return self
        trained = np.union1d(self.trained, other.trained)
        anchors = np.union1d(self.anchors, other.anchors)
        lines = np.union1d(self.lines, other.lines)
        return ContaminationIndex(trained, self.held_out, anchors, lines, self.holdout)

    def contaminated_passages(self, corpus: Corpus) -> Mask:
        """Return a mask of the passages that match training text by hash, lines or anchors."""
        if self.sources:
            return split_corpus(corpus, self.holdout).train.selected & self._has_source(corpus)
        contaminated = np.isin(corpus.index["hash"], self.trained)
        unknown = ~contaminated & ~np.isin(corpus.index["hash"], self.held_out)
        is_from_long_document = corpus.is_from_long_document
        for rows, texts in corpus.where(unknown).passages():
            hashes, sizes, text_ids = _line_hashes(texts)
            known_bytes = np.bincount(text_ids, sizes * _isin_sorted(hashes, self.lines), len(rows))
            contaminated[rows] = known_bytes > np.bincount(text_ids, sizes, len(rows)) / 2
            for text_id in np.flatnonzero(is_from_long_document[rows] & ~contaminated[rows]):
                anchors = _anchor_hashes(texts[text_id])
                threshold = max(2, _MIN_MATCHING_ANCHOR_SHARE * len(anchors))
                contaminated[rows[text_id]] = _isin_sorted(anchors, self.anchors).sum() >= threshold
        return contaminated

    def was_split_from(self, corpus: Corpus) -> bool:
        """Return whether `corpus` is the training corpus, and some of it was held out."""
        if self.sources:
            return self.holdout > 0 and self._has_source(corpus)
        splits = split_corpus(corpus, self.holdout)
        hashes = np.concatenate([splits.validation.passage_hashes, splits.test.passage_hashes])
        return len(hashes) > 0 and bool(np.isin(hashes, self.held_out).mean() > 0.5)

    def _has_source(self, corpus: Corpus) -> bool:
        return any(source.fingerprint in self.sources for source in corpus.sources)


@dataclass(frozen=True)
class EvalText:
    """An `EvalText` is the text to evaluate on, with the name of the split that it came from."""

    text: Corpus
    split: str
    left_out_passages: int = 0
    """How many passages of that split were left out because a candidate was trained on them."""
    notes: Sequence[str] = ()
    train_split: Corpus | None = None
    """The train split of the same corpus, if the text is from a held-out split."""

    def other_text(self, corpus: Corpus) -> Corpus:
        """Return text to fit a bigram model or a compressor on. No held-out split is included."""
        return (corpus if self.train_split is None else self.train_split).excluding(self.text)


def select_eval_text(
    corpus: Corpus,
    indexes: Iterable[ContaminationIndex | None],
    *,
    default_split: str,
    requested_split: str | None,
) -> EvalText:
    """Choose the text of `corpus` to evaluate on, without what any candidate was trained on.

    That is `requested_split`, or else `default_split` of a training corpus, or else all the text.
    """
    if requested_split is not None:
        require_one_of("--split", requested_split, SPLITS)
    distinct = _distinct_indexes(indexes)
    holdouts = [index.holdout for index in distinct if index.was_split_from(corpus)]
    splits = split_corpus(corpus, min(holdouts, default=DEFAULT_HOLDOUT))
    by_name = dict(zip(SPLITS, (splits.validation, splits.test, splits.train, corpus), strict=True))
    name = requested_split or (default_split if holdouts and len(by_name[default_split]) else "all")
    text, notes = by_name[name], []
    if any(index.sources for index in distinct):
        notes.append(
            f"A candidate is from the Hub or has lost its {CONTAMINATION_FILE}, so its training "
            "text is recognised only if the corpus is unchanged."
        )
    if not requested_split and name != "all":
        notes.append(f"{corpus.name} was trained on, so only its {name} split is measured.")
    contaminated, left_out = text.where(_contaminated_for_any(distinct, text)), 0
    amount = f"{pluralize(len(contaminated), 'passage')} ({format_bytes(contaminated.bytes)})"
    if len(contaminated) and requested_split in ("train", "all"):
        notes.append(
            f"{corpus.name}: --split {requested_split} includes {amount} of training text, so "
            "the scores are too optimistic."
        )
    elif len(contaminated):
        text, left_out = text.where(~contaminated.selected), len(contaminated)
        notes.append(f"{corpus.name}: left out {amount} that a candidate was trained on.")
    if not len(text):
        reason = "a candidate was trained on all of it" if left_out else f"it has no {name} text"
        raise UserError(
            f"Nothing of {corpus.name} is left to measure: {reason}. Give other text. "
            "With --split all, compare and score measure all of it regardless."
        )
    is_held_out = name in ("validation", "test")
    return EvalText(text, name, left_out, notes, splits.train if is_held_out else None)


def decontaminate(
    held_out: Corpus, split: str, indexes: Mapping[str, ContaminationIndex | None]
) -> EvalText:
    """Return a command's own held-out split, without what any candidate was trained on."""
    text = held_out.where(~_contaminated_for_any(indexes.values(), held_out))
    if not len(text):
        names = [name for name in indexes if _contaminated_for_any([indexes[name]], held_out).any()]
        raise UserError(
            f"All the {split} text of {held_out.name} went into training {join_names(names)}. "
            "Train with text held out, or give --validation CORPUS."
        )
    left_out = len(held_out) - len(text)
    note = f"left out {pluralize(left_out, 'passage')} that a candidate was trained on"
    return EvalText(text, split, left_out, [f"{held_out.name}: {note}."] if left_out else [])


def _contaminated_for_any(indexes: Iterable[ContaminationIndex | None], corpus: Corpus) -> Mask:
    contaminated = np.zeros_like(corpus.selected)
    for index in _distinct_indexes(indexes):
        contaminated |= index.contaminated_passages(corpus)
    return contaminated


def _distinct_indexes(indexes: Iterable[ContaminationIndex | None]) -> list[ContaminationIndex]:
    # Tokenizers that were trained together have identical indexes.
    by_content = {
        (i.trained.tobytes(), i.held_out.tobytes(), i.sources, i.holdout): i for i in indexes if i
    }
    return list(by_content.values())


def _isin_sorted(values: NDArray[Any], ordered: NDArray[Any]) -> Mask:
    """Do what `np.isin` does, without sorting `ordered` again for each passage."""
    return np.searchsorted(ordered, values) < np.searchsorted(ordered, values, side="right")


def _line_hashes(
    texts: Sequence[str],
) -> tuple[NDArray[np.uint64], NDArray[np.int64], NDArray[np.int64]]:
    """Return the hash, the size and the index in `texts` of each line that is long enough."""
    lines = [
        (xxhash.xxh3_64_intdigest(line), len(line), text_id)
        for text_id, text in enumerate(texts)
        for line in map(bytes.strip, text.encode().split(b"\n"))
        if len(line) >= _MIN_LINE_BYTES
    ]
    table = np.array(lines, np.uint64).reshape(-1, 3)
    return table[:, 0], table[:, 1].astype(np.int64), table[:, 2].astype(np.int64)


def _anchor_hashes(text: str) -> NDArray[np.uint32]:
    """Hash about one span in 32. Their content picks them, so it does not matter where cuts are."""
    data = text.encode()
    if len(data) < _ANCHOR_BYTES:
        return np.empty(0, np.uint32)
    windows = window_hashes(data, 0, len(data) - 7)
    starts = np.flatnonzero(windows[: len(data) - _ANCHOR_BYTES + 1] >> np.uint64(59) == 0)
    hashes = span_hashes(windows, starts, _ANCHOR_BYTES) >> np.uint64(32)
    return np.unique(hashes.astype(np.uint32))
