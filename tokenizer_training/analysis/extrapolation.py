"""Carry a corpus's n-gram scores over to larger vocabularies, and to a model that reads more text.

The scores are measured on a few megabytes, where a large vocabulary is mostly rare tokens. So they
count only at the sizes that the text supports, and the curves are continued from there.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tokenizer_training.analysis.prediction import NgramScores

MAX_VOCAB_SIZE = 262_144
SOURCE = "Tao et al. 2024"
_MIN_EXAMPLES_PER_TOKEN = 25
# In Tao et al. (2024), each doubling of the vocabulary gains this share of what the last one did.
_GAIN_DECAY = 0.75
# The prediction was fitted on this much text. The exponent comes from Tao et al.'s models.
_REFERENCE_BYTES, _TEXT_EXPONENT = 10_000_000, 0.2


class SizePoint(NamedTuple):
    """A vocabulary size, with its compression and the bits per byte of two n-gram models."""

    vocab_size: int
    bytes_per_token: float
    unigram: float
    best_order: float

    @classmethod
    def of(cls, scores: NgramScores) -> "SizePoint":
        """Sum up the scores of a text's parts."""
        bits = np.sum([scores.unigram_bits, scores.best_order_bits], 1) / sum(scores.part_bytes)
        return cls(scores.vocab_size, scores.bytes_per_token, *bits.tolist())

    def is_supported(self, fitted_bytes: int) -> bool:
        """Return whether n-grams that are fitted on so much text see each token often enough."""
        return fitted_bytes / self.bytes_per_token / self.vocab_size >= _MIN_EXAMPLES_PER_TOKEN


def extend_curve(points: Iterable[SizePoint]) -> list[SizePoint]:
    """Continue a curve from its last doubling of the size, if it has one, to the largest size."""
    by_size = {point.vocab_size: point for point in sorted(points)}
    if not (size := max((size for size in by_size if size / 2 in by_size), default=0)):
        return [*by_size.values()]
    curve, last = [point for point in by_size.values() if point.vocab_size <= size], by_size[size]
    _, compression, unigram, best_order = np.divide(last, by_size[size // 2]).tolist()
    while 2 * last.vocab_size <= MAX_VOCAB_SIZE:
        # The gains shrink with each doubling, but what longer tokens hide from a model does not.
        compression, unigram = compression**_GAIN_DECAY, unigram**_GAIN_DECAY
        factors = compression, unigram, max(1, best_order)
        last = SizePoint(2 * last.vocab_size, *np.multiply(last[1:], factors).tolist())
        curve.append(last)
    return curve


def interpolate(curve: Sequence[SizePoint], vocab_size: int) -> SizePoint:
    """Return the point of a curve at any size."""
    sizes, *columns = np.transpose(curve)
    values = (np.interp(math.log(vocab_size), np.log(sizes), column) for column in columns)
    return SizePoint(vocab_size, *map(float, values))


def scale_to_text(points: Sequence[SizePoint], text_bytes: int) -> list[NgramScores]:
    """Return the scores of each point that stand for a model that reads `text_bytes`.

    Its loss falls below the n-grams', and it overcomes some of what keeps a size above their best.
    Both happen only as far as the text can be learned, so they hardly do for DNA.
    """
    floor = min(point.best_order for point in points)
    learnable = max(0, 1 - floor / max(point.unigram for point in points))
    scale = max(1, text_bytes / _REFERENCE_BYTES) ** (_TEXT_EXPONENT * learnable)
    return [
        NgramScores(
            unigram_bits=[max(point.unigram, point.best_order)],
            best_order_bits=[(floor + (point.best_order - floor) / scale) / scale],
            part_bytes=[1],
            bytes_per_token=point.bytes_per_token,
            vocab_size=point.vocab_size,
        )
        for point in points
    ]


def published_vocab_size(parameters: int, width: int) -> int:
    """Return the size that the law of Tao et al. (approach 2) gives for English web text."""
    return round(3_145_728 * math.pow(parameters / 33_000_000, 0.8354) / width)
