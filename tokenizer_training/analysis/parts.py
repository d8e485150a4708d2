"""Cut text into fixed parts to compare tokenizers on, and sum their scores by source."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokenizer_training.corpus.corpus import Chunk, Corpus
from tokenizer_training.loading.base import AbstractTokenizer, Encoded

PART_CHARACTERS = 500


def assign_parts(
    chunks: Sequence[Chunk], encodings: Sequence[Encoded], *, with_eos: bool = False
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the part in which each token starts, and the size of each part in bytes.

    `with_eos` counts an EOS token at the end of each document.
    """
    parts, part_bytes = [np.empty(0, np.int64)], list[int]()
    for (text, _, ends_document, *_), encoded in zip(chunks, encodings, strict=True):
        offsets = [start for start, _ in encoded.spans]
        if with_eos and ends_document:
            offsets.append(len(text))
        within_text = np.minimum(np.array(offsets, np.int64), len(text) - 1)
        parts.append(len(part_bytes) + within_text // PART_CHARACTERS)
        for start in range(0, len(text), PART_CHARACTERS):
            part_bytes.append(len(text[start : start + PART_CHARACTERS].encode()))
    return np.concatenate(parts), np.array(part_bytes, np.int64)


def parts_by_source(text: Corpus, part_bytes: NDArray[Any]) -> Iterator[slice]:
    """Yield which of the consecutive parts of a text lie in each of its sources."""
    source_ends = [*accumulate((source.bytes for source in text.by_source()), initial=0)]
    bounds = np.searchsorted(np.cumsum(part_bytes), source_ends, side="right").tolist()
    return (slice(start, end) for start, end in pairwise(bounds))


def rates_by_source(
    text: Corpus, values: NDArray[Any], part_bytes: NDArray[Any]
) -> list[float | None]:
    """Return each source's value per byte, from a value for each part. An empty one gets None."""
    return [
        float(values[parts].sum() / size) if (size := part_bytes[parts].sum()) else None
        for parts in parts_by_source(text, part_bytes)
    ]


def bytes_per_token_by_source(text: Corpus, tokenizer: AbstractTokenizer) -> list[float | None]:
    """Return the tokenizer's bytes per token on each source, or None where it has no token."""
    results = []
    for source in text.by_source():
        tokens = sum(map(len, tokenizer.chunk_ids(list(source.chunks()))))
        results.append(source.bytes / tokens if tokens else None)
    return results


def weight_by_share(
    text: Corpus, values: NDArray[Any], part_bytes: NDArray[Any]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Rescale each part's value and size, so that the ratio of their sums follows the text's mix.

    That ratio is the mean of each corpus's value per byte, weighted by its share. Text that is not
    a mix is left as it is. `values` may have a row for each seed.
    """
    if not text.shares:
        return values, part_bytes
    weights, expected = np.zeros(len(part_bytes)), np.zeros(values.shape)
    for share, parts in zip(text.shares, parts_by_source(text, part_bytes), strict=True):
        if size := part_bytes[parts].sum():
            weights[parts] = share / size
            expected[..., parts] = values[..., parts].sum(-1, keepdims=True) / size
    weights *= part_bytes.sum() / (weights @ part_bytes)
    sizes = weights * part_bytes
    mean = (weights * values).sum(-1, keepdims=True) / sizes.sum()
    # The shares are fixed, so the gaps between corpora must not widen a bootstrap's interval.
    # Each part therefore keeps only its deviation from its own corpus.
    return weights * values + (mean - expected) * sizes, sizes
