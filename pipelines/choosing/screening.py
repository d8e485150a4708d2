"""Predict, with n-gram models, how the run's model would score with each tokenizer."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from pipelines.training.options import Budget
from pipelines.training.plan import Plan
from pipelines.training.planner import MAX_EPOCHS
from tokenizer_training.analysis.intervals import Estimate
from tokenizer_training.analysis.prediction import (
    MAX_FITTED_BYTES,
    MAX_SCORED_BYTES,
    NgramScores,
    predict_each,
    score_ngrams,
)
from tokenizer_training.corpus.corpus import Chunk, Corpus
from tokenizer_training.held_out.mix import sample_held_out
from tokenizer_training.loading.base import VocabTokenizer
from tokenizer_training.progress import Progress, Step
from tokenizer_training.store.fingerprints import fingerprint
from tokenizer_training.store.folders import cached_result

# Each thread takes up to 300 MB.
_MAX_THREADS = 4


@dataclass(frozen=True)
class TargetModel:
    """This is the model that the run will train, as planned for one vocabulary size."""

    plan: Plan
    vocab_size: int
    budget: Budget
    train_bytes: int

    def epochs(self, vocab_size: int, bytes_per_token: float) -> float:
        """Return the epochs that the same budget buys with another tokenizer."""
        if self.budget.epochs:
            return self.budget.epochs
        epochs = self.plan.steps * self.plan.tokens_per_step * bytes_per_token / self.train_bytes
        if self.budget.steps:
            return epochs
        planned, other = map(self.plan.total_flops_per_step, (self.vocab_size, vocab_size))
        return min(MAX_EPOCHS, epochs * planned / other)


class Predictions(NamedTuple):
    """These are the predictions for one text, by the tokenizer's name."""

    scores: dict[str, Estimate]
    bytes_per_token: dict[str, float]


@dataclass(frozen=True)
class NgramPredictor:
    """This predicts scores on each of its held-out texts, and caches the n-grams' in `work`."""

    target: TargetModel
    train: Corpus
    held_out: Sequence[Corpus]
    seed: int
    work: Path

    def predict(
        self,
        tokenizers: Mapping[str, VocabTokenizer],
        progress: Progress,
        most_epochs: float | None = None,
    ) -> list[Predictions]:
        """Return the predictions on each held-out text. See `predict_each` for `most_epochs`."""
        by_text, epochs = [dict[str, NgramScores]() for _ in self.held_out], {}
        progress(Step("Screening tokenizers", 0, len(tokenizers)))
        # Both encoding and sorting release the GIL.
        with ThreadPoolExecutor(min(_MAX_THREADS, os.cpu_count() or 1)) as pool:
            for name, row in zip(
                tokenizers, pool.map(self._score, tokenizers.values()), strict=True
            ):
                for scores, score in zip(by_text, row, strict=True):
                    scores[name] = score
                epochs[name] = self.target.epochs(
                    tokenizers[name].vocab_size, row[0].bytes_per_token
                )
                progress(Step("Screening tokenizers", len(epochs), len(tokenizers)))
        return [
            Predictions(
                predict_each(scores, epochs, self.train.bytes, most_epochs),
                {n: s.bytes_per_token for n, s in scores.items()},
            )
            for scores in by_text
        ]

    def _score(self, tokenizer: VocabTokenizer) -> list[NgramScores]:
        texts = [text.selection_fingerprint for text in (self._fit_text, *self._scored_texts)]
        key = fingerprint(tokenizer.fingerprint, texts)
        return cached_result(
            self.work / f"ngrams-{key}.json",
            key,
            list[NgramScores],
            lambda: score_ngrams(tokenizer, self._fit_chunks, self._scored_texts),
        )

    @cached_property
    def _fit_text(self) -> Corpus:
        return self.train.sample(MAX_FITTED_BYTES, self.seed)

    @cached_property
    def _fit_chunks(self) -> list[Chunk]:
        return list(self._fit_text.chunks())

    @cached_property
    def _scored_texts(self) -> list[Corpus]:
        return [sample_held_out(text, MAX_SCORED_BYTES, self.seed) for text in self.held_out]
