"""Pretrain a new GPT-2 or continue a trained model. Each has a dry run."""

import os
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Unpack, cast

from pipelines import keywords
from pipelines.models.arguments import is_model, load_hf_tokenizer, locate_base
from pipelines.models.base_model import BaseModel
from pipelines.models.conversations import reading_for
from pipelines.outputs import OutputFolder, refuse_to_replace
from pipelines.pretrain.folder import OUTPUT_KIND, ModelFolder
from pipelines.reporting.redaction import corpus_labels
from pipelines.reporting.report import Location
from pipelines.training.options import (
    Budget,
    ContinueOptions,
    LaunchOptions,
    ModelOptions,
    TrainingConfig,
    launched_processes,
    refuse_launcher,
    refuse_new_shape,
)
from pipelines.training.result import PlanResult, PretrainResult
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.corpus.sources import CorpusLike
from tokenizer_training.errors import UserError
from tokenizer_training.held_out.mix import MixLike
from tokenizer_training.held_out.split import HoldoutOptions, read_splits
from tokenizer_training.loading.arguments import PathOrId, TokenizerLike
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Note, Progress, Step, silent


@keywords.public
def pretrain(
    *corpora: CorpusLike,
    tokenizer: TokenizerLike,
    out: str | os.PathLike[str],
    budget: Budget | None = None,
    model: ModelOptions | None = None,
    launch: LaunchOptions | None = None,
    reading: ReadOptions | None = None,
    holding: HoldoutOptions | None = None,
    mix: MixLike | None = None,
    seed: int = 0,
    overwrite: bool = False,
    progress: Progress = silent,
    **settings: Unpack[keywords.Pretraining],
) -> PretrainResult:
    """Pretrain a GPT-2 on all the corpora together, and save it as a Hugging Face model.

    The same call resumes a run that was interrupted. Under `accelerate launch`, only the main
    process reads and writes, and every process returns its result.

    Args:
        corpora: Files, folders, Hub data sets, lists of strings, `Dataset` objects or DataFrames.
        tokenizer: A tokenizer's folder or file, a Hub id, or `bytes`.
        out: The folder to save the model in.
        mix: Each corpus's share of the training bytes, in order, such as `[60, 30, 10]`.
        seed: The random seed.
        overwrite: Write into a folder that holds something else.
        progress: A callback that receives each `Note` and `Step`.
        settings: Fields of the option objects, such as `minutes=5` or `size="mini"`.

    Example:
        >>> subwordlab.pretrain("molecules.csv", tokenizer="bytes", out="model", minutes=2)
    """
    config = TrainingConfig.of(model, budget, launch, seed)
    text = _Text(corpora, reading, holding, mix)
    return cast(
        PretrainResult, _pretrain(text, tokenizer, None, config, _folder(out), overwrite, progress)
    )


@keywords.public
def continue_pretraining(
    base: PathOrId,
    *corpora: CorpusLike,
    out: str | os.PathLike[str],
    budget: Budget | None = None,
    model: ModelOptions | None = None,
    continuing: ContinueOptions | None = None,
    launch: LaunchOptions | None = None,
    reading: ReadOptions | None = None,
    holding: HoldoutOptions | None = None,
    mix: MixLike | None = None,
    seed: int = 0,
    overwrite: bool = False,
    progress: Progress = silent,
    **settings: Unpack[keywords.Continuing],
) -> PretrainResult:
    """Continue training a causal model on all the corpora together, as `pretrain --from` does.

    Budgets, resuming and `accelerate launch` work as they do in `pretrain`.

    Args:
        base: A causal model's folder, a run's folder, or a Hub id. It is not changed.
        corpora: Files, folders, Hub data sets, lists of strings, `Dataset` objects or DataFrames.
        out: The folder to save the model in.
        mix: Each corpus's share of the training bytes, in order, such as `[60, 30, 10]`.
        seed: The random seed.
        overwrite: Write into a folder that holds something else.
        progress: A callback that receives each `Note` and `Step`.
        settings: Fields of the option objects, such as `minutes=5` or `weights="lora"`.

    Example:
        >>> subwordlab.continue_pretraining("runs/molecules", "molecules.csv", out="m", minutes=2)
    """
    config = TrainingConfig.of(model, budget, launch, seed, continuing)
    text = _Text(corpora, reading, holding, mix)
    return cast(
        PretrainResult, _pretrain(text, None, base, config, _folder(out), overwrite, progress)
    )


@keywords.public
def plan_pretraining(
    *corpora: CorpusLike,
    tokenizer: TokenizerLike,
    budget: Budget | None = None,
    model: ModelOptions | None = None,
    launch: LaunchOptions | None = None,
    reading: ReadOptions | None = None,
    holding: HoldoutOptions | None = None,
    mix: MixLike | None = None,
    progress: Progress = silent,
    **settings: Unpack[keywords.Pretraining],
) -> PlanResult:
    """Return the plan that `pretrain` would follow, and what it would cost, without training.

    Args:
        corpora: Files, folders, Hub data sets, lists of strings, `Dataset` objects or DataFrames.
        tokenizer: A tokenizer's folder or file, a Hub id, or `bytes`.
        mix: Each corpus's share of the training bytes, in order, such as `[60, 30, 10]`.
        progress: A callback that receives each `Note` and `Step`.
        settings: Fields of the option objects, such as `minutes=5` or `size="mini"`.

    Example:
        >>> subwordlab.plan_pretraining("molecules.csv", tokenizer="bytes").parameters
    """
    config, text = TrainingConfig.of(model, budget, launch), _Text(corpora, reading, holding, mix)
    return cast(PlanResult, _pretrain(text, tokenizer, None, config, None, False, progress))


