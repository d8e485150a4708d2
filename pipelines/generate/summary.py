"""This module measures how much samples repeat themselves, and how much they copy a corpus."""

from collections.abc import Sequence

import numpy as np
import xxhash
from numpy.typing import NDArray

from pipelines.generate.result import PresetSummary
from pipelines.gpt.decoding.presets import Settings
from pipelines.gpt.decoding.samples import Sample
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.corpus.passages import span_hashes, window_hashes

# This is about seven English words, which seldom recur by chance.
_MIN_COPIED_BYTES = 40


def summarize_samples(
    settings: Settings, samples: Sequence[Sample], corpus: Corpus | None
) -> PresetSummary:
    """Return the metrics of one preset's samples. Copying is measured only against a corpus."""
    copied_rate = copied_sample_rate = None
    if corpus is not None:
        texts = [sample.text for sample in samples]
        sizes = np.array([len(text.encode()) for text in texts])
        is_document = _are_documents([sample.prompt + sample.text for sample in samples], corpus)
        copied = np.where(is_document, sizes, copied_bytes(texts, corpus))
        copied_rate = float(copied.sum() / sizes.sum()) if sizes.any() else None
        copied_sample_rate = float(is_document.mean())
    bigrams = [bigram for sample in samples for bigram in _ngrams(sample.ids, 2)]
    fourgrams = [(i, gram) for i, sample in enumerate(samples) for gram in _ngrams(sample.ids, 4)]
    log_probabilities = [sample.mean_log_probability for sample in samples]
    lengths = [len(sample.ids) for sample in samples]
    return PresetSummary(
        settings=settings,
        repetition=1 - len(set(fourgrams)) / len(fourgrams) if fourgrams else None,
        diversity=len(set(bigrams)) / len(bigrams) if bigrams else None,
        distinct_rate=len({(sample.prompt, sample.text) for sample in samples}) / len(samples),
        mean_log_probability=float(np.average(log_probabilities, weights=lengths)),
        copied_rate=copied_rate,
        copied_sample_rate=copied_sample_rate,
    )


def copied_bytes(texts: Sequence[str], corpus: Corpus) -> list[int]:
    """Return how many bytes of each text lie in a long span that the corpus also has."""
    text_hashes = [_hash_spans(text) for text in texts]
    queries = np.unique(np.concatenate(text_hashes))
    is_copied = np.zeros(len(queries), bool)
    for batch in corpus.batches() if len(queries) else ():
        # A NUL before each document keeps a span from crossing into it.
        parts = (chunk.text if chunk.continues else f"\0{chunk.text}" for chunk in batch)
        hashes = _hash_spans("".join(parts))
        indices = np.searchsorted(queries, hashes).clip(max=len(queries) - 1)
        is_copied[indices[queries[indices] == hashes]] = True
    starts = [np.flatnonzero(is_copied[np.searchsorted(queries, hashes)]) for hashes in text_hashes]
    # Spans overlap, so each one counts only up to the start of the next.
    return [int(np.diff(row, append=2**62).clip(max=_MIN_COPIED_BYTES).sum()) for row in starts]


def _are_documents(texts: Sequence[str], corpus: Corpus) -> NDArray[np.bool_]:
    hashes = np.array([xxhash.xxh3_64_intdigest(text.encode()) for text in texts], np.uint64)
    return np.isin(hashes, corpus.where(~corpus.is_from_long_document).passage_hashes)


def _ngrams(ids: Sequence[int], length: int) -> list[tuple[int, ...]]:
    return list(zip(*(ids[offset:] for offset in range(length)), strict=False))


def _hash_spans(text: str) -> NDArray[np.uint64]:
    data = text.encode()
    if len(data) < _MIN_COPIED_BYTES:
        return np.empty(0, np.uint64)
    windows = window_hashes(data, 0, len(data) - 7)
    return span_hashes(windows, np.arange(len(data) - _MIN_COPIED_BYTES + 1), _MIN_COPIED_BYTES)
