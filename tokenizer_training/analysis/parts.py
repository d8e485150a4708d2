"""Text cut at the same places whatever the tokenizer, so that figures can be paired by part."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tokenizer_training.corpus.corpus import Chunk
from tokenizer_training.loading.base import Encoded

PART_CHARACTERS = 500


def assign_parts(
    chunks: Sequence[Chunk], encoded: Sequence[Encoded], *, with_ends: bool = False
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The part in which each token starts, and the bytes of each part.

    `with_ends` counts one more token at the end of each document.
    """
    parts: list[int] = []
    sizes: list[int] = []
    for (text, _, ends_document, _), one in zip(chunks, encoded, strict=True):
        first, last = len(sizes), len(text) - 1
        places = [start for start, _ in one.spans] + [last] * (with_ends and ends_document)
        parts += [first + min(place, last) // PART_CHARACTERS for place in places]
        sizes += [
            len(text[start : start + PART_CHARACTERS].encode())
            for start in range(0, len(text), PART_CHARACTERS)
        ]
    return np.array(parts, np.int64), np.array(sizes, np.int64)
