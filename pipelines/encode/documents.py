"""Read the documents of a split from the cache's token stream, a block at a time."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipelines.training.token_stream import CHUNK_DTYPE, CHUNKS_FILE, IDS_FILE
from tokenizer_training.corpus.corpus import Corpus

_BLOCK_TOKENS, _BLOCK_CHUNKS = 1 << 21, 1 << 15


class Block(NamedTuple):
    """Some rows of ids. A document takes several rows if it has gaps or exceeds a block."""

    ids: NDArray[Any]
    lengths: NDArray[np.int64]
    documents: int
    inner_eos: int
    """How often the text itself gave the id of EOS."""


def read_blocks(corpus: Corpus, folder: Path, dtype: np.dtype[Any], eos_id: int) -> Iterator[Block]:
    """Yield the documents of a corpus whose ids are in `folder`, each with one EOS at its end."""
    first, ends_document = 0, _ends_document(corpus)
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
        # The stream lacks EOS between two documents whose end and start are in another split.
        sizes, gaps = (
            chunks["end"] - chunks["start"],
            np.append(chunks["start"][1:] - chunks["end"][:-1], 0),
        )
        is_text = np.repeat(np.tile([True, False], taken), np.column_stack([sizes, gaps]).ravel())
        has_eos = is_last.copy()
        has_eos[is_last], ends_document = np.split(ends_document, [is_last.sum()])
        ids = np.insert(text := stream[is_text], np.cumsum(sizes)[has_eos], eos_id)
        ends = np.cumsum(sizes + has_eos)[is_last] if is_last.any() else [len(ids)]
        yield Block(ids, np.diff(ends, prepend=0), int(has_eos.sum()), int((text == eos_id).sum()))


def _ends_document(corpus: Corpus) -> NDArray[np.bool_]:
    """Return, for each run of adjacent passages of a document, whether it is that one's last.

    EOS at the end of any other run would teach a model to stop in the middle of a text.
    """
    documents = np.cumsum(corpus.index["is_first"])[corpus.selected]
    document_of_run = documents[~corpus.continues_previous]
    return np.append(np.diff(document_of_run) > 0, True)
