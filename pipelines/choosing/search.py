"""Search the vocabulary size, the pre-tokenizer and the algorithm, one at a time, with n-grams."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from pipelines.choosing.candidates import (
    Candidate,
    RunSetup,
    default_candidate,
    other_algorithms,
    other_pre_tokenizers,
    other_sizes,
)
from pipelines.choosing.screening import NgramPredictor, Predictions, TargetModel
from pipelines.train_tokenizers.api import train_unsaved
from pipelines.training.planner import Planner
from tokenizer_training.analysis.recommendation import Recommendation, recommend
from tokenizer_training.errors import UserError
from tokenizer_training.formatting import pluralize
from tokenizer_training.progress import Note, Step
from tokenizer_training.training.options import TokenizerOptions

# More text would take most of a short budget. The winner is then trained on the whole sample.
_MAX_SAMPLE_BYTES = 10_000_000
_MAX_FINALISTS, _MAX_PREDICTED_GAP = 4, 0.05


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
    held_out = [text for text in (splits.validation, splits.test) if len(text)]
    predictor = NgramPredictor(target, splits.train, held_out, config.seed, setup.search_folder)

    def predict(*candidates: Candidate) -> Search:
        predictions = predictor.predict({c.name: c.tokenizer for c in candidates}, setup.progress)
        return Search(target, default, [*candidates], *predictions)

    sizes = _train(setup, other_sizes(requested, default, setup.options), requested)
    found = predict(*requested, *sizes)
    resized = found.resized
    try:
        profiles = _train(setup, other_pre_tokenizers(resized, splits.train), found.candidates)
    except UserError as error:  # With another pre-tokenizer, a special token may be a word.
        setup.progress(Note(f"No other pre-tokenizer was tried. With one of them, {error}"))
        profiles = []
    found = predict(*found.candidates, *profiles)
    best = min([resized, *profiles], key=found.score)
    algorithms = other_algorithms(best, requested, found.validation.scores)
    found = predict(*found.candidates, *_train(setup, algorithms, found.candidates))
    setup.progress(Note(f"Screened {pluralize(len(found.candidates), 'tokenizer')} with n-grams."))
    return found


def _train(
    setup: RunSetup, requests: Sequence[TokenizerOptions], tried: Sequence[Candidate]
) -> list[Candidate]:
    """Train what is requested, and return each tokenizer that has not been tried yet."""
    if not requests:
        return []
    sample_bytes = int(setup.options.sample_bytes)
    trained = train_unsaved(
        setup.splits,
        setup.tokenizers_output,
        [replace(r, sample_bytes=min(sample_bytes, _MAX_SAMPLE_BYTES)) for r in requests],
        {candidate.name for candidate in tried},
        setup.config.seed,
        setup.search_folder,
        setup.progress,
    )
    # A small corpus fills only so many tokens, and several sizes may give the same k-mers.
    distinct, new = {candidate.tokenizer.backend.to_str() for candidate in tried}, []
    for each in trained:
        if (json := each.tokenizer.backend.to_str()) not in distinct:
            distinct.add(json)
            options = replace(each.options, sample_bytes=sample_bytes)
            new.append(Candidate(each.tokenizer, options, each.profile))
    return new
