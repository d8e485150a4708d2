"""How predictable a tokenizer's tokens are to a bigram model: a quick stand-in for a real one."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

DISCOUNT = 0.75


def bigram_bits(
    fitted_on: Sequence[Sequence[int]], scored: Sequence[Sequence[int]], vocab_size: int
) -> float:
    """The bits of `scored` under interpolated Kneser-Ney smoothing, which ends in a uniform model.

    The first token of each sequence follows a start symbol, numbered `vocab_size`.
    """
    before, after = _pairs(fitted_on, vocab_size)
    pairs, counts = np.unique(before * vocab_size + after, return_counts=True)
    context_counts = np.bincount(before, minlength=vocab_size + 1)
    followers = np.bincount(pairs // vocab_size, minlength=vocab_size + 1)
    contexts = np.bincount(pairs % vocab_size, minlength=vocab_size)
    spare = DISCOUNT * np.count_nonzero(contexts) / vocab_size
    fallback = (np.maximum(contexts - DISCOUNT, 0) + spare) / len(pairs)

    before, after = _pairs(scored, vocab_size)
    wanted = before * vocab_size + after
    places = np.searchsorted(pairs, wanted).clip(max=len(pairs) - 1)
    seen = np.where(pairs[places] == wanted, counts[places] - DISCOUNT, 0.0)
    total = context_counts[before]
    smoothed = (seen + DISCOUNT * followers[before] * fallback[after]) / np.maximum(total, 1)
    return float(-np.log2(np.where(total > 0, smoothed, fallback[after])).sum())


def _pairs(
    sequences: Sequence[Sequence[int]], start: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    stream = np.fromiter(chain.from_iterable((start, *ids) for ids in sequences), np.int64)
    is_token = stream[1:] != start
    return stream[:-1][is_token], stream[1:][is_token]