@keywords.public
def plan_continued_pretraining(
    base: PathOrId,
    *corpora: CorpusLike,
    budget: Budget | None = None,
    model: ModelOptions | None = None,
    continuing: ContinueOptions | None = None,
    launch: LaunchOptions | None = None,
    reading: ReadOptions | None = None,
    holding: HoldoutOptions | None = None,
    mix: MixLike | None = None,
    progress: Progress = silent,
    **settings: Unpack[keywords.Continuing],
) -> PlanResult:
    """Return the plan that `continue_pretraining` would follow, and what it would cost.

    Args:
        base: A causal model's folder, a run's folder, or a Hub id. It is not changed.
        corpora: Files, folders, Hub data sets, lists of strings, `Dataset` objects or DataFrames.
        mix: Each corpus's share of the training bytes, in order, such as `[60, 30, 10]`.
        progress: A callback that receives each `Note` and `Step`.
        settings: Fields of the option objects, such as `minutes=5` or `weights="lora"`.

    Example:
        >>> subwordlab.plan_continued_pretraining("runs/molecules", "molecules.csv").seconds
    """
    config = TrainingConfig.of(model, budget, launch, continuing=continuing)
    text = _Text(corpora, reading, holding, mix)
    return cast(PlanResult, _pretrain(text, None, base, config, None, False, progress))


class _Text(NamedTuple):
    corpora: Sequence[CorpusLike]
    reading: ReadOptions | None
    holding: HoldoutOptions | None
    mix: MixLike | None


def _pretrain(
    text: _Text,
    tokenizer: TokenizerLike | None,
    base: PathOrId | None,
    config: TrainingConfig,
    out: Path | None,
    overwrite: bool,
    progress: Progress,
) -> PretrainResult | PlanResult:
    """Train a new model on `tokenizer`, or else continue `base`. Without `out`, only plan."""
    if out is None:
        refuse_launcher("--dry-run", "Give --processes instead.")
    elif config.launch.processes > 1:
        refuse_launcher("--processes", "Give its own --num_processes instead.")
    with ExitStack() as stack:
        group, folder = None, out or Path()
        if launched_processes() > 1:
            from pipelines.training.distributed import join_launched_group

            if (group := stack.enter_context(join_launched_group())).rank:
                return cast(PretrainResult, group.serve())

        if base is None:
            loaded = _load_tokenizer(tokenizer, progress).with_eos_token()
        else:
            located = _locate_trainable(base, config, progress)
            loaded, config = located.tokenizer.with_eos_token(), replace(config, base=located)
        if out is not None:
            refuse_to_replace(config.base.location if config.base else None, folder)
            labels = corpus_labels(*text.corpora)
            output = OutputFolder(folder, OUTPUT_KIND, overwrite, labels, progress)
        reading = text.reading
        if config.base:
            resumed = None if overwrite else out
            reading = reading_for(loaded, text.corpora, reading, progress, resumed)
        splits = read_splits(text.corpora, reading, text.holding, progress, text.mix)
        config = replace(config, started=time.perf_counter())

        if out is None:
            progress(Step("Planning"))
            from pipelines.training.continuing import new_planner

            return new_planner(config, splits.train, loaded, progress).dry_run(splits)

        with output.lock():
            saved = ModelFolder(output, splits, loaded, config)
            if not (result := saved.reuse()):
                progress(Step("Planning"))
                from pipelines.training.train import train

                result = saved.save(
                    train(splits, loaded, config, output.work, saved.provenance, progress, group)
                )
        result.saved_in(folder, Location(str(folder), str(folder)))
        if group:
            group.broadcast(result)
        return result


def _folder(out: PathOrId | None) -> Path:
    if out is None:
        raise UserError("Give --out, the folder for the model.")
    return Path(out).expanduser()


def _load_tokenizer(tokenizer: Any, progress: Progress) -> HFTokenizer:
    loaded = load_hf_tokenizer(tokenizer, progress)
    if isinstance(tokenizer, str | os.PathLike) and is_model(argument := os.fspath(tokenizer)):
        message = (
            f"-t takes only the tokenizer of {argument}, and the model starts from random weights. "
            "To continue training a model, give it with --from instead."
        )
        progress(Note(message))
    return loaded


def _locate_trainable(base: PathOrId, config: TrainingConfig, progress: Progress) -> BaseModel:
    refuse_new_shape(config.model)
    if config.continuing.weights == "new-tokens":
        raise UserError("--weights new-tokens is for `extend`. Here, choose all or lora.")
    located = locate_base(base, progress)
    if not located.summary.is_causal:
        raise UserError(
            f"{located.summary.name} is a {located.summary.architecture}, and --from trains only "
            "causal language models."
        )
    from pipelines.training.continuing import require_room

    require_room(located, trains_all=config.continuing.weights == "all")
    return located
