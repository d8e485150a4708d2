"""Search the vocabulary size, the pre-tokenizer and the algorithm, one at a time.

N-gram models predict how the run's model, or a planned one, would score with each tokenizer.
"""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from pipelines.choosing.candidates import Candidate, RunSetup, default_candidate
from pipelines.choosing.pre_tokenizers import other_pre_tokenizers
from pipelines.choosing.result import SizePlan
from pipelines.train_tokenizers.api import train_unsaved
from pipelines.training.options import Budget
from pipelines.training.plan import Plan
from pipelines.training.planner import MAX_EPOCHS, Planner
from tokenizer_training.analysis import prediction
from tokenizer_training.analysis.intervals import Estimate
from tokenizer_training.analysis.prediction import NgramScores
from tokenizer_training.analysis.recommendation import Recommendation, recommend
from tokenizer_training.byte_alphabet import BYTE_ALPHABET
from tokenizer_training.corpus.corpus import Chunk, Corpus
from tokenizer_training.errors import UserError
from tokenizer_training.held_out.mix import sample_held_out
from tokenizer_training.loading.base import VocabTokenizer
from tokenizer_training.progress import Note, Step
from tokenizer_training.store.fingerprints import fingerprint
from tokenizer_training.store.folders import cached_result
from tokenizer_training.training.algorithms import ALGORITHMS
from tokenizer_training.training.options import TokenizerOptions
from tokenizer_training.training.phrases import has_spaced_words

# A large vocabulary needs more text for its n-grams, whose memory this bounds.
_FITTED_BYTES_PER_TOKEN, _MAX_FITTED_BYTES = 128, 10_000_000
_MAX_FINALISTS, _MAX_PREDICTED_GAP = 4, 0.05
# The first merges change the most, so the steps above the bytes are smaller than doublings.
_SMALL_SIZES = 320, 384
_MAX_MULTIPLE_OF_AUTO, _MAX_VOCAB_SIZE = 4, 65_536
# Unigram is slow to train, and a change of size seldom reverses a wider gap than this.
_MAX_ALGORITHM_GAP = 0.01
# Each thread takes up to 300 MB.
_MAX_THREADS = 4
# SuperBPE is slow to train. Less text only understates what it saves.
_MAX_SUPERBPE_BYTES = 4_000_000


@dataclass(frozen=True)
class TargetModel:
    """The model that the run will train, as planned for one vocabulary size."""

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
    """The predictions for one text, by the tokenizer's name."""

    scores: dict[str, Estimate]
    bytes_per_token: dict[str, float]


@dataclass(frozen=True)
class NgramPredictor:
    """A predictor of scores on each held-out text, which caches the n-grams' scores."""

    setup: RunSetup
    held_out: Sequence[Corpus]

    @classmethod
    def of(cls, setup: RunSetup) -> "NgramPredictor":
        """Return the predictor for the validation split and, if there is one, the test split."""
        splits = setup.splits
        return cls(setup, [text for text in (splits.validation, splits.test) if len(text)])

    def score(self, tokenizers: Mapping[str, VocabTokenizer]) -> dict[str, list[NgramScores]]:
        """Return each tokenizer's scores on each held-out text."""
        rows: dict[str, list[NgramScores]] = {}
        self.setup.progress(Step("Screening tokenizers", 0, len(tokenizers)))
        # Both `tokenizers` and sorting release the GIL.
        with ThreadPoolExecutor(min(_MAX_THREADS, os.cpu_count() or 1)) as pool:
            scored = pool.map(self._score, tokenizers.values())
            for name, row in zip(tokenizers, scored, strict=True):
                rows[name] = row
                self.setup.progress(Step("Screening tokenizers", len(rows), len(tokenizers)))
        return rows

    def predict(
        self,
        tokenizers: Mapping[str, VocabTokenizer],
        target: TargetModel | SizePlan,
        most_epochs: float | None = None,
    ) -> list[Predictions]:
        """Return the predictions on each held-out text. See `predict_each` for `most_epochs`."""
        rows = self.score(tokenizers)
        by_text = [{name: row[i] for name, row in rows.items()} for i in range(len(self.held_out))]
        epochs = {n: target.epochs(s.vocab_size, s.bytes_per_token) for n, s in by_text[0].items()}
        return [
            Predictions(
                prediction.predict_each(scores, epochs, target.train_bytes, most_epochs),
                {n: s.bytes_per_token for n, s in scores.items()},
            )
            for scores in by_text
        ]

    def _score(self, tokenizer: VocabTokenizer) -> list[NgramScores]:
        texts = [text.selection_fingerprint for text in (self.fit_text, *self._scored_texts)]
        key = fingerprint(tokenizer.fingerprint, texts)
        return cached_result(
            self.setup.search_folder / f"ngrams-{key}.json",
            key,
            list[NgramScores],
            lambda: prediction.score_ngrams(tokenizer, self._fit_chunks, self._scored_texts),
        )

    @cached_property
    def fit_text(self) -> Corpus:
        """The sample of the train split that the n-grams are fitted on."""
        setup, size = self.setup, prediction.MAX_FITTED_BYTES
        if plan := setup.plan_for:
            size = max(size, min(_FITTED_BYTES_PER_TOKEN * plan.vocab_size, _MAX_FITTED_BYTES))
        return setup.splits.train.sample(size, setup.config.seed)

    @cached_property
    def _fit_chunks(self) -> list[Chunk]:
        return list(self.fit_text.chunks())

    @cached_property
    def _scored_texts(self) -> list[Corpus]:
        seed = self.setup.config.seed
        return [sample_held_out(text, prediction.MAX_SCORED_BYTES, seed) for text in self.held_out]


