"""`pretrain`: a small GPT-2 on one tokenizer."""

import os
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from pipelines.gpt.training.options import (
    Budget,
    LaunchOptions,
    ModelOptions,
    launched_processes,
    refuse_launcher,
)
from pipelines.gpt.training.plan import (
    Plan,
    count_parameters,
    embedding_parameters,
    flops_per_step,
    peak_memory_bytes,
)
from pipelines.gpt.training.planning import (
    TokenEstimate,
    missed_budget_warning,
    plan_warnings,
    require_memory,
    tokens_per_step,
)
from pipelines.outputs import OverwritePolicy, load_finished, save_with_card
from pipelines.pretrain.card import model_card
from pipelines.pretrain.options import PretrainRequest
from pipelines.pretrain.planning import (
    CHECKPOINT_FILE,
    Planner,
    load_plan,
    save_plan,
    write_plan_config,
)
from pipelines.pretrain.result import PlanResult, PretrainResult
from pipelines.pretrain.training import (
    pretrain_result,
    train_with_processes,
    training_windows,
    validation_text,
)
from tokenizer_training.corpus.contamination import ContaminationIndex
from tokenizer_training.corpus.options import HoldoutOptions, ReadOptions
from tokenizer_training.corpus.sources import CorpusLike
from tokenizer_training.corpus.split import Splits, read_splits, split_sizes
from tokenizer_training.errors import require_seed
from tokenizer_training.formatting import pluralize
from tokenizer_training.loading.arguments import PathOrId, load_hf_tokenizer
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Note, Progress, Step, silent
from tokenizer_training.store.fingerprints import fingerprint
from tokenizer_training.store.folders import check_output, lock_output, staging_folder
from tokenizer_training.store.provenance import Provenance, library_versions

if TYPE_CHECKING:
    from pipelines.gpt.training.distributed import ProcessGroup


KIND = "model"


