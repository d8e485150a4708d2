"""This module chooses the tokenizer to pretrain on: by `rank`, or else by the bigram score."""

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
from pipelines.rank.api import OUTPUT_KIND, estimate_plan, rank_on_splits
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
_RANKING_SHARE = 0.4
# With fewer steps a model is well behind the bigram model, and ranks tokenizers no better.
_MIN_STEPS = 300


@dataclass(frozen=True)
class Choice:
    """A `Choice` names the chosen tokenizer, and says how and why it was chosen."""

    tokenizer: str
    method: str
    reason: str
    request: PretrainRequest
    """The request for pretraining, with what is left of the budget."""
    ranking: RankResult | None = None


def choose_tokenizer(
    method: str,
    splits: Splits,
    candidates: Sequence[HFTokenizer],
    rows: Sequence[Measurement],
    folder: Path,
    request: PretrainRequest,
    policy: OverwritePolicy,
    progress: Progress,
) -> Choice:
    """Choose one of the candidates, given the row that the comparison measured for each."""
    lossless = {row.tokenizer: row for row in rows if not row.lossy}
    if len(rows) == 1:
        return Choice(rows[0].tokenizer, "only_candidate", "It is the only candidate.", request)
    if not lossless:
        # Choosing by compression would reward the tokenizer that drops the most text.
        best = max(rows, key=lambda row: row.round_trip_rate)
        reason = "Every candidate can lose text, and this one decodes the most texts exactly."
        return Choice(best.tokenizer, "round_trip_rate", reason, request)
    best = min(
        lossless.values(), key=lambda row: row.bigram_bits_per_byte or -(row.bytes_per_token or 0)
    )
    if len(lossless) == 1:
        reason = "It is the only candidate that loses no text."
        return Choice(best.tokenizer, "only_candidate", reason, request)
    reason = "It has the lowest bigram bits per byte."
    if best.bigram_bits_per_byte is None:
        reason = "It needs the fewest tokens. The text is too short for a bigram model."
    if method == "bigram":
        return Choice(best.tokenizer, "bigram", reason, request)

    progress(Step("Planning"))
    started = time.perf_counter()
    request = replace(request, started=started)
    rankable = [candidate for candidate in candidates if candidate.name in lossless]
    text_key = splits.train.sources, splits.settings
    plan = cached_result(
        folder / WORK_FOLDER / "choice.json",
        fingerprint(text_key, request.settings, [candidate.fingerprint for candidate in rankable]),
        Plan,
        lambda: _affordable_plan(splits, rankable, request),
    )
    if method == "auto" and plan.steps < _MIN_STEPS:
        reason += (
            f" A ranking with three seeds was skipped: on this text, {_RANKING_SHARE:.0%} of the "
            f"budget gives each model {pluralize(plan.steps, 'step')} of the {_MIN_STEPS} needed."
        )
        return Choice(best.tokenizer, "bigram", reason, request)

    options = RankOptions(steps=plan.steps)
    model = ModelOptions(size=plan.size, context=plan.context)
    remaining = replace(request, started=None)
    if minutes := request.budget.minutes:
        options, model = RankOptions(minutes=_RANKING_SHARE * minutes), ModelOptions()
        budget = Budget(minutes=round((1 - _RANKING_SHARE) * minutes, 6))
        remaining = replace(remaining, budget=budget)
    check_output(folder / "ranking", OUTPUT_KIND, overwrite=policy.overwrite)
    rank_request = RankRequest(options, model, "validation", request.seed, started, request.budget)
    ranking = rank_on_splits(splits, candidates, folder / "ranking", rank_request, progress)
    leader = ranking.results[0].tokenizer
    reason = "It won the ranking by small models."
    if ranking.winner != leader:
        reason = "It scored best in a ranking by small models, though it is not a clear winner."
    return Choice(leader, "rank", reason, remaining, ranking)


def _affordable_plan(
    splits: Splits, tokenizers: Sequence[HFTokenizer], request: PretrainRequest
) -> Plan:
    """Estimate the plan that a ranking would get from its share of the budget."""
    if minutes := request.budget.minutes:
        return estimate_plan(splits, tokenizers, minutes=minutes * _RANKING_SHARE)
    flops = planned_flops(splits, tokenizers[0], request)
    return estimate_plan(splits, tokenizers, flops=flops * _RANKING_SHARE)
