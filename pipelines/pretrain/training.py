"""This module prepares, trains and summarizes the model of `pretrain`. Importing it loads torch."""

import math
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from pipelines.gpt.base_model import Base, copy_license_files
from pipelines.gpt.gpt2 import build_gpt2
from pipelines.gpt.model_files import save_model
from pipelines.gpt.pretrained import save_derived
from pipelines.gpt.training.checkpoints import TrainingRecord, checkpoint_key
from pipelines.gpt.training.distributed import ProcessGroup, start_process_group
from pipelines.gpt.training.forgetting import KLPenalty
from pipelines.gpt.training.job import TrainingJob
from pipelines.gpt.training.mixing import bytes_by_corpus, cut_windows, windows_per_epoch
from pipelines.gpt.training.monitor import DivergenceError
from pipelines.gpt.training.plan import CHECKPOINT_FILE, PLAN_FILE, Plan
from pipelines.gpt.training.planning import require_memory, sample_for_epochs
from pipelines.gpt.training.schedule import Schedule
from pipelines.gpt.training.train import train_model
from pipelines.gpt.training.trainer import require_trackers
from pipelines.pretrain.continuing import ContinuedPlanner
from pipelines.pretrain.planning import Planner, load_schedule
from pipelines.pretrain.result import PretrainResult
from tokenizer_training.analysis.compressors import best_compressor
from tokenizer_training.corpus.contamination import ContaminationIndex, without_training_text
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.corpus.mix import list_mix, sample_held_out, with_scores
from tokenizer_training.corpus.split import Splits, split_sizes, without_near_duplicates
from tokenizer_training.errors import UserError
from tokenizer_training.formatting import format_bytes
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Note, Progress
from tokenizer_training.store.fingerprints import fingerprint

_RESCUE_FOLDER = "before-divergence"
_STALE_VALIDATION = (
    "This checkpoint's validation scores include the near-duplicates, or what may be training "
    "text, so none is given for the finished model. `score` measures it."
)


def prepare_job(
    planner: Planner,
    stored_plan: Plan | None,
    splits: Splits,
    tokenizer: HFTokenizer,
    work: Path,
    progress: Progress,
) -> tuple[TrainingJob, Corpus]:
    """Plan and encode, and return the job with the part of the train split that it uses."""
    request, train = planner.request, splits.train
    require_trackers(request.launch.report_to)
    plan = stored_plan or planner.plan()
    schedule = load_schedule(work) if stored_plan else None
    if request.budget.schedule:
        schedule = Schedule.parse(request.budget.schedule)
        plan = replace(plan, steps=schedule.steps_at(0))
    require_memory(plan, tokenizer.vocab_size, planner.machine)
    # The steps for --epochs are made exact below, and a resumed run must draw the same sample.
    epochs = request.budget.epochs
    needed = epochs * plan.context / plan.train_stride if epochs else planner.estimate.epochs(plan)
    if (text := sample_for_epochs(needed, train, request.seed)) is not train:
        share = f"{format_bytes(text.bytes)} of the {format_bytes(train.bytes)}"
        progress(Note(f"This budget needs only a random {share} of training text."))
    windows = cut_windows(text, tokenizer, plan, progress)
    if epochs and text is train:
        steps = epochs * windows_per_epoch(windows, plan, text) / plan.batch_size
        plan = replace(plan, steps=math.ceil(steps))

    def sample_with_key(validation: Corpus) -> tuple[Corpus, str]:
        validation = sample_held_out(validation, planner.validation_bytes(plan), 0)
        passages = text.passage_hashes.tobytes(), validation.passage_hashes.tobytes()
        parts = plan, request.seed, tokenizer.fingerprint, *passages, *(train.shares or ())
        return validation, fingerprint(*parts, *filter(None, [request.budget.schedule]))

    unseen, notes = without_training_text(splits, "validation", [index := tokenizer.contamination])
    validation, key = sample_with_key(unseen)
    # Earlier versions left less out of the validation text, and a checkpoint goes on as it began.
    if stored_plan and (stored_key := checkpoint_key(work / CHECKPOINT_FILE)) not in (None, key):
        with_words = without_near_duplicates(splits, only_words=True).validation
        for earlier in (with_words, splits.as_assigned("validation")):
            earlier = earlier.where(~index.contaminated_passages(earlier)) if index else earlier
            if (sampled := sample_with_key(earlier))[1] == stored_key:
                (validation, key), notes = sampled, [_STALE_VALIDATION]
    for note in notes:
        progress(Note(note))
    job = TrainingJob(
        key=key,
        plan=plan,
        tokenizer=tokenizer,
        windows=windows,
        validation=validation,
        seed=request.seed,
        machine=planner.machine,
        checkpoint_path=work / CHECKPOINT_FILE,
        schedule=schedule,
        time_limit=None if schedule else planner.time_limit(plan),
    )
    return job, text


