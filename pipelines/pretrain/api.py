"""These functions pretrain a new GPT-2 or continue a trained model. Each has a dry run."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from pipelines.gpt.arguments import is_model, locate_base, require_room
from pipelines.gpt.base_model import Base
from pipelines.gpt.training.options import (
    Budget,
    ContinueOptions,
    LaunchOptions,
    ModelOptions,
    launched_processes,
    refuse_launcher,
)
from pipelines.outputs import OutputFolder, refuse_to_replace
from pipelines.pretrain.options import PretrainRequest, refuse_new_shape
from pipelines.pretrain.result import PlanResult, PretrainResult
from pipelines.pretrain.steps import OUTPUT_KIND, plan_on_splits
from pipelines.pretrain.steps import pretrain_on_splits as pretrain_on_splits
from pipelines.pretrain.steps import rough_plan as rough_plan
from pipelines.pretrain.steps import train_on_splits as train_on_splits
from pipelines.reporting.redaction import corpus_labels
from pipelines.reporting.results import Location
from tokenizer_training.corpus.mix import MixLike
from tokenizer_training.corpus.options import HoldoutOptions, ReadOptions
from tokenizer_training.corpus.sources import CorpusLike
from tokenizer_training.corpus.split import read_splits
from tokenizer_training.errors import UserError, require_seed
from tokenizer_training.loading.arguments import PathOrId, TokenizerLike, load_hf_tokenizer
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Note, Progress, silent

if TYPE_CHECKING:
    from pipelines.gpt.training.distributed import ProcessGroup


def pretrain(
    *corpora: CorpusLike,
    tokenizer: TokenizerLike,
    out: str | os.PathLike[str],
    model: ModelOptions | None = None,
    budget: Budget | None = None,
    launch: LaunchOptions | None = None,
    reading: ReadOptions | None = None,
    holding: HoldoutOptions | None = None,
    mix: MixLike | None = None,
    seed: int = 0,
    overwrite: bool = False,
    progress: Progress = silent,
) -> PretrainResult:
    """Pretrain a GPT-2 on all the corpora together, and save it as a Hugging Face model.

    The same call resumes a run that was interrupted. Under `accelerate launch`, only the main
    process reads and writes, and every process returns its result.

    Args:
        corpora: Files, folders, Hub data sets, lists of strings, `Dataset` objects or DataFrames.
        tokenizer: A tokenizer's folder or file, a Hub id, a tokenizer object, or `bytes`.
        out: The folder to save the model in.
        model: The model's size and hyperparameters.
        budget: How long to train, in minutes, steps or epochs.
        launch: The processes, experiment trackers and checkpoint interval.
        reading: How to read the corpora.
        holding: How much text to hold out for the validation and test splits.
        mix: Each corpus's share of the training bytes, in order, such as `[60, 30, 10]`.
        seed: The random seed.
        overwrite: Whether to write into a folder that holds something else.
        progress: A callback that receives each `Note` and `Step`.

    Example:
        >>> budget = subwordlab.Budget(minutes=2)
        >>> subwordlab.pretrain("molecules.csv", tokenizer="bytes", out="model", budget=budget)
    """
    request = PretrainRequest(
        model or ModelOptions(), budget or Budget(), launch or LaunchOptions(), seed
    )

    def main_process(group: "ProcessGroup | None") -> PretrainResult:
        folder, labels = Path(out).expanduser(), corpus_labels(*corpora)
        output = OutputFolder(folder, OUTPUT_KIND, overwrite, labels, progress)
        loaded = _load_tokenizer(tokenizer, progress)
        splits = read_splits(corpora, reading, holding, progress, mix)
        return pretrain_on_splits(splits, loaded, output, request, progress, group)

    return _launch(main_process, request, out)


def continue_pretraining(
    base: PathOrId,
    *corpora: CorpusLike,
    out: str | os.PathLike[str],
    model: ModelOptions | None = None,
    budget: Budget | None = None,
    continuing: ContinueOptions | None = None,
    launch: LaunchOptions | None = None,
    reading: ReadOptions | None = None,
    holding: HoldoutOptions | None = None,
    mix: MixLike | None = None,
    seed: int = 0,
    overwrite: bool = False,
    progress: Progress = silent,
) -> PretrainResult:
    """Continue training a causal model on all the corpora together, as `pretrain --from` does.

    Budgets, resuming and `accelerate launch` work as they do in `pretrain`.

    Args:
        base: A causal model's folder, a run's folder, or a Hub id. It is not changed.
        corpora: Files, folders, Hub data sets, lists of strings, `Dataset` objects or DataFrames.
        out: The folder to save the model in.
        model: The hyperparameters. The size is the base's.
        budget: How long to train, in minutes, steps or epochs.
        continuing: Which weights to train, and how much the model may forget.
        launch: The processes, experiment trackers and checkpoint interval.
        reading: How to read the corpora.
        holding: How much text to hold out for the validation and test splits.
        mix: Each corpus's share of the training bytes, in order, such as `[60, 30, 10]`.
        seed: The random seed.
        overwrite: Whether to write into a folder that holds something else.
        progress: A callback that receives each `Note` and `Step`.

    Example:
        >>> budget = subwordlab.Budget(minutes=2)
        >>> subwordlab.continue_pretraining(
        ...     "runs/molecules", "molecules.csv", out="continued", budget=budget
        ... )
    """
    request = PretrainRequest(
        model or ModelOptions(),
        budget or Budget(),
        launch or LaunchOptions(),
        seed,
        continuing=continuing or ContinueOptions(),
    )

    def main_process(group: "ProcessGroup | None") -> PretrainResult:
        folder, labels = Path(out).expanduser(), corpus_labels(*corpora)
        located = _locate_trainable(base, request, progress)
        refuse_to_replace(located.location, folder)
        output = OutputFolder(folder, OUTPUT_KIND, overwrite, labels, progress)
        splits = read_splits(corpora, reading, holding, progress, mix)
        with_base = replace(request, base=located)
        return pretrain_on_splits(splits, located.tokenizer, output, with_base, progress, group)

    return _launch(main_process, request, out)


def plan_pretraining(
    *corpora: CorpusLike,
    tokenizer: TokenizerLike,
    model: ModelOptions | None = None,
    budget: Budget | None = None,
    launch: LaunchOptions | None = None,
    reading: ReadOptions | None = None,
    holding: HoldoutOptions | None = None,
    mix: MixLike | None = None,
    progress: Progress = silent,
) -> PlanResult:
    """Return the plan that `pretrain` would follow, and what it would cost, without training.

    Args:
        corpora: Files, folders, Hub data sets, lists of strings, `Dataset` objects or DataFrames.
        tokenizer: A tokenizer's folder or file, a Hub id, a tokenizer object, or `bytes`.
        model: The model's size and hyperparameters.
        budget: How long to train, in minutes, steps or epochs.
        launch: The processes that would train.
        reading: How to read the corpora.
        holding: How much text to hold out for the validation and test splits.
        mix: Each corpus's share of the training bytes, in order, such as `[60, 30, 10]`.
        progress: A callback that receives each `Note` and `Step`.

    Example:
        >>> subwordlab.plan_pretraining("molecules.csv", tokenizer="bytes").parameters
    """
    refuse_launcher("--dry-run", "Give --processes instead.")
    request = PretrainRequest(
        model or ModelOptions(), budget or Budget(), launch or LaunchOptions(), 0
    )
    loaded = _load_tokenizer(tokenizer, progress)
    splits = read_splits(corpora, reading, holding, progress, mix)
    return plan_on_splits(splits, loaded, request, progress)


def plan_continued_pretraining(
    base: PathOrId,
    *corpora: CorpusLike,
    model: ModelOptions | None = None,
    budget: Budget | None = None,
    continuing: ContinueOptions | None = None,
    launch: LaunchOptions | None = None,
    reading: ReadOptions | None = None,
    holding: HoldoutOptions | None = None,
    mix: MixLike | None = None,
    progress: Progress = silent,
) -> PlanResult:
    """Return the plan that `continue_pretraining` would follow, and what it would cost.

    Args:
        base: A causal model's folder, a run's folder, or a Hub id. It is not changed.
        corpora: Files, folders, Hub data sets, lists of strings, `Dataset` objects or DataFrames.
        model: The hyperparameters. The size is the base's.
        budget: How long to train, in minutes, steps or epochs.
        continuing: Which weights to train, and how much the model may forget.
        launch: The processes that would train.
        reading: How to read the corpora.
        holding: How much text to hold out for the validation and test splits.
        mix: Each corpus's share of the training bytes, in order, such as `[60, 30, 10]`.
        progress: A callback that receives each `Note` and `Step`.

    Example:
        >>> subwordlab.plan_continued_pretraining("runs/molecules", "molecules.csv").seconds
    """
    refuse_launcher("--dry-run", "Give --processes instead.")
    request = PretrainRequest(
        model or ModelOptions(),
        budget or Budget(),
        launch or LaunchOptions(),
        0,
        continuing=continuing or ContinueOptions(),
    )
    located = _locate_trainable(base, request, progress)
    splits = read_splits(corpora, reading, holding, progress, mix)
    return plan_on_splits(splits, located.tokenizer, replace(request, base=located), progress)


def _launch(
    main_process: Callable[["ProcessGroup | None"], PretrainResult],
    request: PretrainRequest,
    out: PathOrId,
) -> PretrainResult:
    """Call `main_process` here or, under a launcher, in its first process."""
    require_seed(request.seed)
    if request.launch.processes > 1:
        refuse_launcher("--processes", "Give its own --num_processes instead.")
    folder = str(Path(out).expanduser())
    if launched_processes() == 1:
        return main_process(None).located_at(Location(folder, folder))
    from pipelines.gpt.training.distributed import run_under_launcher

    return run_under_launcher(main_process)


def _load_tokenizer(tokenizer: TokenizerLike, progress: Progress) -> HFTokenizer:
    loaded = load_hf_tokenizer(tokenizer, progress)
    if isinstance(tokenizer, str | os.PathLike) and is_model(argument := os.fspath(tokenizer)):
        message = (
            f"-t takes only the tokenizer of {argument}, and the model starts from random weights. "
            "To continue training a model, give it with --from instead."
        )
        progress(Note(message))
    return loaded


def _locate_trainable(base: PathOrId, request: PretrainRequest, progress: Progress) -> Base:
    refuse_new_shape(request.model)
    if request.continuing.weights == "new-tokens":
        raise UserError("--weights new-tokens is for `extend`. Here, choose all or lora.")
    located = locate_base(base, progress)
    if not located.model.is_causal:
        raise UserError(
            f"{located.model.name} is a {located.model.architecture}, and --from trains only "
            "causal language models."
        )
    require_room(located, trains_all=request.continuing.weights == "all")
    return located
