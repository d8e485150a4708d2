"""`pretrain` trains a small GPT-2 on one tokenizer, and `plan_pretraining` is its dry run."""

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
from pipelines.gpt.training.plan import Plan
from pipelines.outputs import OverwritePolicy, load_finished, save_with_card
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
from tokenizer_training.corpus.mix import MixLike
from tokenizer_training.corpus.options import HoldoutOptions, ReadOptions
from tokenizer_training.corpus.sources import CorpusLike
from tokenizer_training.corpus.split import Splits, read_splits, split_sizes
from tokenizer_training.errors import require_seed
from tokenizer_training.formatting import pluralize
from tokenizer_training.loading.arguments import TokenizerLike, load_hf_tokenizer
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Note, Progress, Step, silent
from tokenizer_training.store.folders import check_output, lock_output, staging_folder
from tokenizer_training.store.provenance import Provenance, library_versions

if TYPE_CHECKING:
    from pipelines.gpt.training.distributed import ProcessGroup


OUTPUT_KIND = "model"


def pretrain(
    *corpora: CorpusLike,
    tokenizer: TokenizerLike,
    out: str | os.PathLike[str],
    model: ModelOptions | None = None,
    budget: Budget | None = None,
    launch: LaunchOptions | None = None,
    reading: ReadOptions | None = None,
    holding: HoldoutOptions | None = None,
    mix: MixLike | None = None,
    seed: int = 0,
    overwrite: bool = False,
    progress: Progress = silent,
) -> PretrainResult:
    """Pretrain a GPT-2 on all the corpora together, and save it as a Hugging Face model.

    The same call resumes a run that was interrupted. Under `accelerate launch`, only the main
    process reads and writes, and every process returns its result.

    Args:
        corpora: Files, folders, Hub data sets, `Dataset` objects or lists of strings.
        tokenizer: A tokenizer's folder or file, a Hub id, a tokenizer object, or `bytes`.
        out: The folder to save the model in.
        model: The model's size and hyperparameters.
        budget: How long to train, in minutes, steps or epochs.
        launch: The processes, experiment trackers and checkpoint interval.
        reading: How to read the corpora.
        holding: How much text to hold out for the validation and test splits.
        mix: Each corpus's share of the training bytes, in order, such as `[60, 30, 10]`.
        seed: The random seed.
        overwrite: Whether to write into a folder that holds something else.
        progress: A callback that receives each `Note` and `Step`.

    Example:
        >>> budget = subwordlab.Budget(minutes=2)
        >>> subwordlab.pretrain("molecules.csv", tokenizer="bytes", out="model", budget=budget)
    """
    require_seed(seed)
    launch = launch or LaunchOptions()
    request = PretrainRequest(model or ModelOptions(), budget or Budget(), launch, seed)
    if launch.processes > 1:
        refuse_launcher("--processes", "Give its own --num_processes instead.")

    def main_process(group: "ProcessGroup | None") -> PretrainResult:
        folder, policy = Path(out).expanduser(), OverwritePolicy(overwrite)
        check_output(folder, OUTPUT_KIND, overwrite=overwrite)
        loaded = load_hf_tokenizer(tokenizer, progress)
        splits = read_splits(corpora, reading, holding, progress, mix)
        return pretrain_on_splits(splits, loaded, folder, request, policy, progress, group)

    if launched_processes() == 1:
        return main_process(None)
    from pipelines.gpt.training.distributed import run_under_launcher

    return run_under_launcher(main_process)


