"""`train_model` trains a model in the main process: it resumes, feeds the trainer, and monitors."""

from collections.abc import Callable
from functools import partial

from transformers import PreTrainedModel

from pipelines.gpt.boundaries import find_boundaries
from pipelines.gpt.device import explain_out_of_memory, training_environment
from pipelines.gpt.training.checkpoints import Checkpoint, TrainingRecord
from pipelines.gpt.training.distributed import ProcessGroup
from pipelines.gpt.training.job import TrainingJob
from pipelines.gpt.training.mixing import batch_sampler
from pipelines.gpt.training.monitor import Monitor
from pipelines.gpt.training.noise import with_input_noise
from pipelines.gpt.training.options import LaunchOptions
from pipelines.gpt.training.schedule import Schedule
from pipelines.gpt.training.signals import delayed_signals
from pipelines.gpt.training.trainer import (
    TRAINING_REMEDY,
    PlanTrainer,
    TrainerSetup,
    train_as_worker,
)
from pipelines.gpt.training.windows import Batch, with_boundaries
from tokenizer_training.progress import Note, Progress


@explain_out_of_memory(TRAINING_REMEDY)
def train_model(
    model: PreTrainedModel,
    job: TrainingJob,
    launch: LaunchOptions,
    group: ProcessGroup,
    progress: Progress,
    penalty: Callable[[int], None] | None = None,
) -> TrainingRecord:
    """Train any causal model in place, from the job's checkpoint if there is one.

    The model is left with the weights that are kept, even after a `DivergenceError` that says so.
    """
    plan, eos_id = job.plan, job.tokenizer.role_id("eos")
    boundaries = find_boundaries(model, job.tokenizer)
    micro_batches, _ = plan.gradient_accumulation(job.tokenizer.vocab_size, job.machine)
    checkpoint = _load_checkpoint(job, progress)
    setup = TrainerSetup(model, plan, job.seed, micro_batches, checkpoint, penalty)
    if has_steps_left := checkpoint.record.step < checkpoint.record.schedule.steps:
        group.broadcast(partial(train_as_worker, setup))
    sampler = batch_sampler(job.windows, plan.batch_size, job.seed)

    def get_batch(step: int) -> tuple[Batch, int]:
        batch = with_input_noise(sampler(step), plan.input_noise, eos_id, job.seed, step)
        batch = with_boundaries(batch, eos_id, boundaries)
        group.broadcast(message := (batch, checkpoint.record.schedule.steps_at(step)))
        return message

    trainer = PlanTrainer(setup, get_batch, group, job.checkpoint_path.parent, launch.report_to)
    with delayed_signals() as interrupted, training_environment(plan):
        monitor = Monitor(
            trainer, model, job, checkpoint, launch.checkpoint_steps, interrupted, progress
        )
        trainer.add_callback(monitor)
        if has_steps_left:
            trainer.train()
        else:
            monitor.validate_if_due()
    monitor.restore_kept_weights()
    return checkpoint.record


def _load_checkpoint(job: TrainingJob, progress: Progress) -> Checkpoint:
    checkpoint = Checkpoint.load(path := job.checkpoint_path)
    schedule = job.schedule or Schedule.fixed(job.plan.steps)
    if checkpoint and (record := checkpoint.record).key == job.key:
        if job.schedule or not record.schedule.lengths:
            record.schedule = schedule
        progress(Note(f"Resuming from step {record.step:,} of {record.schedule.steps:,}."))
        return checkpoint
    if path.exists():
        fault = "belongs to other text or settings" if checkpoint else "is damaged"
        progress(Note(f"{path} {fault}, so training starts from the first step."))
    return Checkpoint(TrainingRecord(key=job.key, schedule=schedule))
