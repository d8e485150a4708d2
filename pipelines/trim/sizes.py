"""Try sizes on the validation text, and find the smallest whose quality is within the bound."""

import math
from collections.abc import Callable, Sequence

from pipelines.deriving.result import BeforeAfter
from pipelines.trim.result import HELD_OUT_SHARE, MAX_QUALITY_LOSS, MAX_TOKEN_GROWTH, SizePoint

_BISECTIONS, _MAX_CHARTED_LOSS = 3, 0.1
# GPUs multiply faster if the rows are a multiple of this. A small vocabulary is not rounded.
_ROW_MULTIPLE, _MIN_ROUNDED_SIZE = 64, 2048


def size_point(size: int, parameters: int | None, results: Sequence[BeforeAfter]) -> SizePoint:
    """Sum up one size by the text on which it does worst."""
    worst = max(results, key=lambda text: text.quality_loss)
    growth = max(text.token_change for text in results)
    used = max(worst.quality_loss / MAX_QUALITY_LOSS, growth / MAX_TOKEN_GROWTH)
    return SizePoint(
        vocab_size=size,
        parameters=parameters,
        token_change=growth,
        quality_loss=worst.quality_loss,
        cosine=worst.cosine,
        is_within_bound=used <= HELD_OUT_SHARE,
    )


def search_sizes(
    measure: Callable[[int], SizePoint], required: int, whole: int, *, to_the_end: bool
) -> tuple[list[SizePoint], int]:
    """Return the sizes that were tried, and the smallest of which no larger one failed.

    It halves the size until that fails or, for a chart, until little quality is left.
    """
    points, size, passed, failed = [], whole, whole, None
    while size > required:
        size = max(required, _rounded(size / 2))
        points.append(point := measure(size))
        if not failed:
            passed, failed = (size, None) if point.is_within_bound else (passed, size)
        if failed and not (to_the_end and point.quality_loss < _MAX_CHARTED_LOSS):
            break
    for _ in range(_BISECTIONS):
        if failed and failed < (size := _rounded(math.sqrt(failed * passed))) < passed:
            points.append(point := measure(size))
            passed, failed = (size, failed) if point.is_within_bound else (passed, size)
    return points, passed


def _rounded(size: float) -> int:
    multiple = _ROW_MULTIPLE if size > _MIN_ROUNDED_SIZE else 1
    return multiple * int(size / multiple)
