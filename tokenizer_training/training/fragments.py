"""This module counts fragments, the pieces of text from one run of white space to the next.

Most text repeats, so pre-tokenizing each distinct fragment once is several times quicker.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tokenizer_training.batching import batch_by_size

_BATCH_BYTES, _MAX_JOINED_BYTES = 1 << 20, 20_000
# These are the first two bytes of each block that has white space beyond ASCII. That takes in some
# punctuation, but a cut that is left out only makes a fragment longer.
_TWO_BYTE_SPACES, _THREE_BYTE_SPACES = [0xC285, 0xC2A0], [0xE19A, 0xE1A0, 0xE280, 0xE281, 0xE380]


def count_fragments(texts: Iterable[str]) -> Iterator[tuple[str, int]]:
    """Yield texts with counts, which together have the same words as `texts`."""
    from pyarrow import compute

    batches = [_cut(batch) for batch in batch_by_size(map(str.encode, texts), len, _BATCH_BYTES)]
    counted = compute.value_counts(pa.chunked_array(batches, pa.string()))
    if not len(counted):
        return
    counted = counted.take(compute.sort_indices(counted.field("counts")))
    counts = np.frombuffer(counted.field("counts").buffers()[1], np.int64, len(counted))
    _, offsets, data = counted.field("values").buffers()
    starts, data = np.frombuffer(offsets, np.int32, len(counted) + 1), data.to_pybytes()
    # Fragments give the same words when joined where they could have been cut, and one long call
    # is cheaper than many short ones.
    is_joined = _can_cut(data)[starts[1:-1]] & (counts[1:] == counts[:-1])
    is_joined &= starts[1:-1] // _MAX_JOINED_BYTES == starts[:-2] // _MAX_JOINED_BYTES
    firsts = np.append(0, 1 + np.flatnonzero(~is_joined))
    bounds = pairwise([*starts[firsts].tolist(), int(starts[-1])])
    for (start, end), count in zip(bounds, counts[firsts].tolist(), strict=True):
        yield data[start:end].decode(), count


def _cut(texts: list[bytes]) -> pa.StringArray:
    is_cut = _can_cut(data := b"".join(texts))
    is_cut[np.cumsum([0, *map(len, texts)])] = True
    offsets = np.flatnonzero(is_cut).astype(np.int32)
    return pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(data))


def _can_cut(text: bytes) -> NDArray[np.bool_]:
    """Mark each place where a space, tab or line end follows something other than white space."""
    codes, can_cut = np.frombuffer(text, np.uint8), np.zeros(len(text) + 1, bool)
    can_cut[1:-1] = ((codes[1:] == 32) | (codes[1:] == 9) | (codes[1:] == 10)) & (codes[:-1] > 32)
    leads = np.flatnonzero(codes >= 0xC2)
    prefixes = codes[leads].astype(np.uint16) << 8 | codes[leads + 1]
    can_cut[leads[np.isin(prefixes, _TWO_BYTE_SPACES)] + 2] = False
    can_cut[leads[np.isin(prefixes, _THREE_BYTE_SPACES)] + 3] = False
    return can_cut
