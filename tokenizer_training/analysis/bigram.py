"""How predictable a tokenizer's tokens are to a bigram model: a quick stand-in for a real one."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from tokenizer_training.analysis.parts import assign_parts
from tokenizer_training.corpus.corpus import Chunk
from tokenizer_training.loading.base import Encoded, VocabTokenizer

DISCOUNT = 0.75
MAX_FITTED_BYTES = 2_000_000


def bigram_by_part(
    codec: VocabTokenizer,
    fitted_on: Sequence[Chunk],
    scored: Sequence[Chunk],
    eos_id: int | None = None,
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """The bits and bytes of each part of `scored`. With `eos_id`, documents end in that token."""

    def ids(chunks: Sequence[Chunk], encoded: Sequence[Encoded]) -> list[list[int]]:
        end = [] if eos_id is None else [eos_id]
        return [e.ids + end * s.ends_document for s, e in zip(chunks, encoded, strict=True)]

    fitted_ids = ids(fitted_on, codec.encode_chunks(fitted_on, with_spans=False))
    encoded = codec.encode_chunks(scored)
    bits = bigram_bits(fitted_ids, ids(scored, encoded), codec.vocab_size)
    parts, sizes = assign_parts(scored, encoded, with_ends=eos_id is not None)
    return np.bincount(parts, bits, len(sizes)).astype(np.float64), sizes


def bigram_bits(
    fitted_on: Sequence[Sequence[int]], scored: Sequence[Sequence[int]], vocab_size: int
) -> NDArray[np.float64]:
    """Of each token of `scored`, by interpolated Kneser-Ney smoothing down to a uniform model.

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
    bits: NDArray[np.float64] = -np.log2(np.where(total > 0, smoothed, fallback[after]))
    return bits


def _pairs(
    sequences: Sequence[Sequence[int]], start: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    stream = np.fromiter(chain.from_iterable((start, *ids) for ids in sequences), np.int64)
    is_token = stream[1:] != start
    return stream[:-1][is_token], stream[1:][is_token]
