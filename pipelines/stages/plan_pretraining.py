"""`pretrain --dry-run`: the plan, and what it would cost."""

import time

from pipelines.gpt import costs, planning
from pipelines.gpt.launched import refuse_launcher
from pipelines.gpt.options import Budget, LaunchOptions, ModelOptions
from pipelines.results.models import PlanResult
from pipelines.stages.outputs import sizes_of
from pipelines.stages.pretraining.planner import (
    Planner,
)
from tokenizer_training.corpus.options import HoldoutOptions, ReadOptions
from tokenizer_training.corpus.sources import CorpusLike
from tokenizer_training.corpus.split import read_split
from tokenizer_training.loading.arguments import Location, load_for_model
from tokenizer_training.progress import Progress, Step, silent


def plan_pretraining(
    *corpora: CorpusLike,
    tokenizer: Location,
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
    codec = load_for_model(tokenizer).with_end_token()
    split = read_split(corpora, reading, holding, progress)
    started = time.perf_counter()
    progress(Step("Planning"))
    text = planning.TextFacts.of(split.train, codec)
    from pipelines.gpt.machine import this_machine

    machine = this_machine(launch.processes)
    planner = Planner(model or ModelOptions(), budget, launch, text, machine, started)
    plan = planner.plan()
    parameters = costs.parameters(plan, codec.vocab_size)
    embedding = costs.embedding_parameters(plan, codec.vocab_size)
    return PlanResult(
        corpus=sizes_of(split),
        tokenizer=codec.name,
        plan=plan,
        parameters=parameters,
        embedding_parameters=embedding,
        embedding_share=embedding / parameters,
        tokens=plan.steps * planning.tokens_a_step(plan),
        epochs=plan.steps * plan.batch_size * plan.train_stride / text.tokens,
        flops=plan.steps * costs.flops_a_step(plan, codec.vocab_size),
        memory_bytes=costs.memory_bytes(plan, codec.vocab_size, machine),
        free_memory_bytes=machine.free_bytes,
        seconds=plan.steps * planner.pace(plan),
        device=machine.device,
        processes=machine.processes,
        warnings=planning.warnings_about(plan, budget, text),
    )
