"""`pretrain`: a small GPT-2 on one tokenizer."""

import os
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from pipelines.gpt import planning
from pipelines.gpt.launched import launched_processes, refuse_launcher
from pipelines.gpt.options import Budget, LaunchOptions, ModelOptions
from pipelines.results.models import Plan, PretrainResult
from pipelines.stages.outputs import Leave, check_seed, finished, publish_with_card
from pipelines.stages.pretraining import stored_plans
from pipelines.stages.pretraining.planner import Planner
from pipelines.stages.pretraining.request import Request
from pipelines.stages.pretraining.running import result_of, train_with_team
from pipelines.stages.pretraining.texts import cut_text, validation_text
from tokenizer_training.corpus.options import HoldoutOptions, ReadOptions
from tokenizer_training.corpus.seen import Seen
from tokenizer_training.corpus.sources import CorpusLike
from tokenizer_training.corpus.split import Split, read_split
from tokenizer_training.loading.arguments import Location, load_for_model
from tokenizer_training.loading.hugging_face import HuggingFaceCodec
from tokenizer_training.progress import Note, Progress, Step, silent
from tokenizer_training.store.fingerprints import fingerprint
from tokenizer_training.store.folders import aside, check_output, claimed
from tokenizer_training.store.provenance import Provenance, library_versions
from tokenizer_training.wording import counted

if TYPE_CHECKING:
    from pipelines.gpt.team import Team

KIND = "model"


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
        plan, text, windows = cut_text(split.train, tokenizer, facts, plan, request, progress)
        stored_plans.save(work, provenance, plan)
        progress(Note(_described(plan, tokenizer)))
        for warning in planning.warnings_about(plan, request.budget, facts):
            progress(Note(warning))
        validation = validation_text(split, tokenizer)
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
        trained = train_with_team(job, request.launch, machine, launched, seen, progress)
        if miss := planning.missed_budget(plan, request.budget, facts, trained.record.seconds):
            progress(Note(f"{miss} To plan again, delete {folder} and repeat the command."))
        progress(Step("Saving"))
        result = result_of(job, trained, split, text, machine)
        with aside(work) as written:
            save_model(trained.model, tokenizer, written)
            seen.save(written)
            stored_plans.write_config(written, plan, request.seed, split.holdout)
            kept = msgspec.to_builtins(result) | {"lossy": tokenizer.is_lossy_by_design}
            publish_with_card(written, folder, replace(provenance, result=kept), progress)
        job.checkpoint.unlink(missing_ok=True)
    return result


def _described(plan: Plan, tokenizer: HuggingFaceCodec) -> str:
    shape = f"{counted(plan.layers, 'layer')}, width {plan.width}, context {plan.context}"
    return f"Model: {plan.size} ({shape}), {counted(plan.steps, 'step')} on {tokenizer.name}."