@dataclass(frozen=True)
class Search:
    """The candidates that a search has tried, and what n-gram models predict for them."""

    target: TargetModel
    default: Candidate
    """The candidate that it began with."""
    candidates: list[Candidate]
    validation: Predictions
    test: Predictions | None = None

    @cached_property
    def resized(self) -> Candidate:
        """The default's algorithm and pre-tokenizer, at their best size."""
        sizes = {c.name: c for c in self.candidates if c.differs_only_in_size(self.default)}
        return sizes[self.recommend([*sizes.values()]).tokenizer]

    def score(self, candidate: Candidate) -> float:
        """Return the bits per byte that are predicted on the validation split."""
        return self.validation.scores[candidate.name].value

    def recommend(self, candidates: Sequence[Candidate]) -> Recommendation:
        """Recommend one of these candidates, by the predictions on the validation split."""
        scores = {c.name: self.validation.scores[c.name] for c in candidates}
        tokenizers = {c.name: c.tokenizer for c in candidates}
        return recommend(scores, tokenizers, self.validation.bytes_per_token)

    def finalists(self) -> list[Candidate]:
        """Return the default at its best size, and the best others that small models can judge.

        A short run is biased between vocabulary sizes, so those are left to the n-grams.
        """
        ordered, resized = sorted(self.candidates, key=self.score), self.resized
        rivals = [
            c
            for c in ordered
            if not c.differs_only_in_size(resized) or (c.is_domain_baseline and c is not resized)
            if c.requested_size == resized.requested_size or c.is_domain_baseline or c is ordered[0]
            if self.score(c) < (1 + _MAX_PREDICTED_GAP) * self.score(ordered[0])
        ]
        # N-grams misjudge algorithms the most, so close pre-tokenizers must not crowd them out.
        other_algorithm = [c for c in rivals if c.algorithm != resized.algorithm][:1]
        return list(dict.fromkeys([resized, *other_algorithm, *rivals]))[:_MAX_FINALISTS]


