"""This module ranks a search's finalists with small models, and confirms it with new seeds."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path

from pipelines.gpt.training.options import ModelOptions
from pipelines.gpt.training.plan import Plan
from pipelines.outputs import RANKING_FOLDER, OutputFolder
from pipelines.rank.api import OUTPUT_KIND, estimate_plan, rank_on_splits
from pipelines.rank.options import RankOptions, RankRequest
from pipelines.rank.result import RankResult
from pipelines.run.candidates import CHOOSING_SHARE, Candidate, RunSetup
from pipelines.run.search.screening import Screened, TargetModel
from tokenizer_training.corpus.split import Splits

# With fewer steps a model is well behind the n-gram models, and ranks tokenizers no better.
MIN_TRIAL_STEPS = 200
_MAX_FINALISTS, _MAX_PREDICTED_GAP = 4, 0.05
_CONFIRMING_MODELS = 2 * RankOptions().seeds


def select_finalists(screened: Screened) -> list[Candidate]:
    """Return the default at its best size, and the best others that small models can judge.

    A short run is biased between vocabulary sizes, so those are left to the n-grams.
    """
    scores = {c: screened.validation.scores[c.name].value for c in screened.candidates}
    ordered, resized = sorted(scores, key=scores.__getitem__), screened.resized
    rivals = [
        c
        for c in ordered
        if not c.differs_only_in_size(resized) or (c.is_domain_baseline and c is not resized)
        if c.requested_size == resized.requested_size or c.is_domain_baseline or c is ordered[0]
        if scores[c] < (1 + _MAX_PREDICTED_GAP) * scores[ordered[0]]
    ]
    # N-gram models misjudge algorithms the most, so close pre-tokenizers must not crowd them out.
    other_algorithm = [c for c in rivals if c.algorithm != resized.algorithm][:1]
    return list(dict.fromkeys([resized, *other_algorithm, *rivals]))[:_MAX_FINALISTS]


def plan_trials(
    splits: Splits, finalists: Sequence[Candidate], target: TargetModel, elapsed_seconds: float
) -> Plan:
    """Plan each model of both rounds, within what is left of the search's share of the budget."""
    first_round = len(finalists) if len(finalists) > 2 else 0
    share = _CONFIRMING_MODELS / (_CONFIRMING_MODELS + first_round)
    # A ranking's steps are those of its largest vocabulary.
    pair = sorted((c.tokenizer for c in finalists), key=attrgetter("vocab_size"))[-2:]
    if minutes := target.budget.minutes:
        minutes_left = max(CHOOSING_SHARE * minutes - elapsed_seconds / 60, 0.001)
        return estimate_plan(splits, pair, minutes=share * minutes_left)
    flops = target.plan.steps * target.plan.flops_per_step(target.vocab_size)
    return estimate_plan(splits, pair, flops=share * CHOOSING_SHARE * flops)


@dataclass(frozen=True)
class Rounds:
    """These are the two rankings of a search."""

    first: RankResult | None
    """One model for each finalist. It is left out if there are only two."""
    confirming: RankResult
    """The leader and its rival, with seeds that did not select them."""


def rank_finalists(
    setup: RunSetup, finalists: Sequence[Candidate], plan: Plan, work: Path
) -> Rounds:
    """Rank the finalists, and then their leader against the first of them, or the runner-up."""
    request, out = setup.request, setup.output.child(RANKING_FOLDER, OUTPUT_KIND)
    tokenizers = {candidate.name: candidate.tokenizer for candidate in finalists}

    def rank(
        names: Sequence[str], options: RankOptions, seed: int, folder: OutputFolder
    ) -> RankResult:
        model, now = ModelOptions(size=plan.size), time.perf_counter()
        rank_request = RankRequest(options, model, "validation", seed, now, request.budget)
        return rank_on_splits(
            setup.splits, [tokenizers[n] for n in names], folder, rank_request, setup.progress
        )

    first, pair = None, list(tokenizers)
    if len(finalists) > 2:
        scratch = OutputFolder(work / "finalists", OUTPUT_KIND, overwrite=True)
        first = rank(pair, RankOptions(steps=plan.steps, seeds=1), request.seed, scratch)
        leader, runner_up, *_ = (row.tokenizer for row in first.results)
        pair = [pair[0], runner_up if leader == pair[0] else leader]
    new_seed = (request.seed + 1) % 2**32
    return Rounds(first, rank(pair, RankOptions(steps=plan.steps), new_seed, out))
