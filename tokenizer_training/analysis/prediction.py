"""Predict how well a small language model would do with each of several tokenizers.

Two n-gram models frame the prediction. The best order stands for a model that has learned all that
the text can teach, and it favours small vocabularies. A unigram model stands for one that has only
begun to train, and it favours large ones. A real model lies between them, nearer to the best order
the more text it gets through. It also learns a rare token's embedding worse than counting does.
Only the ratios between predictions carry over to a real model.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from tokenizer_training.analysis.intervals import CONFIDENCE_LEVEL, Estimate, Interval
from tokenizer_training.analysis.ngram import append_eos, ngram_bits
from tokenizer_training.analysis.parts import assign_parts, weight_by_share
from tokenizer_training.corpus.corpus import Chunk, Corpus
from tokenizer_training.loading.base import Ids, VocabTokenizer

_Floats = NDArray[np.float64]
_Integers = NDArray[np.int64]
MAX_FITTED_BYTES, MAX_SCORED_BYTES = 2_000_000, 200_000
_MAX_ORDER, _MIN_ORDER_GAIN = 8, 0.003
# These were fitted on the four development corpora of docs/results.md.
_BASE_UNIGRAM_WEIGHT, _UNDERTRAINING_WEIGHT, _RARE_TOKEN_COST = 0.05, 0.05, 0.5
# Real models' gaps were within this factor of the predicted ones, give or take this share.
_GAP_FACTOR, GAP_MARGIN = 2.5, 0.02


@dataclass(frozen=True, kw_only=True)
class NgramScores:
    """One tokenizer's scores on each part of a text. A mix is weighted by its shares."""

    unigram_bits: list[float]
    best_order_bits: list[float]
    part_bytes: list[float]
    bytes_per_token: float
    vocab_size: int


def score_ngrams(
    tokenizer: VocabTokenizer, fit_chunks: Sequence[Chunk], texts: Sequence[Corpus]
) -> list[NgramScores]:
    """Fit n-gram models of the tokens once, and score each text. The first text picks the order."""
    eos_id = tokenizer.vocab_size
    scored, parts_by_text = list[Ids](), []
    for chunks in (list(text.chunks()) for text in texts):
        encodings = tokenizer.encode_chunks(chunks)
        scored += append_eos(chunks, [encoded.ids for encoded in encodings], eos_id)
        parts_by_text.append(assign_parts(chunks, encodings, with_eos=True))
    fitted = append_eos(fit_chunks, tokenizer.chunk_ids(fit_chunks), eos_id)
    text_ends = np.cumsum([len(parts) for parts, _ in parts_by_text])
    bits = _unigram_and_best_order(ngram_bits(fitted, scored, eos_id + 1), text_ends[0])
    bits_by_text = np.split(bits, text_ends[:-1], axis=1)
    return [
        _sum_by_part(text, text_bits, *parts, tokenizer.vocab_size)
        for text, text_bits, parts in zip(texts, bits_by_text, parts_by_text, strict=True)
    ]


def _unigram_and_best_order(orders: Iterator[_Floats], judged_tokens: int) -> _Floats:
    """Raise the order while that helps on the first tokens. Return a row of bits for each model."""
    unigram = best = next(orders)
    for higher in islice(orders, _MAX_ORDER - 1):
        gain = 1 - higher[:judged_tokens].sum() / best[:judged_tokens].sum()
        best = higher if gain > 0 else best
        if gain < _MIN_ORDER_GAIN:
            break
    return np.array([unigram, best])


def _sum_by_part(
    text: Corpus, bits: _Floats, parts: _Integers, part_bytes: _Integers, vocab_size: int
) -> NgramScores:
    per_token = *bits, np.ones(len(parts))
    sums = np.array([np.bincount(parts, values, len(part_bytes)) for values in per_token])
    (unigram_bits, best_order_bits, tokens), sizes = weight_by_share(text, sums, part_bytes)
    return NgramScores(
        unigram_bits=unigram_bits.tolist(),
        best_order_bits=best_order_bits.tolist(),
        part_bytes=sizes.tolist(),
        bytes_per_token=float(sizes.sum() / tokens.sum()),
        vocab_size=vocab_size,
    )


def predict_each(
    scores: Mapping[str, NgramScores],
    epochs: Mapping[str, float],
    train_bytes: int,
    most_epochs: float | None = None,
) -> dict[str, Estimate]:
    """Predict each tokenizer's bits per byte, given the epochs that one budget buys with each.

    Predictions can be compared if they share `most_epochs`, which by default is the most of those.
    """
    most_epochs, predictions = most_epochs or max(epochs.values()), {}
    for name, ngrams in scores.items():
        # Getting through less text than the others matters little once all have seen it often.
        undertraining = (most_epochs / epochs[name]) ** 2 / (1 + most_epochs)
        weight = min(1.0, _BASE_UNIGRAM_WEIGHT + _UNDERTRAINING_WEIGHT * undertraining)
        bits = np.average([ngrams.unigram_bits, ngrams.best_order_bits], 0, [weight, 1 - weight])
        examples = min(1, epochs[name]) * train_bytes / ngrams.bytes_per_token / ngrams.vocab_size
        bits *= 1 + _RARE_TOKEN_COST / (1 + examples)
        predictions[name] = Estimate.of(bits, np.array(ngrams.part_bytes))
    return predictions


def gap_range(gap: float) -> Interval:
    """Return where a real model's gap lies, given a predicted one as a share of bits per byte."""
    ratio = max(1 + gap, 1 / (1 + gap))
    ends = [1 + (ratio - 1) * _GAP_FACTOR**side + side * GAP_MARGIN for side in (-1, 1)]
    low, high = sorted((end if gap >= 0 else 1 / end) - 1 for end in ends)
    return Interval(low=low, high=high, level=CONFIDENCE_LEVEL, method="errors on trained models")
