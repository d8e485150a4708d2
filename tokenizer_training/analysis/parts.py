"""This module cuts text into fixed parts, so that two tokenizers can be compared part by part."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tokenizer_training.corpus.corpus import Chunk
from tokenizer_training.loading.base import Encoded

PART_CHARACTERS = 500


def assign_parts(
    chunks: Sequence[Chunk], encodings: Sequence[Encoded], *, with_eos: bool = False
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the part in which each token starts, and the size of each part in bytes.

    `with_eos` counts an EOS token at the end of each document.
    """
    parts, part_bytes = [np.empty(0, np.int64)], list[int]()
    for (text, _, ends_document, _), encoded in zip(chunks, encodings, strict=True):
        offsets = [start for start, _ in encoded.spans]
        if with_eos and ends_document:
            offsets.append(len(text))
        within_text = np.minimum(np.array(offsets, np.int64), len(text) - 1)
        parts.append(len(part_bytes) + within_text // PART_CHARACTERS)
        for start in range(0, len(text), PART_CHARACTERS):
            part_bytes.append(len(text[start : start + PART_CHARACTERS].encode()))
    return np.concatenate(parts), np.array(part_bytes, np.int64)
