"""A job from its start to its result, with a rescue if it diverges."""

from contextlib import nullcontext
from typing import TYPE_CHECKING

from pipelines.gpt import costs
from pipelines.gpt.options import LaunchOptions
from pipelines.results.models import PretrainResult
from pipelines.stages.outputs import sizes_of
from pipelines.stages.pretraining import stored_plans
from tokenizer_training.analysis.compressors import best_compressor
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.corpus.seen import Seen
from tokenizer_training.corpus.split import Split
from tokenizer_training.errors import UserError
from tokenizer_training.progress import Progress

if TYPE_CHECKING:
    from pipelines.gpt.pretraining import Job, Trained
    from pipelines.gpt.team import Team

_RESCUE_FOLDER = "before-divergence"


def train_with_team(
    job: "Job",
    launch: LaunchOptions,
    machine: costs.Machine,
    launched: "Team | None",
    seen: Seen,
    progress: Progress,
) -> "Trained":
    from pipelines.gpt.launching import spawned_team
    from pipelines.gpt.model import save_model
    from pipelines.gpt.monitor import DivergenceError
    from pipelines.gpt.pretraining import train

    work = job.checkpoint.parent
    try:
        with nullcontext(launched) if launched else spawned_team(launch.processes) as team:
            return train(job, launch, machine, team, progress)
    except DivergenceError as error:
        message = str(error)
        if error.earlier_model:
            save_model(error.earlier_model, job.tokenizer, work / _RESCUE_FOLDER)
            seen.save(work / _RESCUE_FOLDER)
            message += f" The best model before that is in {work / _RESCUE_FOLDER}."
        stored_plans.forget(work)  # So that the advice can be followed without --overwrite.
        raise UserError(message) from None


def result_of(
    job: "Job", trained: "Trained", split: Split, text: Corpus, machine: costs.Machine
) -> PretrainResult:
    plan, record, validation = job.plan, trained.record, job.validation
    return PretrainResult(
        corpus=sizes_of(split),
        tokenizer=job.tokenizer.name,
        plan=plan,
        parameters=trained.model.num_parameters(),
        tokens=record.tokens,
        epochs=plan.steps * plan.batch_size / len(job.windows) * text.bytes / split.train.bytes,
        flops=plan.steps * costs.flops_a_step(plan, job.tokenizer.vocab_size),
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
