"""Divide a corpus into train, validation and test splits, and check that they are fit to use.

A passage's split follows from its own hash, so neither a seed nor another file changes it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from tokenizer_training.corpus.corpus import Corpus, concat_corpora, read_corpora
from tokenizer_training.corpus.limit import CorpusCut
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.corpus.sources import CorpusLike, resolve_sources
from tokenizer_training.errors import UserError
from tokenizer_training.formatting import format_bytes, join_names, pluralize
from tokenizer_training.held_out.mix import MixLike, parse_mix
from tokenizer_training.held_out.near_duplicates import TextHashes, find_near_duplicates
from tokenizer_training.options import Options
from tokenizer_training.progress import Note, Progress, Step

DEFAULT_HOLDOUT = 0.1
# These are tried in turn when the default leaves a split of a small corpus empty.
_WIDER_HOLDOUTS = (0.2, 0.3, 0.4, 0.5)
_MIN_PASSAGES = 10
# A bootstrap cannot tell how much a corpus's score varies from less text than this.
_MIN_MEASURED_BYTES = 2000


@dataclass(frozen=True, kw_only=True)
class HoldoutOptions(Options):
    """How much text to hold out for the validation and test splits."""

    heading = "Held-out text"

    holdout: float | None = None
    """The share to hold out, half for validation and half for test. 0 trains on everything.
    Default: 0.1, or 0 with --validation."""
    validation: str | None = None
    """A corpus to validate on, in place of held-out text."""
    keep_near_duplicates: bool = False
    """Also measure on held-out text that nearly repeats training text. Scores will be too good."""

    def validate(self) -> None:
        if self.holdout is not None and not 0 <= self.holdout < 1:
            raise UserError(f"--holdout must be at least 0 and below 1, not {self.holdout}.")


@dataclass(frozen=True, kw_only=True)
class SplitSizes:
    """A corpus's name, its held-out share and the size of each split."""

    name: str
    holdout: float
    train_bytes: int
    validation_bytes: int
    test_bytes: int
    near_duplicate_bytes: int = 0
    """How much of those two splits is left out of metrics, as it nearly repeats training text."""
    keeps_near_duplicates: bool = False
    cuts: tuple[CorpusCut, ...] = ()
    """How --max-bytes shortened each corpus that it did."""

    def describe_near_duplicates(self) -> str:
        """Say what became of the near-duplicates, or nothing if there are none."""
        sentences = []
        if self.near_duplicate_bytes:
            held_out = format_bytes(self.validation_bytes + self.test_bytes)
            sentences.append(
                f"Of the {held_out} of held-out text, {format_bytes(self.near_duplicate_bytes)} "
                "nearly repeats training text, and is left out of every metric."
            )
        if self.keeps_near_duplicates:
            sentences.append("With --keep-near-duplicates, the scores may be too good.")
        return " ".join(sentences)

    def caveats(self) -> list[str]:
        """Return a sentence on each cut and on near-duplicates, for a report or a card."""
        return [*map(str, self.cuts), *filter(None, [self.describe_near_duplicates()])]


@dataclass(frozen=True)
class Splits:
    """The train, validation and test passages of a corpus.

    The held-out splits that `read_splits` returns are fit to measure on.
    """

    train: Corpus
    validation: Corpus
    test: Corpus
    holdout: float
    has_separate_validation: bool = False
    near_duplicates: Mapping[str, Corpus] = field(default_factory=dict)
    """The passages that were assigned to `validation` and `test`, and then left out of them."""
    keeps_near_duplicates: bool = False

    @property
    def final_split(self) -> str:
        """The name of the split for a final score: `test`, or `validation` if that is all."""
        return "test" if len(self.test) else "validation"

    def held_out(self, name: str) -> Corpus:
        """Return the split called `validation` or `test`."""
        return self.test if name == "test" else self.validation

    def as_assigned(self, name: str) -> Corpus:
        """Return a held-out split with its near-duplicates."""
        split = self.held_out(name)
        left_out = self.near_duplicates.get(name, split)
        return replace(split, selected=split.selected | left_out.selected)

    @property
    def settings(self) -> dict[str, object]:
        """Return what provenance records about the split. Some are there only if given."""
        corpus = self.validation.sources[0].fingerprint if self.has_separate_validation else None
        optional = {"mix": self.train.shares, "keep_near_duplicates": self.keeps_near_duplicates}
        given = {name: value for name, value in optional.items() if value}
        return {"holdout": self.holdout, "validation": corpus, **given}


def read_splits(
    corpora: Sequence[CorpusLike],
    reading: ReadOptions | None,
    options: HoldoutOptions | None,
    progress: Progress,
    mix: MixLike | None = None,
    min_bytes: int = 0,
) -> Splits:
    """Read the corpora, pool them and split them, with `min_bytes` in each held-out split."""
    shares = None if mix is None else _shares_of(corpora, mix)
    corpus = replace(concat_corpora(read_corpora(corpora, reading, progress)), shares=shares)
    options = options or HoldoutOptions()
    splits = _hold_out(corpus, reading, options, min_bytes, progress)
    progress(Step("Looking for near-duplicates"))
    splits = replace(splits, keeps_near_duplicates=options.keep_near_duplicates)
    splits = without_near_duplicates(splits)
    _check_what_is_left(splits, progress)
    if shares:
        _check_each_source(splits, progress)
    return splits


def split_corpus(corpus: Corpus, holdout: float) -> Splits:
    """Hold out the share `holdout` of the passages, half for validation and half for test."""
    # The two take opposite ends of the range, so that a wider holdout only adds to each.
    keys = corpus.index["split_key"] / 2**32
    is_validation, is_test = keys < holdout / 2, keys >= 1 - holdout / 2
    train = corpus.where(~is_validation & ~is_test)
    return Splits(train, corpus.where(is_validation), corpus.where(is_test), holdout)


