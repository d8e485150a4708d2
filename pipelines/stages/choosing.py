"""Which tokenizer `run` pretrains on: by `rank` if the budget buys one, or else by the bigram."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pipelines.gpt import costs
from pipelines.gpt.fair_plans import FairPlanner
from pipelines.gpt.options import Budget, ModelOptions, RankOptions
from pipelines.gpt.planning import TextFacts, time_to_train
from pipelines.gpt.trials import Timing
from pipelines.results.comparison import Measurement
from pipelines.results.models import Plan
from pipelines.results.ranking import RankResult
from pipelines.stages import rank
from pipelines.stages.outputs import Leave
from pipelines.stages.pretraining.planner import Planner
from pipelines.stages.pretraining.request import Request
from pipelines.stages.ranking.contest import RankRequest
from pipelines.stages.ranking.entrants import SCORED_BYTES
from pipelines.stages.remembering import remembered
from tokenizer_training.corpus.split import Split
from tokenizer_training.loading.hugging_face import HuggingFaceCodec
from tokenizer_training.progress import Progress, Step, silent
from tokenizer_training.store.fingerprints import fingerprint
from tokenizer_training.store.folders import WORK_FOLDER, check_output
from tokenizer_training.wording import counted

WAYS = ("auto", "rank", "bigram")
_SHARE_FOR_RANKING = 0.4
# With fewer, a model is well behind the bigram, and its opinion is worth no more.
_FEWEST_STEPS = 300
_SECONDS_TO_START_WORKERS, _TIMING_SECONDS = 15, 0.4


@dataclass(frozen=True)
class Choice:
    tokenizer: str
    by: str
    reason: str
    request: Request
    """With what is left of the budget."""
    ranking: RankResult | None = None


def choose(
    way: str,
    split: Split,
    candidates: Sequence[HuggingFaceCodec],
    measured: Sequence[Measurement],
    folder: Path,
    request: Request,
    leave: Leave,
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
    sides = split.train.sources, split.settings
    plan = remembered(
        folder / WORK_FOLDER / "choice.json",
        fingerprint(sides, request.settings, [one.fingerprint for one in entrants]),
        Plan,
        lambda: _affordable(split, entrants, request),
    )
    if way == "auto" and plan.steps < _FEWEST_STEPS:
        why = (
            f" Ranking by three seeds was not run: on this text, {_SHARE_FOR_RANKING:.0%} of the "
            f"budget gives each model {counted(plan.steps, 'step')} of the {_FEWEST_STEPS} needed."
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
    check_output(folder / "ranking", rank.KIND, overwrite=leave.overwrite)
    asked = RankRequest(options, model, "validation", request.seed, started, request.budget)
    ranking = rank.rank_on(split, candidates, folder / "ranking", asked, progress)
    first = ranking.results[0].tokenizer
    reason = "It won the ranking by small models."
    if ranking.winner != first:
        reason = (
            "It has the lowest figure in a ranking by small models, though it is no clear winner."
        )
    return Choice(first, "rank", reason, left, ranking)


def _affordable(split: Split, entrants: Sequence[HuggingFaceCodec], request: Request) -> Plan:
    """About what a ranking would get: seconds of a time budget, and FLOPs of any other."""
    from pipelines.gpt.machine import this_machine, worker_environments

    machine, minutes = this_machine(1), request.budget.minutes
    texts = {one.name: TextFacts.of(split.train, one) for one in entrants}
    options = RankOptions(minutes=minutes)
    workers = len(worker_environments(None, len(texts) * options.seeds)) if minutes else 1
    if minutes:
        whole = 60 * minutes * _SHARE_FOR_RANKING
        amount = time_to_train(whole, _SECONDS_TO_START_WORKERS)
    else:
        text = next(iter(texts.values()))
        final = Planner(request.model, request.budget, request.launch, text, machine, 0).plan()
        amount = _SHARE_FOR_RANKING * final.steps * costs.flops_a_step(final, text.vocab_size)

    def pace(plan: Plan, sizes: Sequence[int]) -> Sequence[float]:
        if minutes:
            return Timing(plan, sizes, machine, _TIMING_SECONDS, workers)(silent)
        return [costs.flops_a_step(plan, size) for size in sizes]

    fair = FairPlanner(
        model=ModelOptions(),
        options=options,
        machine=machine,
        workers=workers,
        scored_bytes=min(SCORED_BYTES, split.validation.bytes),
        pace=pace,
        seconds_left=lambda _: amount,
    ).plan(texts)
    return fair.leading
