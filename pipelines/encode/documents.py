"""Read the documents of a split from the cache's token stream, a block at a time."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipelines.training.token_stream import CHUNK_DTYPE, CHUNKS_FILE, IDS_FILE

_BLOCK_TOKENS, _BLOCK_CHUNKS = 1 << 21, 1 << 15


class Block(NamedTuple):
    """Some rows of ids. A row is a document with its EOS, or a part of one that exceeds a block."""

    ids: NDArray[Any]
    lengths: NDArray[np.int64]
    documents: int
    inner_eos: int
    """How often the text itself gave the id of EOS."""


def read_blocks(folder: Path, dtype: np.dtype[Any], eos_id: int) -> Iterator[Block]:
    """Yield the documents. Text that a gap of held-out text cuts off also ends with EOS."""
    first = 0
    while True:
        offset = first * CHUNK_DTYPE.itemsize
        chunks = np.fromfile(folder / CHUNKS_FILE, CHUNK_DTYPE, _BLOCK_CHUNKS + 1, offset=offset)
        if not len(chunks):
            return
        is_last, start = np.append(~chunks["continues"][1:], True), int(chunks["start"][0])
        fitting = int(np.count_nonzero(chunks["end"][:_BLOCK_CHUNKS] <= start + _BLOCK_TOKENS))
        whole = np.flatnonzero(is_last[:fitting])
        taken = int(whole[-1] + 1 if len(whole) else max(1, fitting))
        chunks, is_last, first = chunks[:taken], is_last[:taken], first + taken
        size = int(chunks["end"][-1]) - start
        stream = np.fromfile(folder / IDS_FILE, dtype, size, offset=start * dtype.itemsize)
        # The stream has EOS only where a document really begins or ends.
        sizes, gaps = (
            chunks["end"] - chunks["start"],
            np.append(chunks["start"][1:] - chunks["end"][:-1], 0),
        )
        is_text = np.repeat(np.tile([True, False], taken), np.column_stack([sizes, gaps]).ravel())
        ids = np.insert(text := stream[is_text], np.cumsum(sizes)[is_last], eos_id)
        ends = np.cumsum(sizes + is_last)[is_last] if is_last.any() else [len(ids)]
        yield Block(ids, np.diff(ends, prepend=0), int(is_last.sum()), int((text == eos_id).sum()))
