"""This module chooses among only the tokenizers that were asked for: by `rank`, or by bigram."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from pipelines.compare.result import Measurement
from pipelines.gpt.training.options import Budget, LaunchOptions, ModelOptions
from pipelines.outputs import RANKING_FOLDER
from pipelines.pretrain.api import rough_plan
from pipelines.rank.api import OUTPUT_KIND, estimate_plan, rank_on_splits
from pipelines.rank.options import RankOptions, RankRequest
from pipelines.run.candidates import CHOOSING_SHARE, Candidate, Choice, Measured, RunSetup
from tokenizer_training.analysis.standings import group_by_size
from tokenizer_training.progress import Step

CHOICE_METHODS = ("auto", "rank", "bigram")


def choose_among(
    method: str, setup: RunSetup, candidates: Sequence[Candidate], rows: Sequence[Measurement]
) -> Choice:
    """Choose one of the candidates, given the comparison's rows: theirs, then the baselines'."""
    rows, baselines, measured = rows[: len(candidates)], rows[len(candidates) :], {}
    for candidate, row in zip(candidates, rows, strict=True):
        bits = row.bigram_bits_per_byte
        measured_by = None if bits is None else "bigram"
        measured[row.tokenizer] = Measured(candidate, row.bytes_per_token, measured_by, bits)

    def choice(row: Measurement, method: str, reason: str) -> Choice:
        # Bigram scores stand for a model's only within one vocabulary size.
        groups = group_by_size({c.name: c.tokenizer.vocab_size for c in candidates})
        for name in next(group for group in groups if row.tokenizer in group):
            measured[name] = replace(measured[name], relative_score=measured[name].bits_per_byte)
        return Choice(tokenizer=row.tokenizer, method=method, reason=reason, measured=measured)

    lossless = [row for row in rows if not row.lossy]
    if len(rows) == 1:
        return choice(rows[0], "only_candidate", "It is the only candidate.")
    if not lossless:
        # Choosing by compression would reward the tokenizer that drops the most text.
        reason = "Every candidate can lose text, and this one decodes the most texts exactly."
        return choice(max(rows, key=lambda row: row.round_trip_rate), "round_trip_rate", reason)
    best = min(lossless, key=lambda row: row.bigram_bits_per_byte or -(row.bytes_per_token or 0))
    if len(lossless) == 1:
        return choice(best, "only_candidate", "It is the only candidate that loses no text.")
    if method == "rank":
        rankable = [row.tokenizer for row in lossless]
        return _choose_by_rank(setup, measured, rankable)
    if best.bigram_bits_per_byte is None:
        reason = "It needs the fewest tokens. The text is too short for a bigram model."
        return choice(best, "bigram", reason)
    reason = "Of the candidates, it has the lowest bigram bits per byte."
    for baseline in baselines:
        if (baseline.bigram_bits_per_byte or math.inf) < best.bigram_bits_per_byte:
            reason += (
                f" The baseline {baseline.tokenizer} is lower still "
                f"({baseline.bigram_bits_per_byte:.3f} against {best.bigram_bits_per_byte:.3f}), "
                "but a baseline is never chosen."
            )
    return choice(best, "bigram", reason)


def budget_after_ranking(budget: Budget) -> Budget:
    """Return what a ranking leaves for the model. Only a budget in minutes is shared."""
    return (
        Budget(minutes=round((1 - CHOOSING_SHARE) * budget.minutes, 6))
        if budget.minutes
        else budget
    )


def _choose_by_rank(
    setup: RunSetup, measured: Mapping[str, Measured], rankable: Sequence[str]
) -> Choice:
    setup.progress(Step("Planning"))
    started, splits, request = time.perf_counter(), setup.splits, setup.request
    tokenizers = {name: entry.candidate.tokenizer for name, entry in measured.items()}
    if minutes := request.budget.minutes:
        options, model = RankOptions(minutes=CHOOSING_SHARE * minutes), ModelOptions()
    else:
        first = tokenizers[rankable[0]]
        final = rough_plan(splits, first, replace(request, launch=LaunchOptions()))
        flops = CHOOSING_SHARE * final.steps * final.flops_per_step(first.vocab_size)
        plan = estimate_plan(splits, [tokenizers[name] for name in rankable], flops=flops)
        options = RankOptions(steps=plan.steps)
        model = ModelOptions(size=plan.size, context=plan.context)
    out = setup.output.child(RANKING_FOLDER, OUTPUT_KIND)
    rank_request = RankRequest(options, model, "validation", request.seed, started, request.budget)
    ranking = rank_on_splits(splits, [*tokenizers.values()], out, rank_request, setup.progress)
    ranked = dict(measured)
    for row in ranking.results:
        ranked[row.tokenizer] = ranked[row.tokenizer].with_rank(row, row.bits_per_byte)
    leader = ranking.results[0].tokenizer
    reason = "It won the ranking by small models."
    if ranking.winner != leader:
        reason = "It scored best in a ranking by small models, though it is not a clear winner."
    return Choice(
        tokenizer=leader,
        method="rank",
        reason=reason,
        measured=ranked,
        ranking=ranking,
        budget=budget_after_ranking(request.budget),
    )