def without_near_duplicates(splits: Splits, *, only_words: bool = False) -> Splits:
    """Leave the passages that nearly repeat the train split out of the held-out splits."""
    validation, test = splits.as_assigned("validation"), splits.as_assigned("test")
    find = partial(find_near_duplicates, train=splits.train, only_words=only_words)
    if splits.keeps_near_duplicates:
        in_validation, in_test = np.zeros_like(validation.selected), np.zeros_like(test.selected)
    elif splits.has_separate_validation:
        in_validation, in_test = find(validation), find(test)
    else:
        in_validation = in_test = find(replace(test, selected=validation.selected | test.selected))
    if splits.has_separate_validation:  # As in `score`, no option lets training text count.
        in_validation |= TextHashes.of(splits.train).find_in(validation, only_words=only_words)
    left_out = {"validation": validation.where(in_validation), "test": test.where(in_test)}
    validation, test = validation.where(~in_validation), test.where(~in_test)
    return replace(splits, validation=validation, test=test, near_duplicates=left_out)


def without_text_of(corpus: Corpus, train: Corpus) -> Corpus:
    """Return another corpus without what `score` would leave out for a model of `train`."""
    unseen = corpus.where(~TextHashes.of(train).find_in(corpus))
    return unseen.where(~find_near_duplicates(unseen, train))


def split_sizes(splits: Splits) -> SplitSizes:
    """Return the size of each split, for a result."""
    return SplitSizes(
        name=splits.train.name,
        holdout=splits.holdout,
        train_bytes=splits.train.bytes,
        validation_bytes=splits.as_assigned("validation").bytes,
        test_bytes=splits.as_assigned("test").bytes,
        near_duplicate_bytes=sum(split.bytes for split in splits.near_duplicates.values()),
        keeps_near_duplicates=splits.keeps_near_duplicates,
        cuts=splits.train.cuts + (splits.validation.cuts if splits.has_separate_validation else ()),
    )


def _shares_of(corpora: Sequence[CorpusLike], mix: MixLike) -> tuple[float, ...]:
    shares, names = parse_mix(mix), [source.name for source in resolve_sources(corpora)]
    if len(shares) != len(names):
        given = "is only one corpus" if len(names) == 1 else f"are {len(names):,} corpora"
        raise UserError(
            f"--mix has {len(shares):,} shares, but there {given}: {join_names(names, 6)}. Give "
            "one share for each CORPUS, in order. A folder or a quoted glob is one corpus."
        )
    return shares


def _hold_out(
    corpus: Corpus,
    reading: ReadOptions | None,
    options: HoldoutOptions,
    min_bytes: int,
    progress: Progress,
) -> Splits:
    if options.validation is not None:
        splits = split_corpus(corpus, options.holdout or 0.0)
        train = corpus.where(~splits.test.selected)
        separate = concat_corpora(read_corpora([options.validation], reading, progress))
        validation, name = separate.excluding(train), separate.name
        if not len(train):
            raise UserError("--holdout leaves no text to train on. Lower it.")
        if len(validation) and (overlap := len(separate) - len(validation)):
            progress(Note(f"{name}: left out {pluralize(overlap, 'passage')} of training text."))
        return Splits(train, validation, splits.test, splits.holdout, has_separate_validation=True)
    if options.holdout == 0:
        return split_corpus(corpus, 0.0)
    distinct = len(np.unique(corpus.passage_hashes))
    is_enough = options.holdout is not None or distinct >= _MIN_PASSAGES
    for holdout in [options.holdout] if options.holdout else [DEFAULT_HOLDOUT, *_WIDER_HOLDOUTS]:
        splits = split_corpus(corpus, holdout)
        if (
            is_enough
            and len(splits.train)
            and min(splits.validation.bytes, splits.test.bytes) > min_bytes
        ):
            if options.holdout is None and holdout != DEFAULT_HOLDOUT:
                change = f"{holdout:.0%} of it is held out, not {DEFAULT_HOLDOUT:.0%}"
                progress(Note(f"The corpus is small, so {change}."))
            return splits
    # With this many passages, fewer than one corpus in 200 has an empty split.
    needed = max(2 * distinct, round(12 / min(holdout, 2 * (1 - holdout))))
    if min_bytes:
        size = max(
            2 * corpus.bytes,
            4 * min_bytes / holdout,
            needed * min(500, corpus.bytes / max(distinct, 1)),
        )
        raise UserError(
            f"{corpus.name} is too small to judge by: it has {format_bytes(corpus.bytes)}, and "
            f"needs about {format_bytes(size)}. Add text, or give --validation CORPUS."
        )
    raise UserError(
        f"{corpus.name} is too small to split into training, validation and test text: it has "
        f"{pluralize(distinct, 'distinct passage')} in {format_bytes(corpus.bytes)}. It needs "
        f"about {needed:,} distinct records, or {format_bytes(needed * 500)} of running text. Add "
        "text, give --validation CORPUS, or train tokenizers on all of it with --holdout 0."
    )


def _check_what_is_left(splits: Splits, progress: Progress) -> None:
    if splits.has_separate_validation and not len(splits.validation):
        raise UserError(
            f"All of --validation {splits.validation.name} is training text, or nearly repeats it. "
            "Give other text."
        )
    if sentence := split_sizes(splits).describe_near_duplicates():
        progress(Note(sentence))
    for name, left_out in splits.near_duplicates.items():
        if len(left_out) and 0 < (size := splits.held_out(name).bytes) < _MIN_MEASURED_BYTES:
            amount = f"Only {format_bytes(size)} of {name} text is left"
            progress(Note(f"{amount}, so {name} scores are less certain than they look."))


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