def pretrain(
    *corpora: CorpusLike,
    tokenizer: PathOrId,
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
    require_seed(seed)
    request = PretrainRequest(
        model or ModelOptions(), budget or Budget(), launch or LaunchOptions(), seed
    )
    if request.launch.processes > 1:
        refuse_launcher("--processes", "Give its own --num_processes instead.")

    def lead(team: "ProcessGroup | None") -> PretrainResult:
        folder = Path(out).expanduser()
        check_output(folder, KIND, overwrite=overwrite)
        codec = load_hf_tokenizer(tokenizer)
        split = read_splits(corpora, reading, holding, progress)
        return pretrain_on_splits(
            split, codec, folder, request, OverwritePolicy(overwrite), progress, team
        )

    if launched_processes() == 1:
        return lead(None)
    from pipelines.gpt.training.launching import as_launched

    return as_launched(lead)


def pretrain_on_splits(
    split: Splits,
    tokenizer: HFTokenizer,
    folder: Path,
    request: PretrainRequest,
    policy: OverwritePolicy,
    progress: Progress,
    launched: "ProcessGroup | None" = None,
) -> PretrainResult:
    started, tokenizer = request.started or time.perf_counter(), tokenizer.with_eos_token()
    provenance = Provenance(
        kind=KIND,
        settings={"tokenizer": tokenizer.fingerprint, **request.settings, **split.settings},
        sources=split.train.sources,
        libraries=library_versions("tokenizers", "torch", "transformers", "accelerate"),
    )
    with lock_output(folder, KIND, overwrite=policy.overwrite) as work:
        if result := load_finished(folder, provenance, PretrainResult, policy):
            progress(Note("The model is already trained."))
            return replace(result, tokenizer=tokenizer.name)
        stored = load_plan(work, provenance, policy)
        progress(Step("Planning"))
        facts = TokenEstimate.of(split.train, tokenizer)
        from pipelines.gpt.device import detect_machine
        from pipelines.gpt.model_files import save_model
        from pipelines.gpt.training.train import TrainingJob
        from pipelines.gpt.training.trainer import require_trackers

        require_trackers(request.launch.report_to)
        machine = detect_machine(request.launch.processes)
        planner = Planner(request.model, request.budget, request.launch, facts, machine, started)
        plan = stored or planner.plan()
        require_memory(plan, tokenizer.vocab_size, machine)
        plan, text, windows = training_windows(
            split.train, tokenizer, facts, plan, request, progress
        )
        save_plan(work, provenance, plan)
        progress(Note(_described(plan, tokenizer)))
        for warning in plan_warnings(plan, request.budget, facts):
            progress(Note(warning))
        validation = validation_text(split, tokenizer)
        passages = text.hashes.tobytes(), validation.hashes.tobytes()
        job = TrainingJob(
            key=fingerprint(plan, request.seed, tokenizer.fingerprint, *passages),
            plan=plan,
            tokenizer=tokenizer,
            windows=windows,
            validation=validation,
            seed=request.seed,
            checkpoint=work / CHECKPOINT_FILE,
        )
        seen = ContaminationIndex.of(text, split).union(tokenizer.contamination)
        trained = train_with_processes(job, request.launch, machine, launched, seen, progress)
        if miss := missed_budget_warning(plan, request.budget, facts, trained.record.seconds):
            progress(Note(f"{miss} To plan again, delete {folder} and repeat the command."))
        progress(Step("Saving"))
        result = pretrain_result(job, trained, split, text, machine)
        with staging_folder(work) as written:
            save_model(trained.model, tokenizer, written)
            seen.save(written)
            write_plan_config(written, plan, request.seed, split.holdout)
            kept = msgspec.to_builtins(result) | {"lossy": tokenizer.is_lossy_by_design}
            provenance = replace(provenance, result=kept)
            save_with_card(written, folder, provenance, model_card(provenance), progress)
        job.checkpoint.unlink(missing_ok=True)
    return result


def _described(plan: Plan, tokenizer: HFTokenizer) -> str:
    shape = f"{pluralize(plan.layers, 'layer')}, width {plan.width}, context {plan.context}"
    return f"Model: {plan.size} ({shape}), {pluralize(plan.steps, 'step')} on {tokenizer.name}."


def plan_pretraining(
    *corpora: CorpusLike,
    tokenizer: PathOrId,
    model: ModelOptions | None = None,
    budget: Budget | None = None,
    launch: LaunchOptions | None = None,
    reading: ReadOptions | None = None,
    holding: HoldoutOptions | None = None,
    progress: Progress = silent,
) -> PlanResult:
    """What `pretrain` would do with these arguments, and what that would cost. Trains nothing."""
    refuse_launcher("--dry-run", "Give --processes instead.")
    budget, launch = budget or Budget(), launch or LaunchOptions()
    codec = load_hf_tokenizer(tokenizer).with_eos_token()
    split = read_splits(corpora, reading, holding, progress)
    started = time.perf_counter()
    progress(Step("Planning"))
    text = TokenEstimate.of(split.train, codec)
    from pipelines.gpt.device import detect_machine

    machine = detect_machine(launch.processes)
    planner = Planner(model or ModelOptions(), budget, launch, text, machine, started)
    plan = planner.plan()
    parameters = count_parameters(plan, codec.vocab_size)
    embedding = embedding_parameters(plan, codec.vocab_size)
    return PlanResult(
        corpus=split_sizes(split),
        tokenizer=codec.name,
        plan=plan,
        parameters=parameters,
        embedding_parameters=embedding,
        embedding_share=embedding / parameters,
        tokens=plan.steps * tokens_per_step(plan),
        epochs=plan.steps * plan.batch_size * plan.train_stride / text.tokens,
        flops=plan.steps * flops_per_step(plan, codec.vocab_size),
        memory_bytes=peak_memory_bytes(plan, codec.vocab_size, machine),
        free_memory_bytes=machine.free_bytes,
        seconds=plan.steps * planner.pace(plan),
        device=machine.device,
        processes=machine.processes,
        warnings=plan_warnings(plan, budget, text),
    )


def planned_flops(splits: Splits, tokenizer: HFTokenizer, request: PretrainRequest) -> int:
    """Return the FLOPs that pretraining would take, for a budget in steps or epochs."""
    from pipelines.gpt.device import detect_machine

    estimate = TokenEstimate.of(splits.train, tokenizer)
    plan = Planner(
        request.model, request.budget, request.launch, estimate, detect_machine(1), 0
    ).plan()
    return plan.steps * flops_per_step(plan, tokenizer.vocab_size)
