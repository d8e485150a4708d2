"""`pretrain`: a small GPT-2 on one tokenizer."""

import math
import os
import time
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from pipelines.gpt import costs, planning
from pipelines.gpt.options import Budget, LaunchOptions, ModelOptions, launched_processes
from pipelines.gpt.windows import Windows, token_stream
from pipelines.results.models import Plan, PretrainResult
from pipelines.stages import stored_plans
from pipelines.stages.outputs import Leave, check_seed, finished, publish_with_card, sizes_of
from pipelines.stages.plan_pretraining import Planner, refuse_launcher
from tokenizer_training.analysis.compressors import best_compressor
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.corpus.options import HoldoutOptions, ReadOptions
from tokenizer_training.corpus.seen import Seen
from tokenizer_training.corpus.sources import CorpusLike
from tokenizer_training.corpus.split import Split, read_split
from tokenizer_training.errors import UserError
from tokenizer_training.loading.arguments import Location, load_for_model
from tokenizer_training.loading.hugging_face import HuggingFaceCodec
from tokenizer_training.progress import Note, Progress, Step, silent
from tokenizer_training.store.fingerprints import fingerprint
from tokenizer_training.store.folders import aside, check_output, claimed
from tokenizer_training.store.provenance import Provenance, library_versions
from tokenizer_training.wording import byte_size, counted

if TYPE_CHECKING:
    from pipelines.gpt.pretraining import Job, Trained
    from pipelines.gpt.team import Team

KIND = "model"
_VALIDATION_BYTES = 60_000
_RESCUE_FOLDER = "before-divergence"


@dataclass(frozen=True)
class Request:
    model: ModelOptions
    budget: Budget
    launch: LaunchOptions
    seed: int
    started: float | None = None
    """When a time budget began to run, if that was before pretraining."""

    @property
    def settings(self) -> dict[str, object]:
        """Those that change the weights."""
        return {**asdict(self.model), **asdict(self.budget), "seed": self.seed}


def pretrain(
    *corpora: CorpusLike,
    tokenizer: Location,
    out: str | os.PathLike[str],
    model: ModelOptions | None = None,
    budget: Budget | None = None,
    launch: LaunchOptions | None = None,
    reading: ReadOptions | None = None,
    holding: HoldoutOptions | None = None,
    seed: int = 0,
    overwrite: bool = False,
    progress: Progress = silent,
) -> PretrainResult:
    """Pretrain a GPT-2 on the pooled corpora. `out` becomes a Hugging Face model folder.

    The same call resumes a run that was cut short. Under `accelerate launch` the first process does
    the reading and writing, and all return its result.
    """
    check_seed(seed)
    request = Request(model or ModelOptions(), budget or Budget(), launch or LaunchOptions(), seed)
    if request.launch.processes > 1:
        refuse_launcher("--processes", "Give its own --num_processes instead.")

    def lead(team: "Team | None") -> PretrainResult:
        folder = Path(out).expanduser()
        check_output(folder, KIND, overwrite=overwrite)
        codec = load_for_model(tokenizer)
        split = read_split(corpora, reading, holding, progress)
        return pretrain_on(split, codec, folder, request, Leave(overwrite), progress, team)

    if launched_processes() == 1:
        return lead(None)
    from pipelines.gpt.launching import as_launched

    return as_launched(lead)


