"""One model from its plan to its files, as the leading process sees it."""

from dataclasses import dataclass
from pathlib import Path

import torch
from transformers import GPT2LMHeadModel

from pipelines.gpt.scoring import TextLoss, score_text
from pipelines.gpt.training.checkpoints import Checkpoint, TrainingRecord
from pipelines.gpt.training.distributed import ProcessGroup
from pipelines.gpt.training.monitor import Monitor
from pipelines.gpt.training.noise import with_input_noise
from pipelines.gpt.training.options import LaunchOptions
from pipelines.gpt.training.plan import CurvePoint, Machine, Plan, gradient_accumulation
from pipelines.gpt.training.planning import tokens_per_step
from pipelines.gpt.training.trainer import PlanTrainer, TrainerSetup
from pipelines.gpt.training.windows import Batch, Batches, Windows
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.errors import UserError
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Note, Progress

# Validating a token costs a third of training on one, so this is 2% of the time.
_VALIDATED_SHARE = 0.06
_MIN_VALIDATIONS, _MAX_VALIDATIONS = 4, 20


@dataclass(frozen=True, kw_only=True)
class TrainingJob:
    key: str
    """Changes with anything that would change the weights."""
    plan: Plan
    tokenizer: HFTokenizer
    windows: Windows
    validation: Corpus
    seed: int
    checkpoint: Path
    keeps_best: bool = True
    """The weights that validated best, and not the last."""


@dataclass(frozen=True)
class TrainedModel:
    model: GPT2LMHeadModel
    record: TrainingRecord
    kept: CurvePoint


def train_model(
    job: TrainingJob,
    launch: LaunchOptions,
    machine: Machine,
    team: ProcessGroup,
    progress: Progress,
) -> TrainedModel:
    """From the job's checkpoint, if it has one."""
    plan, tokenizer = job.plan, job.tokenizer
    checkpoint = _checkpoint(job, progress)
    start = TrainerSetup(
        plan=plan,
        vocab_size=tokenizer.vocab_size,
        eos_id=tokenizer.role_id("eos"),
        seed=job.seed,
        pieces=gradient_accumulation(plan, tokenizer.vocab_size, machine)[0],
        step=checkpoint.record.step,
        tensors=checkpoint.tensors,
    )
    team.tell(start)
    batches = Batches(job.windows, plan.batch_size, job.seed)

    def batch_of(step: int) -> Batch:
        batch = with_input_noise(batches(step), plan.input_noise, start.eos_id, job.seed, step)
        team.tell(batch)
        return batch

    trainer = PlanTrainer(start, batch_of, team, job.checkpoint.parent, launch.report_to)
    checkpoint.tensors.clear()  # The trainer has its own copy by now.

    def validate() -> TextLoss | None:
        if not len(job.validation):
            return None
        return score_text(
            trainer.gpt, tokenizer, job.validation, context=plan.context, stride=plan.context
        )

    monitor = Monitor(
        trainer,
        checkpoint,
        job.checkpoint,
        checkpoint_steps=launch.checkpoint_steps,
        validate=validate,
        validations=_validations(job),
        keeps_best=job.keeps_best,
        progress=progress,
    )
    try:
        monitor.run()
    except torch.OutOfMemoryError:
        raise UserError(
            "The GPU ran out of memory. Free some and run the same command, or choose a smaller "
            "--size or --context, with --overwrite."
        ) from None
    return TrainedModel(trainer.gpt, monitor.record, monitor.kept)


def _checkpoint(job: TrainingJob, progress: Progress) -> Checkpoint:
    stored = Checkpoint.load(job.checkpoint)
    if stored and stored.record.key == job.key:
        progress(Note(f"Resuming from step {stored.record.step:,} of {job.plan.steps:,}."))
        return stored
    if job.checkpoint.exists():
        fault = "is of other text or settings" if stored else "is damaged"
        progress(Note(f"{job.checkpoint} {fault}, so training starts from the first step."))
    return Checkpoint(TrainingRecord(key=job.key))


def _validations(job: TrainingJob) -> int:
    encoded = job.tokenizer.encode([chunk.text for chunk in job.validation.chunks()])
    affordable = _VALIDATED_SHARE * job.plan.steps * tokens_per_step(job.plan)
    count = round(affordable / max(1, sum(map(len, encoded))))
    return min(max(count, _MIN_VALIDATIONS), _MAX_VALIDATIONS)
