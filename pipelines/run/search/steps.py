"""This module runs the search: it screens one axis at a time, and then ranks the finalists."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pipelines.gpt.training.options import Budget
from pipelines.gpt.training.plan import Plan
from pipelines.outputs import RANKING_FOLDER, TOKENIZERS_FOLDER, OverwritePolicy
from pipelines.pretrain.api import rough_plan
from pipelines.pretrain.options import PretrainRequest
from pipelines.rank.api import OUTPUT_KIND as RANKING_KIND
from pipelines.run.candidates import CHOOSING_SHARE, Candidate, Choice, Measured, default_candidate
from pipelines.run.search import axes
from pipelines.run.search.decision import choose_by_models, choose_by_ngrams
from pipelines.run.search.finalists import (
    MIN_TRIAL_STEPS,
    plan_trials,
    rank_finalists,
    select_finalists,
)
from pipelines.run.search.screening import Predictions, Screen, TargetModel
from pipelines.train_tokenizers.api import train_drafts, train_tokenizers_on_splits
from pipelines.train_tokenizers.result import TrainedTokenizer
from tokenizer_training.corpus.split import Splits
from tokenizer_training.formatting import pluralize
from tokenizer_training.progress import Note, Progress, Step
from tokenizer_training.store.cache import cached_result
from tokenizer_training.store.fingerprints import fingerprint
from tokenizer_training.store.folders import WORK_FOLDER, check_output
from tokenizer_training.training.options import TokenizerOptions

# The smaller vocabularies that a search tries hardly change with more text than this.
_MAX_DRAFT_SAMPLE_BYTES = 10_000_000


def search_folder(run_folder: Path) -> Path:
    """Return the folder in which a run's search keeps its tokenizers, scores and plans."""
    return run_folder / WORK_FOLDER / "search"


