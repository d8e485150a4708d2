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
    parts, part_bytes = list[int](), list[int]()
    for (text, _, ends_document, _), encoded in zip(chunks, encodings, strict=True):
        first_part, last_offset = len(part_bytes), len(text) - 1
        offsets = [start for start, _ in encoded.spans]
        if with_eos and ends_document:
            offsets.append(last_offset)
        parts += [first_part + min(offset, last_offset) // PART_CHARACTERS for offset in offsets]
        for start in range(0, len(text), PART_CHARACTERS):
            part_bytes.append(len(text[start : start + PART_CHARACTERS].encode()))
    return np.array(parts, np.int64), np.array(part_bytes, np.int64)
