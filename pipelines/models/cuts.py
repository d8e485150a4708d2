"""Cut text between words, as the end of a prompt does to a token that spans them."""

from collections.abc import Iterable
from itertools import pairwise
from zlib import crc32

import numpy as np

from tokenizer_training.corpus.corpus import Chunk
from tokenizer_training.editing.patterns import spaces_between_words

CUT_SHARE = 0.06
"""The share of spaces at which training cuts, so that a model also learns phrases word by word."""


def cut_at(chunk: Chunk, positions: Iterable[int]) -> list[Chunk]:
    """Return the pieces of a chunk, which a tokenizer then encodes apart."""
    return [
        Chunk(chunk.text[start:end], chunk.starts_document and not start, False, False)
        for start, end in pairwise([0, *positions, len(chunk.text)])
    ]


def cut_at_random(chunk: Chunk, share: float) -> list[Chunk]:
    """Cut a chunk at that share of its spaces, which depend only on its text."""
    spaces = np.array(spaces_between_words(chunk.text), np.int64)
    draws = np.random.default_rng(crc32(chunk.text.encode())).random(len(spaces))
    return cut_at(chunk, spaces[draws < share])
