"""Predict how often more text like a corpus will use each token, even one that the corpus lacks.

A logistic regression learns which tokens are new in the corpus's second half, from what its first
half says of them. It is then applied to the whole corpus, so no weight is tuned to one language.
"""

from collections.abc import Sequence
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from tokenizer_training.analysis.ngram import DISCOUNT, ngram_bits
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.loading.hugging_face import HFTokenizer

Counts = NDArray[np.float64]
_Characters = NDArray[np.int64]
_CODE_POINTS = 0x110000
_SAMPLED_TOKENS, _SHRINKAGE = 30_000, 1e-3
_MAX_NEWTON_STEPS, _MAX_STEP_LENGTH, _TOLERANCE = 50, 2.0, 1e-3


def count_tokens(tokenizer: HFTokenizer, text: Corpus) -> Counts:
    """Return how often the text has each id."""
    counts = np.zeros(tokenizer.vocab_size)
    for chunks in text.batches():
        ids = np.concatenate(tokenizer.chunk_ids(chunks), dtype=np.int64)
        counts += np.bincount(ids, minlength=len(counts))
    return counts


class UsagePredictor:
    """A predictor of a token's use, from its rank in the base, its spelling and its embedding."""

    def __init__(
        self,
        tokens: Sequence[str],
        scores: NDArray[np.float64],
        embeddings: NDArray[np.float32] | None,
    ) -> None:
        """Take each id's token, a score that is higher if it is common, and any embedding."""
        self._lengths = np.array([len(token) or 1 for token in tokens])
        text = "".join(token or "\0" for token in tokens).encode("utf-32-le")
        characters = np.frombuffer(text, np.uint32).astype(np.int64)
        self._spellings = np.split(characters, np.cumsum(self._lengths)[:-1])
        self._ranks = np.log1p(np.argsort(np.argsort(-scores, kind="stable")))
        step = 1 + len(tokens) // _SAMPLED_TOKENS
        _, self._usual_bits = self._bits_per_character(self._spellings[::step])
        self._embeddings = embeddings
        if embeddings is not None:
            covariance = np.cov(sample := embeddings[::step], rowvar=False, dtype=np.float32)
            ridge = _SHRINKAGE * covariance.diagonal().mean() + np.finfo(np.float32).tiny
            self._covariance = covariance + ridge * np.eye(len(covariance), dtype=np.float32)
            self._mean = sample.mean(0)

    def expected_counts(self, first: Counts, second: Counts) -> Counts:
        """Add to the counts in a corpus's two halves the chance that more text has each token."""
        counts = first + second
        if not (first.any() and second.any()):
            return counts
        is_unseen = first == 0
        weights = _fit_logistic(self._features(first)[is_unseen], second[is_unseen] > 0)
        # A token that occurs once will mostly not come again.
        return np.maximum(counts - DISCOUNT, 0) + _sigmoid(self._features(counts) @ weights)

    def _features(self, counts: Counts) -> NDArray[np.float64]:
        seen = np.flatnonzero(counts)
        unigram, trigram = self._bits_per_character([self._spellings[i] for i in seen])
        columns = [self._ranks, self._lengths, unigram, trigram - self._usual_bits]
        if (embeddings := self._embeddings) is not None:
            # Fisher's discriminant. A model keeps the tokens of a language or a topic together.
            difference = embeddings[seen[seen < len(embeddings)]].mean(0) - self._mean
            likeness = embeddings @ np.linalg.solve(self._covariance, difference)
            columns.append(np.resize(likeness, len(counts)))
        features = np.column_stack(columns)
        features = (features - features.mean(0)) / np.maximum(features.std(0), 1e-12)
        return np.column_stack([features, np.ones(len(counts))])

    def _bits_per_character(self, fitted: Sequence[_Characters]) -> list[NDArray[np.float64]]:
        """Score every token with a unigram and a trigram model of the characters of `fitted`."""
        starts = np.cumsum(self._lengths) - self._lengths
        orders = islice(ngram_bits(fitted, self._spellings, _CODE_POINTS), 0, 3, 2)
        return [np.add.reduceat(bits, starts) / self._lengths for bits in orders]


def _sigmoid(logits: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.exp(-np.logaddexp(0, -logits))


def _fit_logistic(features: NDArray[np.float64], labels: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Fit with an L2 penalty by Newton's method, in steps short enough not to diverge."""
    weights = np.zeros(features.shape[1])
    for _ in range(_MAX_NEWTON_STEPS):
        predicted = _sigmoid(features @ weights)
        hessian = features.T * (predicted * (1 - predicted)) @ features + np.eye(len(weights))
        step = np.linalg.solve(hessian, features.T @ (labels - predicted) - weights)
        if (length := float(np.linalg.norm(step))) < _TOLERANCE:
            break
        weights += step * min(1, _MAX_STEP_LENGTH / length)
    return weights
