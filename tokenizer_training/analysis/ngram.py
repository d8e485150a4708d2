"""This module scores token ids with n-gram models, each order building on the one before.

The models are interpolated modified Kneser-Ney (Chen and Goodman, 1998), down to a uniform model.
"""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

_TokenIds = Sequence[Sequence[int]]
_Integers = NDArray[np.int64]
_Floats = NDArray[np.float64]
_MIN_DISCOUNT = 0.1


def ngram_bits(train: _TokenIds, test: _TokenIds, vocab_size: int) -> Iterator[_Floats]:
    """Yield the bits of each token of `test` for order 1, then for order 2, and so on without end.

    Each sequence follows as many start symbols as an order needs.
    """
    stream = np.fromiter(
        chain.from_iterable((vocab_size, *ids) for ids in chain(train, test)), np.int64
    )
    positions = np.flatnonzero(stream != vocab_size)
    tokens, fitted = stream[positions], sum(map(len, train))
    # An n-gram's id at one position is the next order's context at the next. 0 is the start.
    context_at = np.zeros(len(stream), np.int64)
    backoff = np.full(len(tokens) - fitted, 1 / vocab_size)
    shorter: tuple[_Integers, _Integers] | None = None
    while True:
        keys, grams = np.unique(
            context_at[positions - 1] * vocab_size + tokens, return_inverse=True
        )
        contexts, counts = keys // vocab_size, np.bincount(grams[:fitted], minlength=len(keys))
        if shorter:
            # Below the top order, an n-gram counts once for each distinct token before it.
            shorter_grams, shorter_contexts = shorter
            suffixes = np.empty(len(keys), np.int64)
            suffixes[grams] = shorter_grams
            continued = np.bincount(suffixes[counts > 0], minlength=len(shorter_contexts))
            backoff = _interpolate(continued, shorter_contexts, shorter_grams[fitted:], backoff)
        yield -np.log2(_interpolate(counts, contexts, grams[fitted:], backoff))
        context_at[positions], shorter = grams + 1, (grams, contexts)


def _interpolate(
    counts: _Integers, contexts: _Integers, scored: _Integers, backoff: _Floats
) -> _Floats:
    """Return the probability of each scored n-gram, given the count and context of every one."""
    discounts = _discounts(counts)[counts.clip(max=3)]
    totals = np.bincount(contexts, counts)[contexts[scored]]
    left_over = np.bincount(contexts, discounts)[contexts[scored]]
    smoothed = counts[scored] - discounts[scored] + left_over * backoff
    return np.where(totals > 0, smoothed / np.maximum(totals, 1), backoff)


def _discounts(counts: _Integers) -> _Floats:
    """Estimate what to take from an n-gram that was seen 0, 1, 2, or 3 and more times."""
    # Adding one keeps the estimates defined on very little text.
    seen = np.bincount(counts.clip(max=5), minlength=6) + 1
    base, times = seen[1] / (seen[1] + 2 * seen[2]), np.arange(1, 4)
    discounts = times - (times + 1) * base * seen[2:5] / seen[1:4]
    return np.append(0, discounts.clip(_MIN_DISCOUNT, times))
