"""Which passages are trained on and which are held out. Neither a seed nor another file matters."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tokenizer_training.corpus.corpus import Corpus, concat_corpora, read_corpora
from tokenizer_training.corpus.options import HoldoutOptions, ReadOptions
from tokenizer_training.corpus.sources import CorpusLike
from tokenizer_training.errors import UserError
from tokenizer_training.formatting import format_bytes, pluralize
from tokenizer_training.progress import Note, Progress

DEFAULT_HOLDOUT = 0.1
# Tried in turn when the default leaves a side of a small corpus empty.
_WIDER_HOLDOUTS = (0.2, 0.3, 0.4, 0.5)
_MIN_PASSAGES = 10


@dataclass(frozen=True, kw_only=True)
class SplitSizes:
    name: str
    holdout: float
    train_bytes: int
    validation_bytes: int
    test_bytes: int


@dataclass(frozen=True)
class Splits:
    train: Corpus
    validation: Corpus
    test: Corpus
    holdout: float
    has_own_validation: bool = False

    @property
    def settings(self) -> dict[str, object]:
        """What provenance records of it."""
        own = self.validation.sources[0].fingerprint if self.has_own_validation else None
        return {"holdout": self.holdout, "validation": own}


def split_corpus(corpus: Corpus, holdout: float) -> Splits:
    """Validation takes the lowest lots and test the highest, so a wider holdout keeps both."""
    lots = corpus.index["split_key"] / 2**32
    validation, test = lots < holdout / 2, lots >= 1 - holdout / 2
    return Splits(
        corpus.where(~validation & ~test), corpus.where(validation), corpus.where(test), holdout
    )


def read_splits(
    corpora: Sequence[CorpusLike],
    reading: ReadOptions | None,
    options: HoldoutOptions | None,
    progress: Progress,
) -> Splits:
    """The corpora pooled and split, as every command that trains takes them."""
    options = options or HoldoutOptions()
    corpus = concat_corpora(read_corpora(corpora, reading, progress))
    if options.validation is not None:
        split = split_corpus(corpus, options.holdout or 0.0)
        train = corpus.where(~split.test.selected)
        given = concat_corpora(read_corpora([options.validation], reading, progress))
        validation = given.excluding(train)
        if not len(validation) or not len(train):
            raise UserError(f"All of --validation {given.name} is training text. Give other text.")
        if repeated := len(given) - len(validation):
            progress(
                Note(
                    f"Left out of {given.name}, as training text: {pluralize(repeated, 'passage')}."
                )
            )
        return Splits(train, validation, split.test, split.holdout, has_own_validation=True)
    if options.holdout == 0:
        return split_corpus(corpus, 0.0)
    distinct = len(np.unique(corpus.hashes))
    for holdout in [options.holdout] if options.holdout else [DEFAULT_HOLDOUT, *_WIDER_HOLDOUTS]:
        split = split_corpus(corpus, holdout)
        is_enough = options.holdout is not None or distinct >= _MIN_PASSAGES
        if is_enough and len(split.train) and len(split.validation) and len(split.test):
            if options.holdout is None and holdout != DEFAULT_HOLDOUT:
                progress(
                    Note(
                        f"The corpus is small, so {holdout:.0%} of it is held out, not "
                        f"{DEFAULT_HOLDOUT:.0%}."
                    )
                )
            return split
    # With this many passages, fewer than one corpus in 200 has an empty side.
    needed = max(2 * distinct, round(12 / min(holdout, 2 * (1 - holdout))))
    raise UserError(
        f"{corpus.name} is too small to split into training, validation and test text: it has "
        f"{pluralize(distinct, 'distinct passage')} in {format_bytes(corpus.bytes)}. It needs about "
        f"{needed:,} distinct records, or {format_bytes(needed * 500)} of running text. Add "
        "text, give --validation CORPUS, or train tokenizers on all of it with --holdout 0."
    )


def split_sizes(split: Splits) -> SplitSizes:
    return SplitSizes(
        name=split.train.name,
        holdout=split.holdout,
        train_bytes=split.train.bytes,
        validation_bytes=split.validation.bytes,
        test_bytes=split.test.bytes,
    )
