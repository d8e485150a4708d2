"""These are the steps of pretraining on a corpus that is already split, and of its dry run."""

import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from pipelines.gpt.training.job import TrainingJob
from pipelines.gpt.training.plan import ContinuedPlan, Plan
from pipelines.gpt.training.schedule import Schedule
from pipelines.outputs import OutputFolder
from pipelines.pretrain.card import model_card
from pipelines.pretrain.options import PretrainRequest
from pipelines.pretrain.planning import (
    Planner,
    load_plan,
    save_plan,
    write_plan_config,
)
from pipelines.pretrain.result import PlanResult, PretrainResult
from pipelines.pretrain.reuse import tokenizer_key, warn_of_other_template
from tokenizer_training.corpus.contamination import ContaminationIndex
from tokenizer_training.corpus.split import Splits, split_sizes
from tokenizer_training.formatting import pluralize
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Note, Progress, Step
from tokenizer_training.store.provenance import Provenance, library_versions

if TYPE_CHECKING:
    from pipelines.gpt.training.distributed import ProcessGroup


OUTPUT_KIND = "model"


def pretrain_on_splits(
    splits: Splits,
    tokenizer: HFTokenizer,
    output: OutputFolder,
    request: PretrainRequest,
    progress: Progress,
    launched_group: "ProcessGroup | None" = None,
) -> PretrainResult:
    """Pretrain on a corpus that is already split, unless `output` already holds that model."""
    request = replace(request, started=request.started or time.perf_counter())
    tokenizer = tokenizer.with_eos_token()
    provenance = Provenance(
        kind=OUTPUT_KIND,
        settings={
            "tokenizer": tokenizer_key(tokenizer, output.path),
            **request.settings,
            **splits.settings,
        },
        sources=splits.train.sources,
        libraries=library_versions("tokenizers", "torch", "transformers", "accelerate"),
    )
    with output.lock():
        if result := output.reuse(provenance, PretrainResult, model_card):
            progress(Note("The model is already trained."))
            warn_of_other_template(tokenizer, output.path, progress)
            if result.corpus.near_duplicate_bytes < split_sizes(splits).near_duplicate_bytes:
                # Its stored score includes text that is now known to repeat training text.
                result = replace(
                    result, validation_bytes=0, validation_bits_per_byte=None, compressor=None
                )
            return replace(result, tokenizer=tokenizer.name)
        trained = train_on_splits(
            splits, tokenizer, output.work, provenance, request, progress, launched_group
        )
        progress(Step("Saving"))
        from pipelines.pretrain.training import save

        saved = msgspec.to_builtins(trained.result) | {"lossy": tokenizer.is_lossy_by_design}
        provenance = replace(provenance, result=saved | trained.contamination.provenance_result)
        with output.stage() as staging:
            save(trained.model, tokenizer, request.base, staging)
            trained.contamination.save(staging)
            write_plan_config(staging, trained.job.plan, trained.schedule, request.seed, splits)
            output.save(staging, provenance, model_card)
    return trained.result


class Trained(NamedTuple):
    """This is a model that is trained but not yet saved. Its job's checkpoint still exists."""

    model: Any
    result: PretrainResult
    contamination: ContaminationIndex
    job: TrainingJob
    schedule: Schedule


def train_on_splits(
    splits: Splits,
    tokenizer: HFTokenizer,
    work: Path,
    provenance: Provenance,
    request: PretrainRequest,
    progress: Progress,
    launched_group: "ProcessGroup | None" = None,
) -> Trained:
    """Plan and train, or resume from what a locked output's `work` folder holds."""
    stored_plan = load_plan(work, provenance, ContinuedPlan if request.base else Plan)
    planner = _new_planner(request, splits, tokenizer, progress)
    from pipelines.pretrain import training

    job, text = training.prepare_job(planner, stored_plan, splits, tokenizer, work, progress)
    save_plan(work, provenance, plan := job.plan, job.schedule)
    steps = pluralize(job.schedule.steps if job.schedule else plan.steps, "step")
    if job.time_limit:
        steps = f"about {steps}"
    if continued := planner.describe_start(plan, job):
        progress(Note(f"Model: {continued.base.name}, {steps} with --weights {continued.weights}."))
    else:
        progress(Note(f"Model: {plan.size} ({plan.shape}), {steps} on {tokenizer.name}."))
    for warning in planner.warnings(plan):
        progress(Note(warning))
    contamination = ContaminationIndex.of(text, splits).union(tokenizer.contamination)
    model, record = training.train(job, planner, launched_group, contamination, progress)
    save_plan(work, provenance, plan, record.schedule)
    if missed := planner.missed_budget_warning(replace(plan, steps=record.step), record.seconds):
        progress(Note(f"{missed} To plan again, delete {work.parent} and repeat the command."))
    result = replace(training.summarize(job, record, splits, text), continued=continued)
    return Trained(model, result, contamination, job, record.schedule)


def _new_planner(
    request: PretrainRequest, splits: Splits, tokenizer: HFTokenizer, progress: Progress
) -> Planner:
    progress(Step("Planning"))
    if request.base is None:
        return Planner(request, splits.train, tokenizer)
    from pipelines.pretrain.continuing import ContinuedPlanner

    return ContinuedPlanner(request, request.base, splits.train, tokenizer, progress)


def plan_on_splits(
    splits: Splits, tokenizer: HFTokenizer, request: PretrainRequest, progress: Progress
) -> PlanResult:
    """Return the plan that pretraining would follow, and what it would cost."""
    tokenizer = tokenizer.with_eos_token()
    planner = _new_planner(
        replace(request, started=time.perf_counter()), splits, tokenizer, progress
    )
    plan, machine, vocab_size = planner.plan(), planner.machine, tokenizer.vocab_size
    return PlanResult(
        corpus=split_sizes(splits),
        tokenizer=tokenizer.name,
        plan=plan.without_extras(),
        parameters=plan.parameters(vocab_size),
        embedding_parameters=vocab_size * plan.width,
        embedding_share=vocab_size * plan.width / plan.parameters(vocab_size),
        tokens=plan.steps * plan.tokens_per_step,
        epochs=plan.steps * plan.batch_size * plan.train_stride / planner.estimate.tokens,
        flops=plan.steps * plan.flops_per_step(vocab_size),
        memory_bytes=plan.peak_memory_bytes(vocab_size, machine),
        free_memory_bytes=machine.free_bytes,
        seconds=plan.steps * planner.seconds_per_step(plan),
        device=machine.device,
        processes=machine.processes,
        warnings=planner.warnings(plan),
        mix=planner.expected_mix(plan),
        continued=planner.describe_start(plan),
    )


def rough_plan(splits: Splits, tokenizer: HFTokenizer, request: PretrainRequest) -> Plan:
    """Return the plan that pretraining would begin with, if it started now."""
    return Planner(request, splits.train, tokenizer).plan()
