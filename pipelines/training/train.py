"""Train a causal model: plan, encode, build the model, and run `Trainer` until the plan ends."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, cast

from pipelines.gpt.gpt2 import build_gpt2
from pipelines.models.boundaries import find_boundaries
from pipelines.models.derived import save_derived
from pipelines.models.device import explain_out_of_memory
from pipelines.models.loading import save_model
from pipelines.training import data
from pipelines.training.checkpoints import Checkpoint, TrainingRecord, load_plan, save_plan
from pipelines.training.continuing import ContinuedPlanner, new_planner
from pipelines.training.distributed import ProcessGroup, delayed_signals, start_process_group
from pipelines.training.hardware import training_environment, use_fastest_attention
from pipelines.training.monitor import DivergenceError, Monitor, TrainingJob, validation_loss
from pipelines.training.options import TrainingConfig
from pipelines.training.plan import ContinuedPlan, Plan, require_memory
from pipelines.training.planner import Planner
from pipelines.training.result import PretrainResult
from pipelines.training.schedule import Schedule
from pipelines.training.trainer import (
    TRAINING_REMEDY,
    PlanTrainer,
    TrainerSetup,
    require_trackers,
    train_as_worker,
)
from tokenizer_training.analysis.compressors import best_compressor
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.errors import UserError
from tokenizer_training.held_out.contamination import ContaminationIndex
from tokenizer_training.held_out.eval_text import without_training_text
from tokenizer_training.held_out.mix import list_mix, sample_held_out, with_scores
from tokenizer_training.held_out.split import Splits, split_sizes, without_near_duplicates
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Note, Progress, silent
from tokenizer_training.store.fingerprints import fingerprint
from tokenizer_training.store.folders import CHECKPOINT_FILE, PLAN_FILE
from tokenizer_training.store.provenance import Provenance
from tokenizer_training.store.upgrade import plan_for_key

_RESCUE_FOLDER = "before-divergence"


def train(
    splits: Splits,
    tokenizer: HFTokenizer,
    config: TrainingConfig,
    work: Path,
    provenance: Provenance | None = None,
    progress: Progress = silent,
    group: ProcessGroup | None = None,
) -> "Trained":
    """Train a new GPT-2 or the config's base, and resume from whatever `work` holds.

    The plan is stored under `provenance`. `group` has the processes of `accelerate launch`.
    """
    seed, launch, is_trial = config.seed, config.launch, bool(config.trial_plan)
    require_trackers(launch.report_to)

    # Turn the budget into a plan, unless an interrupted run has stored one.
    planner = new_planner(config, splits.train, tokenizer, progress)
    stored_plan, schedule = load_plan(work, provenance, ContinuedPlan if config.base else Plan)
    plan = config.trial_plan or stored_plan or planner.plan()
    if config.budget.schedule:
        schedule = Schedule.parse(config.budget.schedule)
        plan = replace(plan, steps=schedule.steps_at(0))
    if not is_trial:
        require_memory(plan, tokenizer.vocab_size, planner.machine)

    # Encode as much text as the plan needs.
    text = splits.train if is_trial else planner.sample_text(plan, progress)
    windows = data.cut_windows(text, tokenizer, plan, progress)
    if config.budget.epochs and text is splits.train:
        steps = config.budget.epochs * data.windows_per_epoch(windows, plan, text) / plan.batch_size
        plan = replace(plan, steps=math.ceil(steps))

    # Validate on text that neither the tokenizer nor the base has seen.
    unseen, notes = without_training_text(splits, "validation", [tokenizer.contamination])
    validation = sample_held_out(unseen, planner.validation_bytes(plan), 0)
    for note in [] if is_trial else [*notes, *planner.describe(plan, schedule)]:
        progress(Note(note))
    job = TrainingJob(
        plan=plan,
        tokenizer=tokenizer,
        validation=validation,
        checkpoint_path=work / CHECKPOINT_FILE,
        checkpoint_steps=launch.checkpoint_steps,
        keeps_best_weights=not is_trial,
        time_limit=None if schedule else planner.time_limit(plan),
    )

    # Resume from a checkpoint only if everything that affects the weights is the same.
    def key_of(held_out: Corpus) -> str:
        passages = text.passage_hashes.tobytes(), held_out.passage_hashes.tobytes()
        given = *(splits.train.shares or ()), *filter(None, [config.budget.schedule])
        return fingerprint(plan_for_key(plan), seed, tokenizer.fingerprint, *passages, *given)

    new = TrainingRecord(key=key_of(validation), schedule=schedule or Schedule.fixed(plan.steps))
    earlier = _earlier_validation(splits, tokenizer, planner.validation_bytes(plan))
    checkpoint = Checkpoint.resume(job.checkpoint_path, new, map(key_of, earlier), progress)
    save_plan(work, provenance, plan, schedule)  # Any checkpoint that is left is now this plan's.
    record = checkpoint.record
    record.schedule = schedule or record.schedule
    if record.step:
        progress(Note(f"Resuming from step {record.step:,} of {record.schedule.steps:,}."))

    # Take the base, or build a GPT-2.
    eos_id, bits_before = tokenizer.role_id("eos"), None
    if isinstance(planner, ContinuedPlanner):
        model = planner.model
        if cast(ContinuedPlan, plan).weights == "all" and planner.machine.device == "cpu":
            model.float()  # Its later scores are in float32, so this one must be too.
        if len(validation):
            bits_before = validation_loss(model, job).weighted(validation).bits_per_byte
    else:
        model = build_gpt2(plan, tokenizer.vocab_size, eos_id, seed)
        use_fastest_attention(model, plan)
    trained = Trained(model, splits, text, windows, planner, job, record, bits_before)
    if not is_trial:  # This comes first, so that its time counts against the budget.
        trained.contamination  # noqa: B018

    # A batch depends only on its step. The other processes get it with the length now planned.
    sampler = data.batch_sampler(windows, plan.batch_size, seed)
    boundaries = find_boundaries(model, tokenizer)

    def get_batch(step: int) -> tuple[data.Batch, int]:
        batch = data.with_input_noise(sampler(step), plan.input_noise, eos_id, seed, step)
        message = data.with_boundaries(batch, tokenizer, boundaries), record.schedule.steps_at(step)
        processes.broadcast(message)
        return message

    try:
        with ExitStack() as stack:
            penalty = None
            if isinstance(planner, ContinuedPlanner):
                penalty = stack.enter_context(planner.adapted(cast(ContinuedPlan, plan)))
            processes = group or stack.enter_context(start_process_group(launch.processes))
            stack.enter_context(explain_out_of_memory(TRAINING_REMEDY))
            micro_batches, _ = plan.gradient_accumulation(tokenizer.vocab_size, planner.machine)
            setup = TrainerSetup(model, plan, seed, micro_batches, checkpoint, penalty)
            has_steps_left = record.step < record.schedule.steps
            if has_steps_left and processes.size > 1:
                processes.broadcast(partial(train_as_worker, setup.to_bytes()))
            trainer = PlanTrainer(setup, get_batch, processes, work, launch.report_to)
            with delayed_signals() as interrupted, training_environment(plan):
                monitor = Monitor(trainer, model, job, checkpoint, interrupted, progress)
                trainer.add_callback(monitor)
                if has_steps_left:
                    trainer.train()
                else:
                    monitor.validate_if_due()
            monitor.restore_kept_weights()
    except DivergenceError as error:
        message = str(error)
        if error.has_earlier_weights and not is_trial:
            trained.save(work / _RESCUE_FOLDER)
            message += f" The best model before that is in {work / _RESCUE_FOLDER}."
        for name in (PLAN_FILE, CHECKPOINT_FILE):
            (work / name).unlink(missing_ok=True)  # The advice then needs no --overwrite.
        raise UserError(message) from None

    save_plan(work, provenance, plan, record.schedule)
    if missed := planner.missed_budget_warning(replace(plan, steps=record.step), record.seconds):
        progress(Note(f"{missed} To plan again, delete {work.parent} and repeat the command."))
    return trained


def _earlier_validation(splits: Splits, tokenizer: HFTokenizer, size: int) -> Iterator[Corpus]:
    """Yield each validation sample by which a checkpoint of format 1 may have been keyed."""
    with_words = without_near_duplicates(splits, only_words=True).validation
    for text in (with_words, splits.as_assigned("validation")):
        if index := tokenizer.contamination:
            text = text.where(~index.contaminated_passages(text))
        yield sample_held_out(text, size, 0)


@dataclass(frozen=True)
class Trained:
    """A model that is trained but not yet saved. Its checkpoint still exists."""

    model: Any
    splits: Splits
    text: Corpus
    """The part of the train split that it was trained on."""
    windows: data.Windows | data.MixedWindows
    planner: Planner
    job: TrainingJob
    record: TrainingRecord
    bits_per_byte_before: float | None

    @cached_property
    def contamination(self) -> ContaminationIndex:
        """The record of the text that the model, its tokenizer and its base have seen."""
        return ContaminationIndex.of(self.text, self.splits).union(self.job.tokenizer.contamination)

    def save(self, folder: Path) -> None:
        """Save the model with its tokenizer. One that has a base keeps that model's settings."""
        if base := self.planner.config.base:
            save_derived(self.model, self.job.tokenizer, base, folder)
        else:
            save_model(self.model, self.job.tokenizer, folder)
        self.contamination.save(folder)

    def summarize(self) -> PretrainResult:
        """Describe the training, and compare its validation score with a compressor's."""
        record, train, validation = self.record, self.splits.train, self.job.validation
        plan, tokenizer = replace(self.job.plan, steps=record.step), self.job.tokenizer
        kept = next(p for p in record.curve if p.step == (record.best_step or plan.steps))
        epochs = (
            plan.steps * plan.batch_size / data.windows_per_epoch(self.windows, plan, self.text)
        )
        mix = list_mix(train, data.bytes_by_corpus(self.windows, plan))
        return PretrainResult(
            corpus=split_sizes(self.splits),
            tokenizer=tokenizer.name,
            plan=plan.without_extras(),
            parameters=plan.parameters(tokenizer.vocab_size),
            tokens=record.tokens,
            epochs=epochs * self.text.bytes / train.bytes,
            flops=plan.steps * plan.flops_per_step(tokenizer.vocab_size),
            seconds=record.seconds,
            tokens_per_second=record.tokens / record.seconds,
            device=self.planner.machine.device,
            processes=self.planner.machine.processes,
            kept_step=kept.step,
            validation_bytes=validation.bytes,
            validation_bits_per_byte=kept.validation_bits_per_byte,
            compressor=best_compressor(validation, train) if len(validation) else None,
            curve=record.curve,
            mix=with_scores(mix, validation, bits_per_byte=record.best_by_corpus),
            tokenizer_note=tokenizer.note,
            continued=self.planner.describe_base(plan, self.bits_per_byte_before),
        )
