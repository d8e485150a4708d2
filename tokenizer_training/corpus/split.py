"""This module divides a corpus into train, validation and test splits.

A passage's split follows from its own hash, so neither a seed nor another file changes it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tokenizer_training.corpus.corpus import Corpus, concat_corpora, read_corpora
from tokenizer_training.corpus.mix import MixLike, parse_mix
from tokenizer_training.corpus.options import HoldoutOptions, ReadOptions
from tokenizer_training.corpus.sources import CorpusLike, resolve_sources
from tokenizer_training.errors import UserError
from tokenizer_training.formatting import format_bytes, join_names, pluralize
from tokenizer_training.progress import Note, Progress

DEFAULT_HOLDOUT = 0.1
# These are tried in turn when the default leaves a split of a small corpus empty.
_WIDER_HOLDOUTS = (0.2, 0.3, 0.4, 0.5)
_MIN_PASSAGES = 10
# A bootstrap cannot tell how much a corpus's score varies from less text than this.
_MIN_MEASURED_BYTES = 2000


@dataclass(frozen=True, kw_only=True)
class SplitSizes:
    """`SplitSizes` gives a corpus's name, its held-out share and the size of each split."""

    name: str
    holdout: float
    train_bytes: int
    validation_bytes: int
    test_bytes: int


@dataclass(frozen=True)
class Splits:
    """`Splits` holds the train, validation and test passages of a corpus."""

    train: Corpus
    validation: Corpus
    test: Corpus
    holdout: float
    has_separate_validation: bool = False

    @property
    def settings(self) -> dict[str, object]:
        """Return what provenance records about the split. `mix` is there only if it was given."""
        corpus = self.validation.sources[0].fingerprint if self.has_separate_validation else None
        mix = {"mix": self.train.shares} if self.train.shares else {}
        return {"holdout": self.holdout, "validation": corpus, **mix}


def split_corpus(corpus: Corpus, holdout: float) -> Splits:
    """Hold out the share `holdout` of the passages, half for validation and half for test."""
    # The two take opposite ends of the range, so that a wider holdout only adds to each.
    keys = corpus.index["split_key"] / 2**32
    is_validation, is_test = keys < holdout / 2, keys >= 1 - holdout / 2
    train = corpus.where(~is_validation & ~is_test)
    return Splits(train, corpus.where(is_validation), corpus.where(is_test), holdout)


def read_splits(
    corpora: Sequence[CorpusLike],
    reading: ReadOptions | None,
    options: HoldoutOptions | None,
    progress: Progress,
    mix: MixLike | None = None,
) -> Splits:
    """Read the corpora, pool them and split them, as every command that trains does."""
    shares = None if mix is None else _shares_of(corpora, mix)
    corpus = replace(concat_corpora(read_corpora(corpora, reading, progress)), shares=shares)
    splits = _hold_out(corpus, reading, options or HoldoutOptions(), progress)
    if shares:
        _check_each_source(splits, progress)
    return splits


def _shares_of(corpora: Sequence[CorpusLike], mix: MixLike) -> tuple[float, ...]:
    shares, names = parse_mix(mix), [source.name for source in resolve_sources(corpora)]
    if len(shares) != len(names):
        given = "is only one corpus" if len(names) == 1 else f"are {len(names):,} corpora"
        raise UserError(
            f"--mix has {len(shares):,} shares, but there {given}: {join_names(names, 6)}. Give "
            "one share for each CORPUS, in order. A folder or a quoted glob is one corpus."
        )
    return shares


def _check_each_source(splits: Splits, progress: Progress) -> None:
    for source in splits.train.by_source():
        if not len(source):
            raise UserError(
                f"{source.name} has no training text to fill its share of --mix, because all of it "
                "is held out. Add text to it, or lower --holdout."
            )
    for name, split in {"validation": splits.validation, "test": splits.test}.items():
        sources = split.by_source() if split.shares and len(split) else []
        if missing := join_names(source.name for source in sources if not len(source)):
            effect = f"so {name} scores cover only the other corpora"
            progress(Note(f"No {name} text comes from {missing}, {effect}."))
        if scarce := join_names(s.name for s in sources if 0 < s.bytes < _MIN_MEASURED_BYTES):
            amount = f"Under {format_bytes(_MIN_MEASURED_BYTES)} of {name} text comes from {scarce}"
            progress(Note(f"{amount}, so {name} scores are less certain than they look."))


def _hold_out(
    corpus: Corpus, reading: ReadOptions | None, options: HoldoutOptions, progress: Progress
) -> Splits:
    if options.validation is not None:
        splits = split_corpus(corpus, options.holdout or 0.0)
        train = corpus.where(~splits.test.selected)
        separate = concat_corpora(read_corpora([options.validation], reading, progress))
        validation, name = separate.excluding(train), separate.name
        if not len(validation) or not len(train):
            raise UserError(f"All of --validation {name} is training text. Give other text.")
        if overlap := len(separate) - len(validation):
            progress(Note(f"{name}: left out {pluralize(overlap, 'passage')} of training text."))
        return Splits(train, validation, splits.test, splits.holdout, has_separate_validation=True)
    if options.holdout == 0:
        return split_corpus(corpus, 0.0)
    distinct = len(np.unique(corpus.passage_hashes))
    is_enough = options.holdout is not None or distinct >= _MIN_PASSAGES
    for holdout in [options.holdout] if options.holdout else [DEFAULT_HOLDOUT, *_WIDER_HOLDOUTS]:
        splits = split_corpus(corpus, holdout)
        if is_enough and len(splits.train) and len(splits.validation) and len(splits.test):
            if options.holdout is None and holdout != DEFAULT_HOLDOUT:
                change = f"{holdout:.0%} of it is held out, not {DEFAULT_HOLDOUT:.0%}"
                progress(Note(f"The corpus is small, so {change}."))
            return splits
    # With this many passages, fewer than one corpus in 200 has an empty split.
    needed = max(2 * distinct, round(12 / min(holdout, 2 * (1 - holdout))))
    raise UserError(
        f"{corpus.name} is too small to split into training, validation and test text: it has "
        f"{pluralize(distinct, 'distinct passage')} in {format_bytes(corpus.bytes)}. It needs "
        f"about {needed:,} distinct records, or {format_bytes(needed * 500)} of running text. Add "
        "text, give --validation CORPUS, or train tokenizers on all of it with --holdout 0."
    )


def split_sizes(splits: Splits) -> SplitSizes:
    """Return the size of each split, for a result."""
    return SplitSizes(
        name=splits.train.name,
        holdout=splits.holdout,
        train_bytes=splits.train.bytes,
        validation_bytes=splits.validation.bytes,
        test_bytes=splits.test.bytes,
    )