def pretrain_on_splits(
    splits: Splits,
    tokenizer: HFTokenizer,
    folder: Path,
    request: PretrainRequest,
    policy: OverwritePolicy,
    progress: Progress,
    launched_group: "ProcessGroup | None" = None,
) -> PretrainResult:
    """Pretrain on a corpus that is already split, unless `folder` already holds that model."""
    request = replace(request, started=request.started or time.perf_counter())
    tokenizer = tokenizer.with_eos_token()
    provenance = Provenance(
        kind=OUTPUT_KIND,
        settings={
            "tokenizer": tokenizer_key(tokenizer, folder),
            **request.settings,
            **splits.settings,
        },
        sources=splits.train.sources,
        libraries=library_versions("tokenizers", "torch", "transformers", "accelerate"),
    )
    with lock_output(folder, OUTPUT_KIND, overwrite=policy.overwrite) as work:
        if result := load_finished(folder, provenance, PretrainResult, policy):
            progress(Note("The model is already trained."))
            warn_of_other_template(tokenizer, folder, progress)
            return replace(result, tokenizer=tokenizer.name)
        stored_plan = load_plan(work, provenance, policy)
        progress(Step("Planning"))
        planner = Planner(request, splits.train, tokenizer)
        from pipelines.gpt.model_files import save_model
        from pipelines.pretrain import training

        job, text = training.prepare_job(planner, stored_plan, splits, tokenizer, work, progress)
        save_plan(work, provenance, plan := job.plan)
        steps = pluralize(plan.steps, "step")
        progress(Note(f"Model: {plan.size} ({plan.shape}), {steps} on {tokenizer.name}."))
        for warning in planner.warnings(plan):
            progress(Note(warning))
        contamination = ContaminationIndex.of(text, splits).union(tokenizer.contamination)
        model, record = training.train(job, request.launch, launched_group, contamination, progress)
        if missed := planner.missed_budget_warning(plan, record.seconds):
            progress(Note(f"{missed} To plan again, delete {folder} and repeat the command."))
        progress(Step("Saving"))
        result = training.summarize(job, record, splits, text)
        saved = msgspec.to_builtins(result) | {"lossy": tokenizer.is_lossy_by_design}
        provenance = replace(provenance, result=saved)
        with staging_folder(work) as staging:
            save_model(model, tokenizer, staging)
            contamination.save(staging)
            write_plan_config(staging, plan, request.seed, splits)
            save_with_card(staging, folder, provenance, model_card(provenance, staging), progress)
        job.checkpoint_path.unlink(missing_ok=True)
    return result


def plan_pretraining(
    *corpora: CorpusLike,
    tokenizer: TokenizerLike,
    model: ModelOptions | None = None,
    budget: Budget | None = None,
    launch: LaunchOptions | None = None,
    reading: ReadOptions | None = None,
    holding: HoldoutOptions | None = None,
    mix: MixLike | None = None,
    progress: Progress = silent,
) -> PlanResult:
    """Return the plan that `pretrain` would follow, and what it would cost, without training.

    Args:
        corpora: Files, folders, Hub data sets, `Dataset` objects or lists of strings.
        tokenizer: A tokenizer's folder or file, a Hub id, a tokenizer object, or `bytes`.
        model: The model's size and hyperparameters.
        budget: How long to train, in minutes, steps or epochs.
        launch: The processes that would train.
        reading: How to read the corpora.
        holding: How much text to hold out for the validation and test splits.
        mix: Each corpus's share of the training bytes, in order, such as `[60, 30, 10]`.
        progress: A callback that receives each `Note` and `Step`.

    Example:
        >>> subwordlab.plan_pretraining("molecules.csv", tokenizer="bytes").parameters
    """
    refuse_launcher("--dry-run", "Give --processes instead.")
    loaded = load_hf_tokenizer(tokenizer, progress).with_eos_token()
    splits = read_splits(corpora, reading, holding, progress, mix)
    progress(Step("Planning"))
    budget, launch = budget or Budget(), launch or LaunchOptions()
    request = PretrainRequest(model or ModelOptions(), budget, launch, 0, time.perf_counter())
    planner = Planner(request, splits.train, loaded)
    plan, machine, vocab_size = planner.plan(), planner.machine, loaded.vocab_size
    return PlanResult(
        corpus=split_sizes(splits),
        tokenizer=loaded.name,
        plan=plan,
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
    )


def rough_plan(splits: Splits, tokenizer: HFTokenizer, request: PretrainRequest) -> Plan:
    """Return about the plan that pretraining would follow, without timing steps for long."""
    return Planner(request, splits.train, tokenizer).plan(is_rough=True)
