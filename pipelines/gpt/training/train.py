"""`train_model` trains a model in the main process: it resumes, feeds the trainer, and monitors."""

from collections.abc import Callable
from functools import partial

import torch
from transformers import PreTrainedModel

from pipelines.gpt.device import training_environment
from pipelines.gpt.training.checkpoints import Checkpoint, TrainingRecord
from pipelines.gpt.training.distributed import ProcessGroup
from pipelines.gpt.training.job import TrainingJob
from pipelines.gpt.training.mixing import batch_sampler
from pipelines.gpt.training.monitor import Monitor
from pipelines.gpt.training.noise import with_input_noise
from pipelines.gpt.training.options import LaunchOptions
from pipelines.gpt.training.signals import delayed_signals
from pipelines.gpt.training.trainer import PlanTrainer, TrainerSetup, train_as_worker
from pipelines.gpt.training.windows import Batch, starting_with
from tokenizer_training.errors import UserError
from tokenizer_training.progress import Note, Progress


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
    micro_batches, _ = plan.gradient_accumulation(job.tokenizer.vocab_size, job.machine)
    checkpoint = _load_checkpoint(job, progress)
    setup = TrainerSetup(model, plan, job.seed, micro_batches, checkpoint, penalty)
    group.broadcast(partial(train_as_worker, setup))
    sampler = batch_sampler(job.windows, plan.batch_size, job.seed)

    def get_batch(step: int) -> Batch:
        batch = with_input_noise(sampler(step), plan.input_noise, eos_id, job.seed, step)
        if job.window_start_id is not None:
            batch = starting_with(batch, job.window_start_id, eos_id)
        group.broadcast(batch)
        return batch

    trainer = PlanTrainer(setup, get_batch, group, job.checkpoint_path.parent, launch.report_to)
    try:
        with delayed_signals() as interrupted, training_environment():
            monitor = Monitor(
                trainer, model, job, checkpoint, launch.checkpoint_steps, interrupted, progress
            )
            trainer.add_callback(monitor)
            trainer.train()
    except torch.OutOfMemoryError:
        raise UserError(
            "The GPU ran out of memory. Free some and run the same command, or choose a smaller "
            "--size or --context, with --overwrite."
        ) from None
    monitor.restore_kept_weights()
    return checkpoint.record


def _load_checkpoint(job: TrainingJob, progress: Progress) -> Checkpoint:
    checkpoint = Checkpoint.load(path := job.checkpoint_path)
    if checkpoint and checkpoint.record.key == job.key:
        progress(Note(f"Resuming from step {checkpoint.record.step:,} of {job.plan.steps:,}."))
        return checkpoint
    if path.exists():
        fault = "belongs to other text or settings" if checkpoint else "is damaged"
        progress(Note(f"{path} {fault}, so training starts from the first step."))
    return Checkpoint(TrainingRecord(key=job.key))