@dataclass(frozen=True)
class Search:
    """A search looks for the tokenizer with which the run's model needs the fewest bits per byte.

    Each tokenizer, score and plan is stored as it is made, so the same search resumes.
    """

    splits: Splits
    options: TokenizerOptions
    request: PretrainRequest
    folder: Path
    policy: OverwritePolicy
    progress: Progress

    def choose(self, asked: Sequence[Candidate]) -> Choice:
        """Search from the tokenizers that the options asked for. At least one must be lossless."""
        lossy = {c.name: Measured(c, None) for c in asked if c.tokenizer.is_lossy_by_design}
        asked = [candidate for candidate in asked if candidate.name not in lossy]
        started, default = time.perf_counter(), default_candidate(asked)
        self.progress(Step("Planning"))
        held_out = [text for text in (self.splits.validation, self.splits.test) if len(text)]
        work, target = search_folder(self.folder), self._plan_target(default)
        screen = Screen(target, self.splits.train, held_out, self.request.seed, work)
        candidates, reference = self._screen_axes(screen, asked, default)
        predictions = self._predict(screen, candidates)
        self.progress(Note(f"Screened {pluralize(len(candidates), 'tokenizer')} with n-grams."))

        finalists = select_finalists(candidates, reference, predictions[0].scores)
        rounds, skipped = None, ""
        if len(finalists) > 1:
            plan = self._stored_plan(
                [candidate.tokenizer.fingerprint for candidate in finalists],
                lambda: plan_trials(self.splits, finalists, target, time.perf_counter() - started),
            )
            if plan.steps >= MIN_TRIAL_STEPS:
                folders = work / "finalists", self.folder / RANKING_FOLDER
                check_output(folders[1], RANKING_KIND, overwrite=self.policy.overwrite)
                rounds = rank_finalists(
                    self.splits, finalists, plan, self.request, folders, self.progress
                )
            else:
                skipped = (
                    f"No small models were trained: {CHOOSING_SHARE:.0%} of the budget gives each "
                    f"{pluralize(plan.steps, 'step')} of the {MIN_TRIAL_STEPS} needed."
                )
        if rounds:
            choice = choose_by_models(candidates, reference, predictions[0], rounds)
        else:
            choice = choose_by_ngrams(candidates, predictions, skipped)
        seconds = time.perf_counter() - started
        return replace(choice, measured=choice.measured | lossy, seconds=seconds)

    def save(self, winner: Candidate) -> TrainedTokenizer:
        """Give a tokenizer that the search found a folder beside those that were asked for."""

        def without_notes(event: Note | Step) -> None:
            if isinstance(event, Step):  # The first tokenizers had the same notes.
                self.progress(event)

        out, drafts = self.folder / TOKENIZERS_FOLDER, search_folder(self.folder)
        return train_tokenizers_on_splits(
            self.splits, out, winner.options, self.request.seed, self.policy, without_notes, drafts
        ).tokenizers[0]

    def _screen_axes(
        self, screen: Screen, asked: Sequence[Candidate], default: Candidate
    ) -> tuple[list[Candidate], Candidate]:
        """Return every candidate, and the best size of the default algorithm and pre-tokenizer."""
        candidates = self._add(asked, axes.other_sizes(asked, default, self.options))
        scores = self._predict(screen, candidates)[0].scores
        sizes = [c for c in candidates if c.differs_only_in_size(default)]
        reference, known = min(sizes, key=lambda c: scores[c.name].value), len(candidates)

        candidates = self._add(candidates, axes.other_pre_tokenizers(reference, self.splits.train))
        scores = self._predict(screen, candidates)[0].scores
        base = min([reference, *candidates[known:]], key=lambda c: scores[c.name].value)
        return self._add(candidates, axes.other_algorithms(base, asked, scores)), reference

    def _add(
        self, candidates: Sequence[Candidate], requests: Sequence[TokenizerOptions]
    ) -> list[Candidate]:
        """Train what is requested, and append each tokenizer that is not a candidate yet."""
        if not requests:
            return list(candidates)
        sample_bytes = min(int(self.options.sample_bytes), _MAX_DRAFT_SAMPLE_BYTES)
        drafts = train_drafts(
            self.splits,
            self.folder / TOKENIZERS_FOLDER,
            [replace(options, sample_bytes=sample_bytes) for options in requests],
            {candidate.name for candidate in candidates},
            self.request.seed,
            search_folder(self.folder),
            self.progress,
        )
        # A small corpus fills only so many tokens, and several sizes may give the same k-mers.
        distinct = {candidate.tokenizer.backend.to_str() for candidate in candidates}
        added = []
        for draft in drafts:
            if (json := draft.tokenizer.backend.to_str()) not in distinct:
                distinct.add(json)
                options = replace(draft.options, sample_bytes=self.options.sample_bytes)
                added.append(Candidate(draft.tokenizer, options, draft.profile))
        return [*candidates, *added]

    def _predict(self, screen: Screen, candidates: Sequence[Candidate]) -> list[Predictions]:
        return screen.predict({c.name: c.tokenizer for c in candidates}, self.progress)

    def _plan_target(self, default: Candidate) -> TargetModel:
        request, tokenizer = self.request, default.tokenizer
        if minutes := request.budget.minutes:
            request = replace(request, budget=Budget(minutes=(1 - CHOOSING_SHARE) * minutes))
        plan = self._stored_plan(
            tokenizer.fingerprint, lambda: rough_plan(self.splits, tokenizer, request)
        )
        return TargetModel(plan, tokenizer.vocab_size, self.request.budget, self.splits.train.bytes)

    def _stored_plan(self, tokenizers: object, make: Callable[[], Plan]) -> Plan:
        """A plan for a budget in minutes depends on the clock, and a resumed search must agree."""
        text = self.splits.train.sources, self.splits.settings
        key = fingerprint(text, self.request.settings, tokenizers)
        return cached_result(search_folder(self.folder) / f"plan-{key}.json", key, Plan, make)
