"""How much generated text repeats itself, and how much of it a corpus already has."""

from collections.abc import Sequence

import numpy as np
import xxhash
from numpy.typing import NDArray

from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.corpus.passages import span_hashes, window_hashes

# About seven English words, which seldom recur by chance.
COPIED_BYTES = 40


def repetition(samples: Sequence[Sequence[int]]) -> float | None:
    """Of the runs of four tokens, those that came earlier in their own sample."""
    runs = [_runs(ids, 4) for ids in samples]
    total = sum(map(len, runs))
    return 1 - sum(len({*own}) for own in runs) / total if total else None


def diversity(samples: Sequence[Sequence[int]]) -> float | None:
    """Of the pairs of tokens in all samples, the distinct ones."""
    pairs = [pair for ids in samples for pair in _runs(ids, 2)]
    return len({*pairs}) / len(pairs) if pairs else None


def are_documents(texts: Sequence[str], corpus: Corpus) -> NDArray[np.bool_]:
    hashes = np.array([xxhash.xxh3_64_intdigest(text.encode()) for text in texts], np.uint64)
    return np.isin(hashes, corpus.where(~corpus.is_from_long_document).hashes)


def copied_bytes(texts: Sequence[str], corpus: Corpus) -> list[int]:
    """Of each text, the bytes that lie in a long run which the corpus has too."""
    own = [_hashes(text) for text in texts]
    wanted = np.unique(np.concatenate(own))
    is_found = np.zeros(len(wanted), bool)
    for batch in corpus.batches() if len(wanted) else ():
        hashes = _hashes("".join("\0" * (not one.continues) + one.text for one in batch))
        places = np.searchsorted(wanted, hashes).clip(max=len(wanted) - 1)
        is_found[places[wanted[places] == hashes]] = True
    starts = [np.flatnonzero(is_found[np.searchsorted(wanted, hashes)]) for hashes in own]
    return [int(np.diff(one, append=2**62).clip(max=COPIED_BYTES).sum()) for one in starts]


def _runs(ids: Sequence[int], length: int) -> list[tuple[int, ...]]:
    return list(zip(*(ids[skipped:] for skipped in range(length)), strict=False))


def _hashes(text: str) -> NDArray[np.uint64]:
    data = text.encode()
    if len(data) < COPIED_BYTES:
        return np.empty(0, np.uint64)
    windows = window_hashes(data, 0, len(data) - 7)
    return span_hashes(windows, np.arange(len(data) - COPIED_BYTES + 1), COPIED_BYTES)
