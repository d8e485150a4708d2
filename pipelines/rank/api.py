"""`rank`: the same small GPT on each tokenizer, under several seeds."""

import os
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pipelines.gpt.training.options import ModelOptions, refuse_launcher
from pipelines.gpt.training.plan import Plan, flops_per_step
from pipelines.gpt.training.planning import TokenEstimate, time_to_train
from pipelines.outputs import write_results
from pipelines.rank.candidates import SCORED_BYTES, select_candidates
from pipelines.rank.options import RankOptions, RankRequest
from pipelines.rank.planning import EqualBudgetPlanner, StepTimer
from pipelines.rank.result import RankResult
from pipelines.rank.summary import summarize_ranking
from pipelines.rank.training import RankingRun
from tokenizer_training.corpus.options import HoldoutOptions, ReadOptions
from tokenizer_training.corpus.sources import CorpusLike
from tokenizer_training.corpus.split import Splits, read_splits
from tokenizer_training.errors import UserError, require_one_of, require_seed
from tokenizer_training.formatting import join_names
from tokenizer_training.loading.arguments import TokenizersLike, load_tokenizers
from tokenizer_training.loading.base import BaseTokenizer
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Progress, silent
from tokenizer_training.store.folders import check_output, lock_output, write_json
from tokenizer_training.store.provenance import (
    PROVENANCE_FILE,
    Provenance,
    library_versions,
    read_provenance,
)

KIND = "ranking"
_SECONDS_TO_START_WORKERS, _TIMING_SECONDS = 15, 0.4


def rank(
    *corpora: CorpusLike,
    tokenizers: TokenizersLike,
    out: str | os.PathLike[str],
    options: RankOptions | None = None,
    model: ModelOptions | None = None,
    split: str = "validation",
    reading: ReadOptions | None = None,
    holding: HoldoutOptions | None = None,
    seed: int = 0,
    overwrite: bool = False,
    progress: Progress = silent,
) -> RankResult:
    """Pretrain the same small GPT on each tokenizer, and rank them on held-out text.

    Writes `results.json` in `out`. Every finished model's scores stay there, so the same call
    goes on after an interruption, and one with another budget can confirm this one.
    """
    started = time.perf_counter()
    require_seed(seed)
    require_one_of("--split", split, ("validation", "test"))
    refuse_launcher("rank", "It starts its own processes.")
    folder = Path(out).expanduser()
    check_output(folder, KIND, overwrite=overwrite)
    candidates = load_tokenizers(tokenizers)
    splits = read_splits(corpora, reading, holding, progress)
    earlier = read_provenance(folder)
    if earlier and not overwrite and (changes := earlier.differences(_provenance(splits))):
        raise UserError(
            f"{folder} holds a ranking that differs in {join_names(changes)}. Choose another --out, or "
            "add --overwrite to replace it."
        )
    asked = RankRequest(options or RankOptions(), model or ModelOptions(), split, seed, started)
    return rank_on_splits(splits, candidates, folder, asked, progress)


def rank_on_splits(
    splits: Splits,
    candidates: Sequence[BaseTokenizer],
    folder: Path,
    asked: RankRequest,
    progress: Progress,
) -> RankResult:
    """The caller has checked that `folder` may be written."""
    field = select_candidates(splits, asked.split, candidates, asked.seed, progress)
    with lock_output(folder, KIND, overwrite=True) as work:
        contest = RankingRun(field, asked, work, progress)
        result = summarize_ranking(contest, contest.hold())
        write_results(folder, result)
        provenance = _provenance(splits)
        write_json(
            folder / PROVENANCE_FILE,
            replace(provenance, settings=provenance.settings | asked.settings),
        )
    return result


def _provenance(splits: Splits) -> Provenance:
    return Provenance(
        kind=KIND,
        settings=splits.settings,
        sources=splits.train.sources,
        libraries=library_versions("tokenizers", "torch", "transformers", "accelerate"),
    )


def estimate_plan(
    splits: Splits, tokenizers: Sequence[HFTokenizer], *, minutes: float = 0, flops: float = 0
) -> Plan:
    """Estimate the plan that a ranking would get from a budget in either minutes or FLOPs."""
    from pipelines.gpt.device import detect_machine, worker_environments

    machine, options = detect_machine(1), RankOptions()
    workers = len(worker_environments(None, len(tokenizers) * options.seeds)) if minutes else 1
    budget = time_to_train(60 * minutes, _SECONDS_TO_START_WORKERS) if minutes else flops

    def step_costs(plan: Plan, vocab_sizes: Sequence[int]) -> Sequence[float]:
        if minutes:
            return StepTimer(plan, vocab_sizes, machine, _TIMING_SECONDS, workers)(silent)
        return [flops_per_step(plan, size) for size in vocab_sizes]

    planner = EqualBudgetPlanner(
        model=ModelOptions(),
        options=options,
        machine=machine,
        workers=workers,
        scored_bytes=min(SCORED_BYTES, splits.validation.bytes),
        pace=step_costs,
        seconds_left=lambda _: budget,
    )
    estimates = {
        tokenizer.name: TokenEstimate.of(splits.train, tokenizer) for tokenizer in tokenizers
    }
    return planner.plan(estimates).leading