def search(setup: RunSetup, requested: Sequence[Candidate]) -> Search:
    """Vary each axis from the best so far. Each step is stored, so the same search resumes."""
    splits, config, default = setup.splits, setup.config, default_candidate(requested)
    setup.progress(Step("Planning"))
    final = replace(config, budget=setup.final_budget)
    plan = setup.stored_plan(
        [default], lambda: Planner(final, splits.train, default.tokenizer).plan()
    )
    target = TargetModel(plan, default.tokenizer.vocab_size, config.budget, splits.train.bytes)
    predictor = NgramPredictor.of(setup)

    def predict(*candidates: Candidate) -> Search:
        tokenizers = {c.name: c.tokenizer for c in candidates}
        predictions = predictor.predict(tokenizers, setup.plan_for or target)
        return Search(target, default, [*candidates], *predictions)

    # A plan has judged the sizes and the domain's baselines already.
    sizes = [] if setup.plan_for else other_sizes(requested, default, setup.options)
    found = predict(*requested, *train_candidates(setup, sizes, requested))
    resized = found.resized
    try:
        variants = train_candidates(
            setup, other_pre_tokenizers(resized, splits.train), found.candidates
        )
    except UserError as error:  # With another pre-tokenizer, a special token may be a word.
        setup.progress(Note(f"No other pre-tokenizer was tried. With one of them, {error}"))
        variants = []
    found = predict(*found.candidates, *variants)
    best = min([resized, *variants], key=found.score)
    algorithms = _other_algorithms(best, requested, found.validation.scores)
    return predict(*found.candidates, *train_candidates(setup, algorithms, found.candidates))


def train_candidates(
    setup: RunSetup, requests: Sequence[TokenizerOptions], tried: Sequence[Candidate]
) -> list[Candidate]:
    """Train what is requested, and return each tokenizer that has not been tried yet."""
    if not requests:
        return []
    sample_bytes = int(setup.options.sample_bytes)
    requests = [replace(r, sample_bytes=setup.search_sample_bytes) for r in requests]
    where, known = (setup.splits, setup.tokenizers_output), {candidate.name for candidate in tried}
    trained = train_unsaved(
        *where, requests, known, setup.config.seed, setup.search_folder, setup.progress
    )
    # A small corpus fills only so many tokens, and several sizes may give the same k-mers.
    distinct, new = {candidate.tokenizer.backend.to_str() for candidate in tried}, []
    for tokenizer, spec in trained:
        if (content := tokenizer.backend.to_str()) not in distinct:
            distinct.add(content)
            options = replace(spec.options, sample_bytes=sample_bytes)
            new.append(Candidate(tokenizer, options, spec.algorithm.profile))
    return new


def train_with_phrases(setup: RunSetup, chosen: Candidate) -> list[Candidate]:
    """Return the chosen tokenizer as a SuperBPE, if the options and the text allow one."""
    if not setup.options.has_default_algorithms or not has_spaced_words(setup.splits.train):
        return []
    sample_bytes = min(setup.search_sample_bytes, _MAX_SUPERBPE_BYTES)
    quick = replace(setup, options=replace(setup.options, sample_bytes=sample_bytes))
    return train_candidates(quick, [replace(chosen.options, algorithm=["superbpe"])], [chosen])


def other_sizes(
    requested: Sequence[Candidate], default: Candidate, options: TokenizerOptions
) -> list[TokenizerOptions]:
    """Return the default algorithm and the domain's baselines at each size from bytes upward."""
    sizes = options.vocab_size
    if sizes == ("auto",):
        auto = max(
            (c.requested_size for c in requested if isinstance(c.requested_size, int)), default=0
        )
        smallest = len(BYTE_ALPHABET) + len(default.tokenizer.special_tokens)
        largest = min(_MAX_MULTIPLE_OF_AUTO * auto, _MAX_VOCAB_SIZE)
        ladder = [*_SMALL_SIZES, *(2**power for power in range(9, largest.bit_length()))]
        sizes = (smallest, *(size for size in ladder if size > smallest))
    baselines = [
        name
        for name, algorithm in ALGORITHMS.items()
        if default.profile in algorithm.domains
        and (options.has_default_algorithms or name in options.algorithm)
    ]
    return [
        replace(
            default.options,
            algorithm=[name],
            vocab_size=sizes if ALGORITHMS[name].takes_vocab_size else ["auto"],
        )
        for name in dict.fromkeys([default.algorithm, *baselines])
    ]


def _other_algorithms(
    base: Candidate, requested: Sequence[Candidate], predicted: Mapping[str, Estimate]
) -> list[TokenizerOptions]:
    """Return `base` with each other algorithm that came close to the best at the default size."""
    learned = {c: predicted[c.name].value for c in requested if not c.is_domain_baseline}
    limit = (1 + _MAX_ALGORITHM_GAP) * min(learned.values(), default=0)
    names = dict.fromkeys(c.algorithm for c, score in learned.items() if score <= limit)
    return [replace(base.options, algorithm=[name]) for name in names if name != base.algorithm]
