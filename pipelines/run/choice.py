"""This module chooses among only the tokenizers that were asked for: by `rank`, or by bigram."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pipelines.compare.result import Measurement
from pipelines.gpt.training.options import Budget, LaunchOptions, ModelOptions
from pipelines.outputs import RANKING_FOLDER, OverwritePolicy
from pipelines.pretrain.api import rough_plan
from pipelines.pretrain.options import PretrainRequest
from pipelines.rank.api import OUTPUT_KIND, estimate_plan, rank_on_splits
from pipelines.rank.options import RankOptions, RankRequest
from pipelines.run.candidates import CHOOSING_SHARE, Candidate, Choice, Measured
from tokenizer_training.corpus.split import Splits
from tokenizer_training.progress import Progress, Step
from tokenizer_training.store.folders import check_output

CHOICE_METHODS = ("auto", "rank", "bigram")


def choose_among(
    method: str,
    splits: Splits,
    candidates: Sequence[Candidate],
    rows: Sequence[Measurement],
    folder: Path,
    request: PretrainRequest,
    policy: OverwritePolicy,
    progress: Progress,
) -> Choice:
    """Choose one of the candidates, given the row that the comparison measured for each."""
    measured = {}
    for candidate, row in zip(candidates, rows, strict=True):
        bits = row.bigram_bits_per_byte
        measured_by = None if bits is None else "bigram"
        measured[row.tokenizer] = Measured(candidate, row.bytes_per_token, measured_by, bits, bits)

    def choice(row: Measurement, method: str, reason: str) -> Choice:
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
        return _choose_by_rank(splits, measured, rankable, folder, request, policy, progress)
    if best.bigram_bits_per_byte is None:
        reason = "It needs the fewest tokens. The text is too short for a bigram model."
        return choice(best, "bigram", reason)
    return choice(best, "bigram", "Of the candidates, it has the lowest bigram bits per byte.")


def _choose_by_rank(
    splits: Splits,
    measured: Mapping[str, Measured],
    rankable: Sequence[str],
    folder: Path,
    request: PretrainRequest,
    policy: OverwritePolicy,
    progress: Progress,
) -> Choice:
    progress(Step("Planning"))
    started, budget = time.perf_counter(), None
    tokenizers = {name: entry.candidate.tokenizer for name, entry in measured.items()}
    if minutes := request.budget.minutes:
        options, model = RankOptions(minutes=CHOOSING_SHARE * minutes), ModelOptions()
        budget = Budget(minutes=round((1 - CHOOSING_SHARE) * minutes, 6))
    else:
        first = tokenizers[rankable[0]]
        final = rough_plan(splits, first, replace(request, launch=LaunchOptions()))
        flops = CHOOSING_SHARE * final.steps * final.flops_per_step(first.vocab_size)
        plan = estimate_plan(splits, [tokenizers[name] for name in rankable], flops=flops)
        options = RankOptions(steps=plan.steps)
        model = ModelOptions(size=plan.size, context=plan.context)
    check_output(out := folder / RANKING_FOLDER, OUTPUT_KIND, overwrite=policy.overwrite)
    rank_request = RankRequest(options, model, "validation", request.seed, started, request.budget)
    ranking = rank_on_splits(splits, [*tokenizers.values()], out, rank_request, progress)
    ranked = {name: replace(entry, relative_score=None) for name, entry in measured.items()}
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
        budget=budget,
    )
