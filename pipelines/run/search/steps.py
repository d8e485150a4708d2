"""This module runs the search: it screens one axis at a time, and then ranks the finalists."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pipelines.gpt.training.plan import Plan
from pipelines.gpt.training.planning import time_to_train
from pipelines.outputs import TOKENIZERS_FOLDER
from pipelines.pretrain.api import rough_plan
from pipelines.run.candidates import (
    Candidate,
    Choice,
    Measured,
    RunSetup,
    default_candidate,
)
from pipelines.run.choice import budget_after_ranking
from pipelines.run.search import axes
from pipelines.run.search.decision import choose_by_models, choose_by_ngrams
from pipelines.run.search.finalists import (
    MIN_TRIAL_STEPS,
    plan_trials,
    rank_finalists,
    select_finalists,
)
from pipelines.run.search.screening import Screen, Screened, TargetModel
from pipelines.train_tokenizers.api import OUTPUT_KIND, train_drafts, train_tokenizers_on_splits
from pipelines.train_tokenizers.result import TrainedTokenizer
from tokenizer_training.errors import UserError
from tokenizer_training.formatting import pluralize
from tokenizer_training.progress import Note, Step
from tokenizer_training.store.fingerprints import fingerprint
from tokenizer_training.store.folders import WORK_FOLDER
from tokenizer_training.store.results import cached_result
from tokenizer_training.training.options import TokenizerOptions

# More text would take most of a short budget. The winner is then trained on the whole sample.
_MAX_DRAFT_SAMPLE_BYTES = 10_000_000
_MAX_OVERRUN = 1.1


def search_folder(run_folder: Path) -> Path:
    """Return the folder in which a run's search keeps its tokenizers, scores and plans."""
    return run_folder / WORK_FOLDER / "search"


