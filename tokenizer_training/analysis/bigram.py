"""This module scores a tokenizer with a bigram model, a quick stand-in for a language model."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from tokenizer_training.analysis.parts import assign_parts
from tokenizer_training.corpus.corpus import Chunk
from tokenizer_training.loading.base import Encoded, VocabTokenizer

DISCOUNT = 0.75
MAX_FITTED_BYTES = 2_000_000
_TokenIds = Sequence[Sequence[int]]


def bigram_bits_by_part(
    tokenizer: VocabTokenizer,
    train: Sequence[Chunk],
    test: Sequence[Chunk],
    eos_id: int | None = None,
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Fit a bigram model on `train`, and return the bits and bytes of each part of `test`.

    With `eos_id`, each document ends in that token.
    """

    def token_ids(chunks: Sequence[Chunk], encodings: Sequence[Encoded]) -> _TokenIds:
        return [
            [*encoded.ids, eos_id] if chunk.ends_document and eos_id is not None else encoded.ids
            for chunk, encoded in zip(chunks, encodings, strict=True)
        ]

    train_ids = token_ids(train, tokenizer.encode_chunks(train, with_spans=False))
    encodings = tokenizer.encode_chunks(test)
    bits = bigram_bits(train_ids, token_ids(test, encodings), tokenizer.vocab_size)
    parts, part_bytes = assign_parts(test, encodings, with_eos=eos_id is not None)
    return np.bincount(parts, bits, len(part_bytes)).astype(np.float64), part_bytes


def bigram_bits(train: _TokenIds, test: _TokenIds, vocab_size: int) -> NDArray[np.float64]:
    """Return the bits of each token of `test`, by interpolated Kneser-Ney down to a uniform model.

    The first token of each sequence follows a start symbol, whose id is `vocab_size`.
    """
    contexts, tokens = _bigrams(train, vocab_size)
    pairs, pair_counts = np.unique(contexts * vocab_size + tokens, return_counts=True)
    context_counts = np.bincount(contexts, minlength=vocab_size + 1)
    distinct_followers = np.bincount(pairs // vocab_size, minlength=vocab_size + 1)
    distinct_contexts = np.bincount(pairs % vocab_size, minlength=vocab_size)
    uniform = DISCOUNT * np.count_nonzero(distinct_contexts) / vocab_size
    backoff = (np.maximum(distinct_contexts - DISCOUNT, 0) + uniform) / len(pairs)

    contexts, tokens = _bigrams(test, vocab_size)
    test_pairs = contexts * vocab_size + tokens
    rows = np.searchsorted(pairs, test_pairs).clip(max=len(pairs) - 1)
    discounted = np.where(pairs[rows] == test_pairs, pair_counts[rows] - DISCOUNT, 0.0)
    smoothed = discounted + DISCOUNT * distinct_followers[contexts] * backoff[tokens]
    totals = context_counts[contexts]
    probabilities = np.where(totals > 0, smoothed / np.maximum(totals, 1), backoff[tokens])
    return np.asarray(-np.log2(probabilities))


def _bigrams(sequences: _TokenIds, start_id: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    stream = np.fromiter(chain.from_iterable((start_id, *ids) for ids in sequences), np.int64)
    is_token = stream[1:] != start_id
    return stream[:-1][is_token], stream[1:][is_token]
