"""`rank` pretrains the same small GPT on each tokenizer, under several seeds, and ranks them."""

import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from pipelines import keywords
from pipelines.models.arguments import load_tokenizers
from pipelines.outputs import OutputFolder
from pipelines.rank.budget import EqualBudgetPlanner, time_steps
from pipelines.rank.options import RankOptions, RankRequest
from pipelines.rank.result import RankResult
from pipelines.rank.summary import build_rank_result
from pipelines.rank.trials import MAX_SCORED_BYTES, Ranking
from pipelines.reporting.results import locations_of
from pipelines.training.options import ModelOptions, refuse_launcher
from pipelines.training.plan import Plan, TokenEstimate
from pipelines.training.planner import time_to_train
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.corpus.sources import CorpusLike
from tokenizer_training.errors import require_one_of, require_seed
from tokenizer_training.held_out.mix import MixLike
from tokenizer_training.held_out.split import HoldoutOptions, Splits, read_splits
from tokenizer_training.loading.arguments import TokenizersLike
from tokenizer_training.loading.base import AbstractTokenizer
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Progress, Step, silent
from tokenizer_training.store.provenance import Provenance, library_versions

OUTPUT_KIND = "ranking"
_WORKER_STARTUP_SECONDS, _ESTIMATE_TIMING_SECONDS = 15, 0.4


@keywords.public
def rank(
    *corpora: CorpusLike,
    tokenizers: TokenizersLike,
    out: str | os.PathLike[str],
    options: RankOptions | None = None,
    model: ModelOptions | None = None,
    split: str = "validation",
    reading: ReadOptions | None = None,
    holding: HoldoutOptions | None = None,
    mix: MixLike | None = None,
    seed: int = 0,
    overwrite: bool = False,
    progress: Progress = silent,
    **settings: Unpack[keywords.Ranking],
) -> RankResult:
    """Pretrain the same small GPT on each tokenizer, and rank them by held-out bits per byte.

    The scores of each finished model stay in `out`. So the same call resumes after an interruption,
    and a call with another budget can confirm this one.

    Args:
        corpora: Files, folders, Hub data sets, lists of strings, `Dataset` objects or DataFrames.
        tokenizers: Folders, files, Hub ids, tokenizer objects, or `bytes`.
        out: The folder for the results.
        split: The split to score on, validation or test.
        mix: Each corpus's share of the training bytes, in order, such as `[60, 30, 10]`.
        seed: The random seed, from which each model's seed follows.
        overwrite: Write into a folder that holds something else.
        progress: A callback that receives each `Note` and `Step`.
        settings: Fields of the option objects, such as `minutes=5` or `seeds=2`.

    Example:
        >>> folder = "runs/molecules/tokenizers"
        >>> subwordlab.rank("molecules.csv", tokenizers=folder, out="ranking", minutes=2, seeds=2)
    """
    started = time.perf_counter()
    require_seed(seed)
    require_one_of("--split", split, ("validation", "test"))
    refuse_launcher("rank", "It starts its own processes.")
    output = OutputFolder(Path(out).expanduser(), OUTPUT_KIND, overwrite, progress=progress)
    loaded = load_tokenizers(tokenizers, progress)
    splits = read_splits(corpora, reading, holding, progress, mix)
    request = RankRequest(options or RankOptions(), model or ModelOptions(), split, seed, started)
    result = rank_on_splits(splits, loaded, output, request, progress)
    return result.located_at(*locations_of(loaded, {result.recommended or "": ()}))


def rank_on_splits(
    splits: Splits,
    tokenizers: Sequence[AbstractTokenizer],
    output: OutputFolder,
    request: RankRequest,
    progress: Progress,
) -> RankResult:
    """Rank on a corpus that is already split."""
    ranking = Ranking(splits, request, output.work, progress)
    ranking.select(tokenizers)
    with output.lock():
        # Another budget loses nothing, since every model's scores stay in the working folder.
        output.require_replaceable(_provenance(splits, {}))
        ranking.train()
        progress(Step("Fitting the bigrams"))
        result = build_rank_result(ranking)
        output.save_results(result, _provenance(splits, request.settings))
    return result


def estimate_plan(
    splits: Splits, tokenizers: Sequence[HFTokenizer], *, minutes: float = 0, flops: float = 0
) -> Plan:
    """Estimate the plan that a ranking would get from a budget in either minutes or FLOPs."""
    from pipelines.training.hardware import detect_machine, worker_environments

    machine, options = detect_machine(1), RankOptions()
    workers = len(worker_environments(None, len(tokenizers) * options.seeds)) if minutes else 1
    budget = time_to_train(60 * minutes, _WORKER_STARTUP_SECONDS) if minutes else flops

    def step_costs(plan: Plan, vocab_sizes: Sequence[int]) -> Sequence[float]:
        if minutes:
            return time_steps(plan, vocab_sizes, machine, _ESTIMATE_TIMING_SECONDS, workers, silent)
        return [plan.flops_per_step(size) for size in vocab_sizes]

    scored_bytes = min(MAX_SCORED_BYTES, splits.validation.bytes)
    planner = EqualBudgetPlanner(
        ModelOptions(), options, machine, workers, scored_bytes, step_costs, lambda _: budget
    )
    return planner.plan({t.name: TokenEstimate.of(splits.train, t) for t in tokenizers}).leading


def _provenance(splits: Splits, settings: dict[str, object]) -> Provenance:
    return Provenance(
        kind=OUTPUT_KIND,
        settings=splits.settings | settings,
        sources=splits.train.sources,
        libraries=library_versions("tokenizers", "torch", "transformers", "accelerate"),
    )