@dataclass(frozen=True)
class Search:
    """A search looks for the tokenizer with which the run's model needs the fewest bits per byte.

    Each tokenizer, score and plan is stored as it is made, so the same search resumes.
    """

    setup: RunSetup

    def choose(self, asked: Sequence[Candidate]) -> Choice:
        """Search from the tokenizers that the options asked for. At least one must be lossless."""
        setup, started, work = (
            self.setup,
            time.perf_counter(),
            search_folder(self.setup.output.path),
        )
        lossless = [candidate for candidate in asked if not candidate.tokenizer.is_lossy_by_design]
        setup.progress(Step("Planning"))
        target = self._plan_target(default_candidate(lossless))
        screened = self._screen_each_axis(target, lossless)
        setup.progress(
            Note(f"Screened {pluralize(len(screened.candidates), 'tokenizer')} with n-grams.")
        )

        if len(finalists := select_finalists(screened)) == 1:
            choice = choose_by_ngrams(screened, "")
        else:
            elapsed = time.perf_counter() - started
            plan = self._stored_plan(
                finalists, lambda: plan_trials(setup.splits, finalists, target, elapsed)
            )
            if plan.steps >= MIN_TRIAL_STEPS:
                choice = choose_by_models(screened, rank_finalists(setup, finalists, plan, work))
            else:
                remark = (
                    f"No small models were trained: the budget gives each {plan.steps:,} of the "
                    f"{MIN_TRIAL_STEPS} steps needed."
                )
                choice = choose_by_ngrams(screened, remark)
        lossy = {c.name: Measured(c, None) for c in asked if c not in lossless}
        seconds = time.perf_counter() - started
        self._warn_if_slow(seconds)
        return replace(choice, measured=choice.measured | lossy, seconds=seconds)

    def save(self, winner: Candidate) -> TrainedTokenizer:
        """Give a tokenizer that the search found a folder beside those that were asked for."""
        setup = self.setup

        def without_notes(event: Note | Step) -> None:
            if isinstance(event, Step):  # The first tokenizers had the same notes.
                setup.progress(event)

        return train_tokenizers_on_splits(
            setup.splits,
            setup.output.child(TOKENIZERS_FOLDER, OUTPUT_KIND),
            winner.options,
            setup.request.seed,
            without_notes,
            drafts=search_folder(setup.output.path),
        ).tokenizers[0]

    def _screen_each_axis(self, target: TargetModel, asked: Sequence[Candidate]) -> Screened:
        """Vary the size, then the pre-tokenizer, then the algorithm, each from the best so far."""
        setup, splits, default = self.setup, self.setup.splits, default_candidate(asked)
        held_out = [text for text in (splits.validation, splits.test) if len(text)]
        screen = Screen(
            target, splits.train, held_out, setup.request.seed, search_folder(setup.output.path)
        )

        def predict(candidates: list[Candidate]) -> Screened:
            tokenizers = {candidate.name: candidate.tokenizer for candidate in candidates}
            validation, *test = screen.predict(tokenizers, setup.progress)
            return Screened(candidates, validation, test[0] if test else None, default)

        screened = predict(
            [*asked, *self._train(axes.other_sizes(asked, default, setup.options), asked)]
        )
        resized, tried = screened.resized, screened.candidates
        try:
            recut = self._train(axes.other_pre_tokenizers(resized, splits.train), tried)
        except UserError as error:  # With another pre-tokenizer, a special token may be a word.
            setup.progress(Note(f"No other pre-tokenizer was tried. With one of them, {error}"))
            recut = []
        screened = predict(tried := [*tried, *recut])
        scores = screened.validation.scores
        best = min([resized, *recut], key=lambda candidate: scores[candidate.name].value)
        requests = axes.other_algorithms(best, asked, scores)
        return predict([*tried, *self._train(requests, tried)])

    def _train(
        self, requests: Sequence[TokenizerOptions], tried: Sequence[Candidate]
    ) -> list[Candidate]:
        """Train what is requested, and return each tokenizer that has not been tried yet."""
        if not requests:
            return []
        setup, sample_bytes = self.setup, int(self.setup.options.sample_bytes)
        drafts = train_drafts(
            setup.splits,
            setup.output.child(TOKENIZERS_FOLDER, OUTPUT_KIND),
            [replace(r, sample_bytes=min(sample_bytes, _MAX_DRAFT_SAMPLE_BYTES)) for r in requests],
            {candidate.name for candidate in tried},
            setup.request.seed,
            search_folder(setup.output.path),
            setup.progress,
        )
        # A small corpus fills only so many tokens, and several sizes may give the same k-mers.
        distinct, new = {candidate.tokenizer.backend.to_str() for candidate in tried}, []
        for draft in drafts:
            if (json := draft.tokenizer.backend.to_str()) not in distinct:
                distinct.add(json)
                options = replace(draft.options, sample_bytes=sample_bytes)
                new.append(Candidate(draft.tokenizer, options, draft.profile))
        return new

    def _plan_target(self, default: Candidate) -> TargetModel:
        splits, request, tokenizer = self.setup.splits, self.setup.request, default.tokenizer
        remaining = replace(request, budget=budget_after_ranking(request.budget))
        plan = self._stored_plan([default], lambda: rough_plan(splits, tokenizer, remaining))
        return TargetModel(plan, tokenizer.vocab_size, request.budget, splits.train.bytes)

    def _stored_plan(self, candidates: Sequence[Candidate], make: Callable[[], Plan]) -> Plan:
        """A plan for a budget in minutes depends on the clock, and a resumed search must agree."""
        setup, tokenizers = self.setup, [c.tokenizer.fingerprint for c in candidates]
        text = setup.splits.train.sources, setup.splits.settings
        key = fingerprint(text, setup.request.settings, tokenizers)
        return cached_result(search_folder(setup.output.path) / f"plan-{key}.json", key, Plan, make)

    def _warn_if_slow(self, seconds: float) -> None:
        allowed = 60 * (self.setup.request.budget.minutes or 0)
        if allowed and seconds + time_to_train(allowed, seconds) > _MAX_OVERRUN * allowed:
            message = (
                f"The search took {seconds:,.0f} s of the {allowed:,.0f} s allowed, so the run "
                "will take longer. It is quicker with a --vocab-size, or with --choose-by bigram."
            )
            self.setup.progress(Note(message))
