"""Give each corpus its share of the training bytes, as `--mix` sets it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.errors import UserError

MixLike: TypeAlias = str | Sequence[float | str]
"""The share of each corpus, as in `[60, 30, 10]`, `[0.6, 0.3, 0.1]` or `"60%,30%,10%"`."""
_EXAMPLE = "as in --mix 60,30,10"
_MIN_SHARE = 1e-6


@dataclass(frozen=True, kw_only=True)
class MixedCorpus:
    """One corpus of a mix: how much of it was trained on, and how the result does on it."""

    name: str
    share: float
    """The requested share of the training bytes."""
    train_bytes: int
    """The size of its train split."""
    trained_bytes: int
    """The bytes of it that were trained on. Repeated text counts each time."""
    epochs: float
    """Below 1 if the corpus was sampled, and above 1 if it was repeated."""
    held_out_bytes: int = 0
    """The size of the text that it was measured on."""
    bytes_per_token: float | None = None
    bits_per_byte: float | None = None


def parse_mix(mix: MixLike) -> tuple[float, ...]:
    """Return shares that add up to 1: `parse_mix("6,3,1")` is `(0.6, 0.3, 0.1)`."""
    lists = mix if isinstance(mix, Iterable) and not isinstance(mix, str) else [mix]
    items = [item.strip() for value in lists for item in str(value).split(",")]
    weights = [_parse_weight(item) for item in items]
    if len({item.endswith("%") for item in items}) > 1:
        raise UserError("--mix has % on only some of its shares. Put it on all of them, or none.")
    if len(weights) < 2:
        raise UserError(
            f"--mix needs two or more corpora, and their shares separated by commas, {_EXAMPLE}."
        )
    if min(weights) / max(weights) < _MIN_SHARE:
        raise UserError(
            "--mix has a share of under a millionth of another. Raise it, or leave that corpus out."
        )
    # Equal proportions must give equal shares, and so must shares that are read back from a plan.
    if not math.isclose(sum(weights), 1):
        relative = [weight / max(weights) for weight in weights]
        weights = [weight / sum(relative) for weight in relative]
    return tuple(float(f"{weight:.12g}") for weight in weights)


def _parse_weight(item: str) -> float:
    try:
        weight = float(item.removesuffix("%"))
    except ValueError:
        weight = math.nan
    if not math.isfinite(weight):
        raise UserError(f"--mix takes a number for each corpus, {_EXAMPLE}, not {item!r}.")
    if weight <= 0:
        raise UserError(
            f"Each share of --mix must be above 0, not {item}. To train without a corpus, leave "
            "out both the corpus and its share."
        )
    return weight


def sample_with_repeats(train: Corpus, max_bytes: int, seed: int) -> Corpus:
    """Return a sample of up to `max_bytes`. In a mix, a corpus is repeated to fill its share."""
    if not train.shares:
        return train.sample(max_bytes, seed)
    total = min(max_bytes, train.bytes)
    pairs = zip(train.by_source(), train.shares, strict=True)
    by_source = [_count_copies(source, round(share * total), seed) for source, share in pairs]
    copies = np.concatenate(by_source)
    return replace(train.where(copies > 0), copies=copies)


def _count_copies(source: Corpus, size: int, seed: int) -> NDArray[np.int64]:
    """Take all of the source as often as it fits, and then the random passages that fit best."""
    repeats, rest = divmod(size, source.bytes)
    order = np.random.default_rng(seed).permutation(np.flatnonzero(source.selected))
    sizes = source.index["size"][order]
    count = np.searchsorted(np.cumsum(sizes) - sizes / 2, rest)
    copies = repeats * source.selected.astype(np.int64)
    copies[order[: count if repeats else max(1, int(count))]] += 1
    return copies


def sample_held_out(text: Corpus, max_bytes: int, seed: int) -> Corpus:
    """Sample text to score on. Each corpus of a mix is also scored alone, so all get as much."""
    if not text.shares:
        return text.sample(max_bytes, seed)
    return text.sample_each([max_bytes // len(text.shares)] * len(text.shares), seed)


def list_mix(train: Corpus, trained_bytes: Iterable[float]) -> list[MixedCorpus] | None:
    """Return a row for each corpus, given the bytes trained on of each. It is None if unmixed."""
    if not train.shares:
        return None
    return [
        MixedCorpus(
            name=source.name,
            share=share,
            train_bytes=source.bytes,
            trained_bytes=round(size),
            epochs=size / source.bytes,
        )
        for source, share, size in zip(train.by_source(), train.shares, trained_bytes, strict=True)
    ]


def expected_mix(train: Corpus, epochs: float) -> list[MixedCorpus] | None:
    """Return the rows of a mix that is trained on for `epochs` times the train split's size."""
    return list_mix(train, [share * epochs * train.bytes for share in train.shares or ()])


def with_scores(
    mix: Sequence[MixedCorpus] | None,
    held_out: Corpus,
    bytes_per_token: Sequence[float | None] = (),
    bits_per_byte: Sequence[float | None] = (),
) -> list[MixedCorpus] | None:
    """Add what was measured on each corpus's part of `held_out`, unless that is other text."""
    if not mix or not held_out.shares:
        return list(mix) if mix else None
    return [
        replace(
            corpus,
            held_out_bytes=source.bytes,
            bytes_per_token=bytes_per_token[index] if bytes_per_token else None,
            bits_per_byte=bits_per_byte[index] if bits_per_byte else None,
        )
        for index, (corpus, source) in enumerate(zip(mix, held_out.by_source(), strict=True))
    ]


def mean_epochs(mix: Sequence[MixedCorpus]) -> float:
    """Return how often a byte of the training text was seen, on average."""
    return sum(corpus.share * corpus.epochs for corpus in mix)
