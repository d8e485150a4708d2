"""Choose the text to evaluate on, without what any candidate was trained on."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tokenizer_training.corpus.corpus import Corpus, Mask
from tokenizer_training.errors import UserError, require_one_of
from tokenizer_training.formatting import format_bytes, join_names, pluralize
from tokenizer_training.held_out.contamination import CONTAMINATION_FILE, ContaminationIndex
from tokenizer_training.held_out.split import (
    DEFAULT_HOLDOUT,
    Splits,
    split_corpus,
    without_near_duplicates,
)
from tokenizer_training.store.folders import PROVENANCE_FILE

SPLITS = ("validation", "test", "train", "all")
_LOSS = f"or what it was made from, is from the Hub or has lost its {CONTAMINATION_FILE}"
_DOUBT = f"cannot be told from training text, as a candidate, {_LOSS}"


@dataclass(frozen=True)
class EvalText:
    """The text to evaluate on, with the name of the split that it came from."""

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
    allow_for_excerpts: bool = False,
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
    is_doubtful = _doubtful_for_any(distinct, corpus, allow_for_excerpts and not requested_split)
    if any(index.corpora_without_hashes for index in distinct) and not is_doubtful.any():
        notes.append(f"A candidate, {_LOSS}, so its training text is known by {PROVENANCE_FILE}.")
    if not requested_split and name != "all":
        reason = _DOUBT if is_doubtful.any() else "was trained on"
        notes.append(f"{corpus.name} {reason}, so only its {name} split is measured.")
    is_held_out, is_seen = name in ("validation", "test"), _contaminated_for_any(distinct, text)
    if is_held_out and not all(index.keeps_near_duplicates for index in holdouts):
        is_seen |= without_near_duplicates(splits).near_duplicates[name].selected
    contaminated, doubtful = text.where(is_seen), text.where(is_doubtful & ~is_seen)
    if requested_split in ("train", "all"):
        includes = f"{corpus.name}: --split {requested_split} includes"
        if len(contaminated):
            amount = _amount(contaminated)
            notes.append(f"{includes} {amount} of training text, so the scores are too optimistic.")
        if len(doubtful):
            notes.append(f"{includes} {_amount(doubtful)} that {_DOUBT}.")
    else:
        text = text.where(~is_seen & ~is_doubtful)
        notes += _describe_left_out(contaminated, doubtful)
    left_out = len(by_name[name]) - len(text)
    if not len(text):
        reason = f"it has no {name} text"
        if len(doubtful):
            raise UserError(
                f"{corpus.name} {_DOUBT}. Use the folder that has that file. Or add --split all if "
                "this text is new to it, or --split test if it is the training corpus with edits."
            )
        if left_out:
            reason = "a candidate was trained on all of it, or on near-duplicates"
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
    text, notes = without_training_text(splits, name, indexes.values())
    if not len(text):
        names = [key for key in indexes if _contaminated_for_any([indexes[key]], held_out).any()]
        if not names:
            raise UserError(
                f"The {name} text of {held_out.name} {_DOUBT}. Use the folder that has that file, "
                "or give more text."
            )
        raise UserError(
            f"All the {name} text of {held_out.name} went into training {join_names(names)}. "
            "Train with text held out, or give --validation CORPUS."
        )
    return EvalText(text, name, len(assigned) - len(text), notes)


def without_training_text(
    splits: Splits, name: str, indexes: Collection[ContaminationIndex | None]
) -> tuple[Corpus, list[str]]:
    """Return what no candidate can have seen of a held-out split, with notes on the rest."""
    text = splits.held_out(name)
    is_seen = _contaminated_for_any(indexes, text)
    is_doubtful = _doubtful_for_any(indexes, text)
    notes = _describe_left_out(text.where(is_seen), text.where(is_doubtful & ~is_seen))
    return text.where(~is_seen & ~is_doubtful), notes


def _describe_left_out(contaminated: Corpus, doubtful: Corpus) -> list[str]:
    reasons = (contaminated, "a candidate was trained on, or nearly"), (doubtful, _DOUBT)
    return [f"{text.name}: left out {_amount(text)} that {why}." for text, why in reasons if text]


def _amount(text: Corpus) -> str:
    return f"{pluralize(len(text), 'passage')} ({format_bytes(text.bytes)})"


def _contaminated_for_any(indexes: Iterable[ContaminationIndex | None], corpus: Corpus) -> Mask:
    contaminated = np.zeros_like(corpus.selected)
    for index in _distinct_indexes(indexes):
        contaminated |= index.contaminated_passages(corpus)
    return contaminated


def _doubtful_for_any(
    indexes: Iterable[ContaminationIndex | None], corpus: Corpus, allow_for_excerpts: bool = False
) -> Mask:
    doubtful = np.zeros_like(corpus.selected)
    for index in _distinct_indexes(indexes):
        doubtful |= index.doubtful_passages(corpus, allow_for_excerpts=allow_for_excerpts)
    return doubtful


def _distinct_indexes(indexes: Iterable[ContaminationIndex | None]) -> list[ContaminationIndex]:
    # Tokenizers that were trained together have identical indexes.
    by_content = {
        (i.trained.passages.tobytes(), i.held_out.tobytes(), i.corpora, i.holdout): i
        for i in indexes
        if i
    }
    return list(by_content.values())