def train(
    job: TrainingJob,
    planner: Planner,
    launched_group: ProcessGroup | None,
    contamination: ContaminationIndex,
    progress: Progress,
) -> tuple[Any, TrainingRecord]:
    """Train the base or a new GPT-2. If it diverges, save the best weights and say where."""
    tokenizer, work, launch = job.tokenizer, job.checkpoint_path.parent, planner.request.launch
    adapted: AbstractContextManager[KLPenalty | None] = nullcontext()
    if isinstance(planner, ContinuedPlanner):
        model, adapted = planner.model, planner.adapted(job)
    else:
        model = build_gpt2(job.plan, tokenizer.vocab_size, tokenizer.role_id("eos"), job.seed)
    processes = (
        nullcontext(launched_group) if launched_group else start_process_group(launch.processes)
    )
    try:
        with adapted as penalty, processes as group:
            return model, train_model(model, job, launch, group, progress, penalty)
    except DivergenceError as error:
        message = str(error)
        if error.has_earlier_weights:
            save(model, tokenizer, planner.request.base, work / _RESCUE_FOLDER)
            contamination.save(work / _RESCUE_FOLDER)
            message += f" The best model before that is in {work / _RESCUE_FOLDER}."
        for path in (work / PLAN_FILE, job.checkpoint_path):
            path.unlink(missing_ok=True)  # The advice can then be followed without --overwrite.
        raise UserError(message) from None


def save(model: Any, tokenizer: HFTokenizer, base: Base | None, folder: Path) -> None:
    """Save a trained model. One that has a base keeps that model's settings."""
    if base:
        save_derived(model, tokenizer, base, folder)
        copy_license_files(base.location, folder)
    else:
        save_model(model, tokenizer, folder)


def summarize(
    job: TrainingJob, record: TrainingRecord, splits: Splits, text: Corpus
) -> PretrainResult:
    """Return the result of a finished job, which trained on `text`."""
    plan = replace(job.plan, steps=record.step)
    validation, vocab_size = job.validation, job.tokenizer.vocab_size
    kept = next(point for point in record.curve if point.step == (record.best_step or plan.steps))
    unseen, _ = without_training_text(splits, "validation", [job.tokenizer.contamination])
    bits, bits_by_corpus = kept.validation_bits_per_byte, record.best_by_corpus
    if len(validation.excluding(unseen)):  # An earlier version chose this text.
        validation, bits, bits_by_corpus = validation.excluding(validation), None, []
    epochs_of_text = plan.steps * plan.batch_size / windows_per_epoch(job.windows, plan, text)
    mix = list_mix(splits.train, bytes_by_corpus(job.windows, plan))
    return PretrainResult(
        corpus=split_sizes(splits),
        tokenizer=job.tokenizer.name,
        plan=plan.without_extras(),
        parameters=plan.parameters(vocab_size),
        tokens=record.tokens,
        epochs=epochs_of_text * text.bytes / splits.train.bytes,
        flops=plan.steps * plan.flops_per_step(vocab_size),
        seconds=record.seconds,
        tokens_per_second=record.tokens / record.seconds,
        device=job.machine.device,
        processes=job.machine.processes,
        kept_step=kept.step,
        validation_bytes=validation.bytes,
        validation_bits_per_byte=bits,
        compressor=best_compressor(validation, splits.train) if len(validation) else None,
        curve=record.curve,
        mix=with_scores(mix, validation, bits_per_byte=bits_by_corpus),
        tokenizer_note=job.tokenizer.note,
    )
