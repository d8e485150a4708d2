"""How evenly a vocabulary is used, and how much of it another one has too."""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np
import regex
from numpy.typing import NDArray

from pipelines.compare.result import Overlap
from tokenizer_training.loading.base import VocabTokenizer

RARE_COUNT = 5
_POSITION_MARK = regex.compile(r"\A(?:##|▁| )(?=.)", regex.DOTALL)


def entropy_bits(frequencies: NDArray[np.int64], order: float = 1) -> float:
    """Rényi's, which at order 1 is Shannon's. Counts 1, 1, 1, 1 give 2 at any order."""
    shares = frequencies[frequencies > 0] / frequencies.sum()
    if math.isclose(order, 1, abs_tol=1e-6):
        return abs(float(shares @ np.log2(shares)))
    # Relative to the largest, since at a high order every share's power would round to 0.
    top = shares.max()
    return abs(float(order * np.log2(top) + np.log2(((shares / top) ** order).sum())) / (1 - order))


def vocabulary_overlaps(codecs: Sequence[VocabTokenizer]) -> list[Overlap]:
    if len(codecs) < 2:
        return []
    strings = {codec.name: _strings(codec) for codec in codecs}
    found = []
    for (a, own), (b, other) in combinations(strings.items(), 2):
        shared = len(own & other)
        either = max(1, len(own) + len(other) - shared)
        found.append(Overlap(tokenizers=(a, b), shared=shared, jaccard=shared / either))
    return found


def _strings(codec: VocabTokenizer) -> set[str]:
    texts = filter(None, map(codec.token_text, range(codec.vocab_size)))
    return {_POSITION_MARK.sub("", text) for text in texts}
