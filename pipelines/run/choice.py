"""Which tokenizer `run` pretrains on: by `rank` if the budget buys one, or else by the bigram."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pipelines.compare.result import Measurement
from pipelines.gpt.training.options import Budget, ModelOptions
from pipelines.gpt.training.plan import Plan
from pipelines.outputs import OverwritePolicy
from pipelines.pretrain.api import planned_flops
from pipelines.pretrain.options import PretrainRequest
from pipelines.rank.api import KIND, estimate_plan, rank_on_splits
from pipelines.rank.options import RankOptions, RankRequest
from pipelines.rank.result import RankResult
from tokenizer_training.corpus.split import Splits
from tokenizer_training.formatting import pluralize
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Progress, Step
from tokenizer_training.store.cache import cached_result
from tokenizer_training.store.fingerprints import fingerprint
from tokenizer_training.store.folders import WORK_FOLDER, check_output

CHOICE_METHODS = ("auto", "rank", "bigram")
_SHARE_FOR_RANKING = 0.4
# With fewer, a model is well behind the bigram, and its opinion is worth no more.
_MIN_STEPS = 300


@dataclass(frozen=True)
class Choice:
    tokenizer: str
    by: str
    reason: str
    request: PretrainRequest
    """With what is left of the budget."""
    ranking: RankResult | None = None


def choose_tokenizer(
    way: str,
    split: Splits,
    candidates: Sequence[HFTokenizer],
    measured: Sequence[Measurement],
    folder: Path,
    request: PretrainRequest,
    policy: OverwritePolicy,
    progress: Progress,
) -> Choice:
    """`measured` has a row for each candidate."""
    exact = [one for one in measured if not one.lossy]
    if len(exact or measured) == 1:
        reason = "It is the only one" + " that loses no text" * (len(measured) > 1)
        return Choice((exact or measured)[0].tokenizer, "only_candidate", f"{reason}.", request)
    if not exact:
        # Compression would reward the one that drops most.
        best = max(measured, key=lambda one: one.round_trip_rate)
        reason = "All can lose text, and it gives back most texts exactly."
        return Choice(best.tokenizer, "round_trip_rate", reason, request)
    best = min(exact, key=lambda one: one.bigram_bits_per_byte or one.tokens)
    by_bigram = Choice(best.tokenizer, "bigram", "It has the lowest bigram figure.", request)
    if way == "bigram":
        return by_bigram

    progress(Step("Planning"))
    started = time.perf_counter()
    request = replace(request, started=started)
    entrants = [one for one in candidates if one.name in {row.tokenizer for row in exact}]
    splits = split.train.sources, split.settings
    plan = cached_result(
        folder / WORK_FOLDER / "choice.json",
        fingerprint(splits, request.settings, [one.fingerprint for one in entrants]),
        Plan,
        lambda: _affordable_plan(split, entrants, request),
    )
    if way == "auto" and plan.steps < _MIN_STEPS:
        why = (
            f" Ranking by three seeds was not run: on this text, {_SHARE_FOR_RANKING:.0%} of the "
            f"budget gives each model {pluralize(plan.steps, 'step')} of the {_MIN_STEPS} needed."
        )
        return replace(by_bigram, reason=by_bigram.reason + why, request=request)

    options, model = (
        RankOptions(steps=plan.steps),
        ModelOptions(size=plan.size, context=plan.context),
    )
    left = replace(request, started=None)
    if minutes := request.budget.minutes:
        options, model = RankOptions(minutes=_SHARE_FOR_RANKING * minutes), ModelOptions()
        left = replace(left, budget=Budget(minutes=round((1 - _SHARE_FOR_RANKING) * minutes, 6)))
    check_output(folder / "ranking", KIND, overwrite=policy.overwrite)
    asked = RankRequest(options, model, "validation", request.seed, started, request.budget)
    ranking = rank_on_splits(split, candidates, folder / "ranking", asked, progress)
    first = ranking.results[0].tokenizer
    reason = "It won the ranking by small models."
    if ranking.winner != first:
        reason = (
            "It has the lowest figure in a ranking by small models, though it is no clear winner."
        )
    return Choice(first, "rank", reason, left, ranking)


def _affordable_plan(
    splits: Splits, tokenizers: Sequence[HFTokenizer], request: PretrainRequest
) -> Plan:
    """Estimate the plan that a ranking would get from its share of the budget."""
    if minutes := request.budget.minutes:
        return estimate_plan(splits, tokenizers, minutes=minutes * _SHARE_FOR_RANKING)
    flops = planned_flops(splits, tokenizers[0], request)
    return estimate_plan(splits, tokenizers, flops=flops * _SHARE_FOR_RANKING)
