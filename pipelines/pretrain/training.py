"""The text that a plan trains on, and the text that it is validated on."""

import math
from contextlib import nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING

from pipelines.gpt.training.options import LaunchOptions
from pipelines.gpt.training.plan import Machine, Plan, flops_per_step
from pipelines.gpt.training.planning import TokenEstimate, planned_epochs, sample_for_epochs
from pipelines.gpt.training.windows import Windows, encode_corpus
from pipelines.pretrain.options import PretrainRequest
from pipelines.pretrain.planning import delete_plan
from pipelines.pretrain.result import PretrainResult
from tokenizer_training.analysis.compressors import best_compressor
from tokenizer_training.corpus.contamination import ContaminationIndex
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.corpus.split import Splits, split_sizes
from tokenizer_training.errors import UserError
from tokenizer_training.formatting import format_bytes
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Note, Progress

if TYPE_CHECKING:
    from pipelines.gpt.training.distributed import ProcessGroup
    from pipelines.gpt.training.train import TrainedModel, TrainingJob


_VALIDATION_BYTES = 60_000

_RESCUE_FOLDER = "before-divergence"


def training_windows(
    train: Corpus,
    tokenizer: HFTokenizer,
    facts: TokenEstimate,
    plan: Plan,
    request: PretrainRequest,
    progress: Progress,
) -> tuple[Plan, Corpus, Windows]:
    """The text that the plan will use and its windows, and the plan with `--epochs` made exact."""
    reads = planned_epochs(plan, facts)
    if request.budget.epochs:  # Its steps are made exact below, and a resume must sample the same.
        reads = request.budget.epochs * plan.context / plan.train_stride
    text = sample_for_epochs(reads, train, request.seed)
    if text is not train:
        sizes = f"{format_bytes(text.bytes)} of the {format_bytes(train.bytes)}"
        progress(Note(f"This budget needs only a random {sizes} of training text."))
    windows = Windows(encode_corpus(text, tokenizer, progress), plan.context, plan.train_stride)
    if not len(windows):
        raise UserError(f"{tokenizer.name} leaves nothing of {train.name} to predict.")
    if request.budget.epochs and text is train:
        plan = replace(
            plan, steps=math.ceil(request.budget.epochs * len(windows) / plan.batch_size)
        )
    return plan, text, windows


def validation_text(split: Splits, tokenizer: HFTokenizer) -> Corpus:
    text = split.validation
    if tokenizer.contamination:
        text = text.where(~tokenizer.contamination.contaminated_passages(text))
    return text.sample(_VALIDATION_BYTES, 0)


def train_with_processes(
    job: "TrainingJob",
    launch: LaunchOptions,
    machine: Machine,
    launched: "ProcessGroup | None",
    seen: ContaminationIndex,
    progress: Progress,
) -> "TrainedModel":
    from pipelines.gpt.model_files import save_model
    from pipelines.gpt.training.launching import spawned_team
    from pipelines.gpt.training.monitor import DivergenceError
    from pipelines.gpt.training.train import train_model

    work = job.checkpoint.parent
    try:
        with nullcontext(launched) if launched else spawned_team(launch.processes) as team:
            return train_model(job, launch, machine, team, progress)
    except DivergenceError as error:
        message = str(error)
        if error.earlier_model:
            save_model(error.earlier_model, job.tokenizer, work / _RESCUE_FOLDER)
            seen.save(work / _RESCUE_FOLDER)
            message += f" The best model before that is in {work / _RESCUE_FOLDER}."
        delete_plan(work)  # So that the advice can be followed without --overwrite.
        raise UserError(message) from None


def pretrain_result(
    job: "TrainingJob", trained: "TrainedModel", split: Splits, text: Corpus, machine: Machine
) -> PretrainResult:
    plan, record, validation = job.plan, trained.record, job.validation
    return PretrainResult(
        corpus=split_sizes(split),
        tokenizer=job.tokenizer.name,
        plan=plan,
        parameters=trained.model.num_parameters(),
        tokens=record.tokens,
        epochs=plan.steps * plan.batch_size / len(job.windows) * text.bytes / split.train.bytes,
        flops=plan.steps * flops_per_step(plan, job.tokenizer.vocab_size),
        seconds=record.seconds,
        tokens_per_second=record.tokens / record.seconds,
        device=machine.device,
        processes=machine.processes,
        kept_step=trained.kept.step,
        validation_bytes=validation.bytes,
        validation_bits_per_byte=trained.kept.validation_bits_per_byte,
        compressor=best_compressor(validation, split.train) if len(validation) else None,
        curve=record.curve,
    )
