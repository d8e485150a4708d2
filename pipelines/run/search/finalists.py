"""This module ranks a search's finalists with small models, and confirms it with new seeds."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pipelines.gpt.training.options import ModelOptions
from pipelines.gpt.training.plan import Plan
from pipelines.pretrain.options import PretrainRequest
from pipelines.rank.api import estimate_plan, rank_on_splits
from pipelines.rank.options import RankOptions, RankRequest
from pipelines.rank.result import RankResult
from pipelines.run.candidates import CHOOSING_SHARE, Candidate
from pipelines.run.search.screening import TargetModel
from tokenizer_training.analysis.intervals import Estimate
from tokenizer_training.corpus.split import Splits
from tokenizer_training.progress import Progress

# With fewer steps a model is well behind the n-gram models, and ranks tokenizers no better.
MIN_TRIAL_STEPS = 200
_MAX_FINALISTS, _MAX_PREDICTED_GAP = 4, 0.05
_CONFIRMING_MODELS = 2 * RankOptions().seeds


def select_finalists(
    candidates: Sequence[Candidate], reference: Candidate, predicted: Mapping[str, Estimate]
) -> list[Candidate]:
    """Return `reference`, and the most promising candidates that small models can judge beside it.

    A short run is biased between vocabulary sizes, so those are left to the screen.
    """
    leader, *_ = ordered = sorted(candidates, key=lambda c: predicted[c.name].value)
    rivals = [
        c
        for c in ordered
        if c.name != reference.name
        and (c.requested_size == reference.requested_size or c.is_domain_baseline or c is leader)
        and predicted[c.name].value < (1 + _MAX_PREDICTED_GAP) * predicted[leader.name].value
    ]
    # N-gram models misjudge algorithms the most, so close pre-tokenizers must not crowd them out.
    other_algorithm = [c for c in rivals if c.algorithm != reference.algorithm][:1]
    by_name = {c.name: c for c in (reference, *other_algorithm, *rivals)}
    return [*by_name.values()][:_MAX_FINALISTS]


def plan_trials(
    splits: Splits, finalists: Sequence[Candidate], target: TargetModel, elapsed_seconds: float
) -> Plan:
    """Plan each model of both rounds, within what is left of the search's share of the budget."""
    first_round = len(finalists) if len(finalists) > 2 else 0
    share = _CONFIRMING_MODELS / (_CONFIRMING_MODELS + first_round)
    pair = [candidate.tokenizer for candidate in finalists[:2]]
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
    splits: Splits,
    finalists: Sequence[Candidate],
    plan: Plan,
    request: PretrainRequest,
    folders: tuple[Path, Path],
    progress: Progress,
) -> Rounds:
    """Rank the finalists, and then their leader against the first of them, or the runner-up."""
    tokenizers = {candidate.name: candidate.tokenizer for candidate in finalists}

    def rank(names: Sequence[str], options: RankOptions, seed: int, folder: Path) -> RankResult:
        model, now = ModelOptions(size=plan.size), time.perf_counter()
        rank_request = RankRequest(options, model, "validation", seed, now, request.budget)
        return rank_on_splits(
            splits, [tokenizers[n] for n in names], folder, rank_request, progress
        )

    first, pair = None, list(tokenizers)
    if len(finalists) > 2:
        first = rank(pair, RankOptions(steps=plan.steps, seeds=1), request.seed, folders[0])
        leader, runner_up, *_ = (row.tokenizer for row in first.results)
        pair = [pair[0], runner_up if leader == pair[0] else leader]
    new_seed = (request.seed + 1) % 2**32
    return Rounds(first, rank(pair, RankOptions(steps=plan.steps), new_seed, folders[1]))
