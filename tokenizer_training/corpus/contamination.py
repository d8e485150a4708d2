"""This module records what a tokenizer or model was trained on, and keeps it out of evaluation."""

import zipfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from tokenizer_training.corpus.corpus import Corpus, Mask
from tokenizer_training.corpus.overlap import TextHashes
from tokenizer_training.corpus.split import (
    DEFAULT_HOLDOUT,
    Splits,
    split_corpus,
    without_near_duplicates,
)
from tokenizer_training.errors import UserError, require_one_of
from tokenizer_training.formatting import format_bytes, join_names, pluralize
from tokenizer_training.store.folders import WORK_FOLDER
from tokenizer_training.store.provenance import PROVENANCE_FILE, is_damaged, read_provenance

CONTAMINATION_FILE = f"{WORK_FOLDER}/seen.npz"
SPLITS = ("validation", "test", "train", "all")
_PROVENANCE_KEY = "training_corpora"


@dataclass(frozen=True)
class TrainingCorpus:
    """This identifies a corpus that was trained on, for when the hashes of its text are lost."""

    fingerprint: str
    holdout: float
    has_hashes: bool = True


_Corpora = tuple[TrainingCorpus, ...]


@dataclass(frozen=True, eq=False)
class ContaminationIndex:
    """A `ContaminationIndex` recognises the training text of a folder. It holds no text."""

    trained: TextHashes
    held_out: NDArray[np.uint64]
    holdout: float
    corpora: _Corpora
    """The folder's own corpora, and those of the tokenizer or model that it was made from."""
    keeps_near_duplicates: bool = False

    @classmethod
    def of(cls, trained: Corpus, splits: Splits) -> "ContaminationIndex":
        """Index `trained`, which is the train split or the sample of it that was used."""
        names = ["test"] if splits.has_separate_validation else ["test", "validation"]
        held_out = np.concatenate([splits.as_assigned(name).passage_hashes for name in names])
        hashes = TextHashes.of(trained)
        # A near-duplicate then stays out of metrics in whatever file it comes back.
        for split in splits.near_duplicates.values():
            hashes = hashes.union(replace(TextHashes.empty(), passages=split.passage_hashes))
        corpora = tuple(TrainingCorpus(s.fingerprint, splits.holdout) for s in trained.sources)
        return cls(
            hashes, np.unique(held_out), splits.holdout, corpora, splits.keeps_near_duplicates
        )

    @classmethod
    def load(cls, folder: Path) -> "ContaminationIndex | None":
        """Load the index of an output folder, or return None if subwordlab did not make it."""
        recorded = cls._from_provenance(folder)
        try:
            with np.load(folder / CONTAMINATION_FILE) as file:
                # Release 1 listed the corpora only in the provenance.
                corpora = (
                    tuple(replace(c, has_hashes=True) for c in recorded.corpora) if recorded else ()
                )
                if "corpora" in file:
                    corpora = msgspec.json.decode(file["corpora"].item(), type=_Corpora)
                trained = TextHashes(file["trained"], file["anchors"], file["lines"])
                keeps = bool(recorded and recorded.keeps_near_duplicates)
                return cls(trained, file["held_out"], float(file["holdout"]), corpora, keeps)
        except (FileNotFoundError, NotADirectoryError):
            if recorded is None and is_damaged(folder):
                raise _damage_error(folder / PROVENANCE_FILE) from None
            return recorded
        except (zipfile.BadZipFile, ValueError, KeyError, EOFError):
            raise _damage_error(folder / CONTAMINATION_FILE) from None

    @classmethod
    def _from_provenance(cls, folder: Path) -> "ContaminationIndex | None":
        if (provenance := read_provenance(folder)) is None or not provenance.sources:
            return None
        holdout = provenance.settings.get("holdout", 0)
        own = [{"fingerprint": s.fingerprint, "holdout": holdout} for s in provenance.sources]
        try:
            corpora = msgspec.convert(provenance.result.get(_PROVENANCE_KEY, own), _Corpora)
        except msgspec.ValidationError:
            return None
        corpora = tuple(replace(corpus, has_hashes=False) for corpus in corpora)
        keeps = bool(provenance.settings.get("keep_near_duplicates"))
        return cls(TextHashes.empty(), np.empty(0, np.uint64), holdout, corpora, keeps)

    def save(self, folder: Path) -> None:
        """Write the index into an output folder."""
        (folder / WORK_FOLDER).mkdir(exist_ok=True)
        np.savez(
            folder / CONTAMINATION_FILE,
            trained=self.trained.passages,
            anchors=self.trained.anchors,
            lines=self.trained.lines,
            held_out=self.held_out,
            holdout=self.holdout,
            corpora=msgspec.json.encode(self.corpora),
        )

    @property
    def provenance_result(self) -> dict[str, Any]:
        """What a folder's provenance must record, since a push leaves the hashes behind."""
        corpora = dict.fromkeys((corpus.fingerprint, corpus.holdout) for corpus in self.corpora)
        return {_PROVENANCE_KEY: [{"fingerprint": f, "holdout": h} for f, h in corpora]}

    @property
    def corpora_without_hashes(self) -> list[TrainingCorpus]:
        """The corpora that are recognised only while they are unchanged."""
        return [corpus for corpus in self.corpora if not corpus.has_hashes]

    def union(self, other: "ContaminationIndex | None") -> "ContaminationIndex":
        """Add the training text of `other`, as a model has also seen its tokenizer's."""
        if other is None:
            return self
        corpora = tuple(dict.fromkeys([*self.corpora, *other.corpora]))
        return replace(self, trained=self.trained.union(other.trained), corpora=corpora)

    def contaminated_passages(self, corpus: Corpus) -> Mask:
        """Return a mask of the passages that repeat training text, exactly or nearly."""
        # Our own held-out text shares lines and phrases with the train split, as fresh text would.
        contaminated = self.trained.find_in(corpus, np.isin(corpus.index["hash"], self.held_out))
        passage_counts = [source.passage_count for source in corpus.stored]
        for known in self.corpora_without_hashes:
            is_known = [source.fingerprint == known.fingerprint for source in corpus.sources]
            train = split_corpus(corpus, known.holdout).train
            contaminated |= train.selected & np.repeat(is_known, passage_counts)
        return contaminated

    def holdout_of(self, corpus: Corpus) -> float | None:
        """Return the share that was held out of `corpus`, if it is a training corpus."""
        fingerprints = {source.fingerprint for source in corpus.sources}
        holdouts = [c.holdout for c in self.corpora if c.fingerprint in fingerprints]
        splits = split_corpus(corpus, self.holdout)
        hashes = np.concatenate([splits.validation.passage_hashes, splits.test.passage_hashes])
        if len(hashes) and np.isin(hashes, self.held_out).mean() > 0.5:
            holdouts.append(self.holdout)
        return min(filter(None, holdouts), default=None)