def pretrain_on(
    split: Split,
    tokenizer: HuggingFaceCodec,
    folder: Path,
    request: Request,
    leave: Leave,
    progress: Progress,
    launched: "Team | None" = None,
) -> PretrainResult:
    started, tokenizer = request.started or time.perf_counter(), tokenizer.with_end_token()
    provenance = Provenance(
        kind=KIND,
        settings={"tokenizer": tokenizer.fingerprint, **request.settings, **split.settings},
        sources=split.train.sources,
        libraries=library_versions("tokenizers", "torch", "transformers", "accelerate"),
    )
    with claimed(folder, KIND, overwrite=leave.overwrite) as work:
        if result := finished(folder, provenance, PretrainResult, leave):
            progress(Note("The model is already trained."))
            return replace(result, tokenizer=tokenizer.name)
        stored = stored_plans.load(work, provenance, leave)
        progress(Step("Planning"))
        facts = planning.TextFacts.of(split.train, tokenizer)
        from pipelines.gpt.machine import this_machine
        from pipelines.gpt.model import save_model
        from pipelines.gpt.pretraining import Job
        from pipelines.gpt.training import require_trackers

        require_trackers(request.launch.report_to)
        machine = this_machine(request.launch.processes)
        planner = Planner(request.model, request.budget, request.launch, facts, machine, started)
        plan = stored or planner.plan()
        planning.require_memory(plan, tokenizer.vocab_size, machine)
        plan, text, windows = _cut(split.train, tokenizer, facts, plan, request, progress)
        stored_plans.save(work, provenance, plan)
        progress(Note(_described(plan, tokenizer)))
        for warning in planning.warnings_about(plan, request.budget, facts):
            progress(Note(warning))
        validation = _validation(split, tokenizer)
        passages = text.hashes.tobytes(), validation.hashes.tobytes()
        job = Job(
            key=fingerprint(plan, request.seed, tokenizer.fingerprint, *passages),
            plan=plan,
            tokenizer=tokenizer,
            windows=windows,
            validation=validation,
            seed=request.seed,
            checkpoint=work / stored_plans.CHECKPOINT_FILE,
        )
        seen = Seen.of(text, split).including(tokenizer.seen)
        trained = _train(job, request.launch, machine, launched, seen, progress)
        progress(Step("Saving"))
        result = _result(job, trained, split, text, machine)
        with aside(work) as written:
            save_model(trained.model, tokenizer, written)
            seen.save(written)
            stored_plans.write_config(written, plan, request.seed, split.holdout)
            kept = msgspec.to_builtins(result) | {"lossy": tokenizer.is_lossy_by_design}
            publish_with_card(written, folder, replace(provenance, result=kept), progress)
        job.checkpoint.unlink(missing_ok=True)
    return result


def _train(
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


def _result(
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


def _cut(
    train: Corpus,
    tokenizer: HuggingFaceCodec,
    facts: planning.TextFacts,
    plan: Plan,
    request: Request,
    progress: Progress,
) -> tuple[Plan, Corpus, Windows]:
    """The text that the plan will use and its windows, and the plan with `--epochs` made exact."""
    reads = planning.reads(plan, facts)
    if request.budget.epochs:  # Its steps are made exact below, and a resume must sample the same.
        reads = request.budget.epochs * plan.context / plan.train_stride
    text = planning.text_for(reads, train, request.seed)
    if text is not train:
        sizes = f"{byte_size(text.bytes)} of the {byte_size(train.bytes)}"
        progress(Note(f"This budget needs only a random {sizes} of training text."))
    windows = Windows(token_stream(text, tokenizer, progress), plan.context, plan.train_stride)
    if not len(windows):
        raise UserError(f"{tokenizer.name} leaves nothing of {train.name} to predict.")
    if request.budget.epochs and text is train:
        plan = replace(
            plan, steps=math.ceil(request.budget.epochs * len(windows) / plan.batch_size)
        )
    return plan, text, windows


def _validation(split: Split, tokenizer: HuggingFaceCodec) -> Corpus:
    text = split.validation
    if tokenizer.seen:
        text = text.where(~tokenizer.seen.passages_in(text))
    return text.sample(_VALIDATION_BYTES, 0)


def _described(plan: Plan, tokenizer: HuggingFaceCodec) -> str:
    shape = f"{counted(plan.layers, 'layer')}, width {plan.width}, context {plan.context}"
    return f"Model: {plan.size} ({shape}), {counted(plan.steps, 'step')} on {tokenizer.name}."
