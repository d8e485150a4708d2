"""This module predicts how well a small language model would do with each of several tokenizers.

Two n-gram models frame the prediction. The best order stands for a model that has learned all that
the text can teach, and it favours small vocabularies. A unigram model stands for one that has only
begun to train, and it favours large ones. A real model lies between them, nearer to the best order
the more text it gets through. Only the ratios between predictions carry over to a real model.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from tokenizer_training.analysis.intervals import Estimate
from tokenizer_training.analysis.ngram import ngram_bits
from tokenizer_training.analysis.parts import assign_parts
from tokenizer_training.analysis.weighting import weight_by_share
from tokenizer_training.corpus.corpus import Chunk, Corpus
from tokenizer_training.loading.base import VocabTokenizer

MAX_FITTED_BYTES, MAX_SCORED_BYTES = 2_000_000, 200_000
_MAX_ORDER, _MIN_ORDER_GAIN = 8, 0.003
# These were fitted on the four development corpora of docs/results.md.
_BASE_UNIGRAM_WEIGHT, _UNDERTRAINING_WEIGHT, _SLOWNESS_POWER = 0.05, 0.05, 1.5


@dataclass(frozen=True, kw_only=True)
class NgramScores:
    """These are one tokenizer's scores on each part of a text. A mix is weighted by its shares."""

    unigram_bits: list[float]
    best_order_bits: list[float]
    part_bytes: list[float]
    bytes_per_token: float


def score_ngrams(
    tokenizer: VocabTokenizer, fit_chunks: Sequence[Chunk], texts: Sequence[Corpus]
) -> list[NgramScores]:
    """Fit n-gram models of the tokens once, and score each text. The ends of documents count."""
    end_id = tokenizer.vocab_size

    def with_ends(chunks: Sequence[Chunk], rows: Sequence[list[int]]) -> list[list[int]]:
        pairs = zip(chunks, rows, strict=True)
        return [[*ids, end_id] if chunk.ends_document else ids for chunk, ids in pairs]

    chunks_by_text = [list(text.chunks()) for text in texts]
    encodings_by_text = [tokenizer.encode_chunks(chunks) for chunks in chunks_by_text]
    scored = [
        ids
        for chunks, encodings in zip(chunks_by_text, encodings_by_text, strict=True)
        for ids in with_ends(chunks, [encoded.ids for encoded in encodings])
    ]
    fitted = with_ends(fit_chunks, tokenizer.encode([chunk.text for chunk in fit_chunks]))
    orders = ngram_bits(fitted, scored, end_id + 1)
    bits = np.array([next(orders)] * 2)  # The second row becomes the best order's.
    for higher in islice(orders, _MAX_ORDER - 1):
        gain = 1 - higher.sum() / bits[1].sum()
        if gain > 0:
            bits[1] = higher
        if gain < _MIN_ORDER_GAIN:
            break
    start, scores = 0, []
    for text, chunks, encodings in zip(texts, chunks_by_text, encodings_by_text, strict=True):
        parts, part_bytes = assign_parts(chunks, encodings, with_eos=True)
        unigram, best = bits[:, start : (start := start + len(parts))]
        by_part = np.array(
            [np.bincount(parts, row, len(part_bytes)) for row in (unigram, best, None)]
        )
        (unigram, best, tokens), sizes = weight_by_share(text, by_part, part_bytes)
        scores.append(
            NgramScores(
                unigram_bits=unigram.tolist(),
                best_order_bits=best.tolist(),
                part_bytes=sizes.tolist(),
                bytes_per_token=float(sizes.sum() / tokens.sum()),
            )
        )
    return scores


def predict_each(
    scores: Mapping[str, NgramScores], epochs: Mapping[str, float]
) -> dict[str, Estimate]:
    """Predict each tokenizer's bits per byte, given the epochs that one budget buys with each."""
    most_epochs, predictions = max(epochs.values()), {}
    for name, ngrams in scores.items():
        # Getting through less text than the others matters little once all have seen it often.
        undertraining = (most_epochs / epochs[name]) ** _SLOWNESS_POWER / (1 + most_epochs)
        weight = min(1.0, _BASE_UNIGRAM_WEIGHT + _UNDERTRAINING_WEIGHT * undertraining)
        bits = np.average([ngrams.unigram_bits, ngrams.best_order_bits], 0, [weight, 1 - weight])
        predictions[name] = Estimate.of(bits, np.array(ngrams.part_bytes))
    return predictions