@dataclass(frozen=True)
class EvalText:
    """An `EvalText` is the text to evaluate on, with the name of the split that it came from."""

    text: Corpus
    split: str
    left_out_passages: int = 0
    """How many passages of that split were left out because they repeat training text."""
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
    holdouts = {index: holdout for index in distinct if (holdout := index.holdout_of(corpus))}
    splits = split_corpus(corpus, min(holdouts.values(), default=DEFAULT_HOLDOUT))
    by_name = dict(zip(SPLITS, (splits.validation, splits.test, splits.train, corpus), strict=True))
    name = requested_split or (default_split if holdouts and len(by_name[default_split]) else "all")
    text, notes = by_name[name], []
    if any(index.corpora_without_hashes for index in distinct):
        notes.append(
            f"A candidate, or what it was made from, is from the Hub or has lost its "
            f"{CONTAMINATION_FILE}, so that training text is recognised only if it is unchanged."
        )
    if not requested_split and name != "all":
        notes.append(f"{corpus.name} was trained on, so only its {name} split is measured.")
    is_held_out, is_seen = name in ("validation", "test"), _contaminated_for_any(distinct, text)
    if is_held_out and not all(index.keeps_near_duplicates for index in holdouts):
        is_seen |= without_near_duplicates(splits).near_duplicates[name].selected
    contaminated, left_out = text.where(is_seen), 0
    amount = f"{pluralize(len(contaminated), 'passage')} ({format_bytes(contaminated.bytes)})"
    if len(contaminated) and requested_split in ("train", "all"):
        notes.append(
            f"{corpus.name}: --split {requested_split} includes {amount} of training text, so "
            "the scores are too optimistic."
        )
    elif len(contaminated):
        text, left_out = text.where(~contaminated.selected), len(contaminated)
        notes.append(
            f"{corpus.name}: left out {amount} that a candidate was trained on, or nearly."
        )
    if not len(text):
        reason = (
            "a candidate was trained on all of it, or on near-duplicates"
            if left_out
            else f"it has no {name} text"
        )
        raise UserError(
            f"Nothing of {corpus.name} is left to measure: {reason}. Give other text. "
            "With --split all, compare and score measure all of it regardless."
        )
    return EvalText(text, name, left_out, notes, splits.train if is_held_out else None)


def decontaminate(
    splits: Splits, name: str, indexes: Mapping[str, ContaminationIndex | None]
) -> EvalText:
    """Return a command's own held-out split, without what any candidate was trained on."""
    held_out, assigned = splits.held_out(name), splits.as_assigned(name)
    if not len(held_out):
        raise UserError(
            f"All the {name} text of {held_out.name} nearly repeats its training text, so any "
            "score would be too good. Remove the near-duplicates, or give other text with "
            "--validation CORPUS. To measure on them regardless, add --keep-near-duplicates."
        )
    text = held_out.where(~_contaminated_for_any(indexes.values(), held_out))
    if not len(text):
        names = [key for key in indexes if _contaminated_for_any([indexes[key]], held_out).any()]
        raise UserError(
            f"All the {name} text of {held_out.name} went into training {join_names(names)}. "
            "Train with text held out, or give --validation CORPUS."
        )
    seen = len(held_out) - len(text)
    note = (
        f"{held_out.name}: left out {pluralize(seen, 'passage')} that a candidate was trained on."
    )
    return EvalText(text, name, len(assigned) - len(text), [note] if seen else [])


def _damage_error(file: Path) -> UserError:
    return UserError(
        f"{file} is damaged, so the training text is not known. Restore it or train again, or "
        "delete it to measure without leaving out training text."
    )


def _contaminated_for_any(indexes: Iterable[ContaminationIndex | None], corpus: Corpus) -> Mask:
    contaminated = np.zeros_like(corpus.selected)
    for index in _distinct_indexes(indexes):
        contaminated |= index.contaminated_passages(corpus)
    return contaminated


def _distinct_indexes(indexes: Iterable[ContaminationIndex | None]) -> list[ContaminationIndex]:
    # Tokenizers that were trained together have identical indexes.
    by_content = {
        (i.trained.passages.tobytes(), i.held_out.tobytes(), i.corpora, i.holdout): i
        for i in indexes
        if i
    }
    return list(by_content.values())
