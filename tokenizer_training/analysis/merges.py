"""A BPE's merges, played again one at a time. Its trainer and encoder show only the outcome."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

Pair = tuple[str, str]


@dataclass(frozen=True, kw_only=True)
class Merge:
    rank: int
    """From 1, in the order learned."""
    left: str
    right: str
    count: int
    """Of the pair, once the merges before it have been made."""


@dataclass(frozen=True, kw_only=True)
class MergeStep:
    rank: int
    left: str
    right: str
    tokens: list[str]
    """The whole text after it."""


def counted_merges(
    merges: Sequence[Pair], words: Counter[str], shown: Callable[[str], str]
) -> Iterator[Merge]:
    split = {word: list(word) for word in words}
    for rank, (left, right) in enumerate(merges, 1):
        count, joined = 0, left + right
        for word in [word for word in split if joined in word]:
            count += words[word] * [*pairwise(split[word])].count((left, right))
            split[word] = _merged(split[word], (left, right))
        yield Merge(rank=rank, left=shown(left), right=shown(right), count=count)


def merge_steps(
    merges: Sequence[Pair], words: Sequence[str], shown: Callable[[str], str]
) -> Iterator[MergeStep]:
    """The earliest merge that fits goes first, wherever it is. That is not the longest match."""
    ranks = {pair: rank for rank, pair in reversed([*enumerate(merges, 1)])}
    split = [list(word) for word in words]
    while fitting := [pair for word in split for pair in pairwise(word) if pair in ranks]:
        left, right = pair = min(fitting, key=ranks.__getitem__)
        split = [_merged(word, pair) for word in split]
        tokens = [shown(token) for word in split for token in word]
        yield MergeStep(rank=ranks[pair], left=shown(left), right=shown(right), tokens=tokens)


def _merged(tokens: Sequence[str], pair: Pair) -> list[str]:
    """From the left: a, a, a with the pair a, a gives aa, a."""
    found: list[str] = []
    for token in tokens:
        if found and (found[-1], token) == pair:
            found[-1] += token
        else:
            found.append(token)
    return found
