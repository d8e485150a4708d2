"""Score token ids with n-gram models: a bigram model, or every order in turn.

All are interpolated Kneser-Ney, down to a uniform model. The bigram model has one fixed discount,
and the others have the modified discounts of Chen and Goodman (1998).
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from tokenizer_training.analysis.parts import assign_parts
from tokenizer_training.corpus.corpus import Chunk
from tokenizer_training.loading.base import Ids, VocabTokenizer

DISCOUNT = 0.75
MAX_FITTED_BYTES = 2_000_000
_MIN_DISCOUNT = 0.1
_TokenIds = Sequence[Ids]
_Integers = NDArray[np.int64]
_Floats = NDArray[np.float64]


def bigram_bits_by_part(
    tokenizer: VocabTokenizer,
    train: Sequence[Chunk],
    test: Sequence[Chunk],
    eos_id: int | None = None,
) -> tuple[_Floats, _Integers]:
    """Fit a bigram model on `train`, and return the bits and bytes of each part of `test`.

    With `eos_id`, each document ends in that token.
    """
    encodings = tokenizer.encode_chunks(test)
    train_ids = append_eos(train, tokenizer.chunk_ids(train), eos_id)
    test_ids = append_eos(test, [encoded.ids for encoded in encodings], eos_id)
    bits = bigram_bits(train_ids, test_ids, tokenizer.vocab_size)
    parts, part_bytes = assign_parts(test, encodings, with_eos=eos_id is not None)
    return np.bincount(parts, bits, len(part_bytes)).astype(np.float64), part_bytes


def append_eos(chunks: Sequence[Chunk], rows: _TokenIds, eos_id: int | None) -> _TokenIds:
    """Return each chunk's ids, with `eos_id` after those that end a document."""
    end = np.array([] if eos_id is None else [eos_id], np.int64)
    return [
        np.concatenate([ids, end]) if chunk.ends_document else ids
        for chunk, ids in zip(chunks, rows, strict=True)
    ]


def bigram_bits(train: _TokenIds, test: _TokenIds, vocab_size: int) -> _Floats:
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


def _bigrams(sequences: _TokenIds, start_id: int) -> tuple[_Integers, _Integers]:
    stream = _concatenate(sequences, start_id)
    is_token = stream[1:] != start_id
    return stream[:-1][is_token], stream[1:][is_token]


def ngram_bits(train: _TokenIds, test: _TokenIds, vocab_size: int) -> Iterator[_Floats]:
    """Yield the bits of each token of `test` for order 1, then for order 2, and so on without end.

    Each sequence follows as many start symbols as an order needs.
    """
    stream = _concatenate([*train, *test], vocab_size)
    positions = np.flatnonzero(stream != vocab_size)
    tokens, fitted = stream[positions], sum(map(len, train))
    # An n-gram's id at one position is the next order's context at the next. 0 is the start.
    context_at = np.zeros(len(stream), np.int64)
    backoff = np.full(len(tokens) - fitted, 1 / vocab_size)
    shorter: tuple[_Integers, _Integers] | None = None
    while True:
        key_at = context_at[positions - 1] * vocab_size + tokens
        keys, grams = _unique_with_inverse(key_at)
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


def _concatenate(sequences: _TokenIds, start_id: int) -> _Integers:
    start = np.array([start_id])
    return np.concatenate([part for ids in sequences for part in (start, ids)], dtype=np.int64)


def _unique_with_inverse(values: _Integers) -> tuple[_Integers, _Integers]:
    """Do what `np.unique` does. With each position in its value's low bits, sorting is faster."""
    shift = len(values).bit_length()
    if int(values.max()).bit_length() + shift > 63:
        return np.unique(values, return_inverse=True)
    (packed := values << shift | np.arange(len(values))).sort()
    ordered, inverse = packed >> shift, np.empty_like(values)
    is_new = np.append(True, ordered[1:] != ordered[:-1])
    inverse[packed & (1 << shift) - 1] = np.cumsum(is_new) - 1
    return ordered[is_new], inverse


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
