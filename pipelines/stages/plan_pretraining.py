"""`pretrain --dry-run`, and the planning that it shares with the real thing."""

import time

from pipelines.gpt import costs, planning
from pipelines.gpt.options import Budget, LaunchOptions, ModelOptions, launched_processes
from pipelines.results import Plan, PlanResult
from pipelines.stages.outputs import sizes_of
from tokenizer_training.corpus.options import HoldoutOptions, ReadOptions
from tokenizer_training.corpus.sources import CorpusLike
from tokenizer_training.corpus.split import read_split
from tokenizer_training.errors import UserError
from tokenizer_training.loading.arguments import Location, load_for_model
from tokenizer_training.progress import Progress, Step, silent

# Encoding, setting Trainer up, and saving the model.
_SECONDS_AROUND_TRAINING = 2.0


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
    budget, processes = budget or Budget(), (launch or LaunchOptions()).processes
    codec = load_for_model(tokenizer).with_end_token()
    split = read_split(corpora, reading, holding, progress)
    started = time.perf_counter()
    progress(Step("Planning"))
    text = planning.TextFacts.of(split.train, codec)
    from pipelines.gpt.machine import this_machine

    machine = this_machine(processes)
    pace = pace_on(machine, codec.vocab_size, processes)
    plan = timed_plan(model or ModelOptions(), budget, text, machine, pace, started)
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
        seconds=plan.steps * pace(plan),
        device=machine.device,
        processes=processes,
        warnings=planning.warnings_about(plan, budget, text),
    )


def pace_on(machine: costs.Machine, vocab_size: int, processes: int) -> planning.Pace:
    """Each shape is timed once."""
    from pipelines.gpt import pace

    timed: dict[tuple[int, ...], float] = {}

    def seconds(plan: Plan) -> float:
        shape = plan.layers, plan.heads, plan.width, plan.context, plan.batch_size
        if shape not in timed:
            timed[shape] = pace.seconds_a_step(plan, vocab_size, machine, processes)
        return timed[shape]

    return seconds


def timed_plan(
    model: ModelOptions,
    budget: Budget,
    text: planning.TextFacts,
    machine: costs.Machine,
    pace: planning.Pace,
    started: float,
) -> Plan:
    """A time budget runs from `started`, but at least half of it goes to training."""

    def seconds_left() -> float:
        whole = 60 * (budget.minutes or 0)
        return max(whole / 2, whole - (time.perf_counter() - started) - _SECONDS_AROUND_TRAINING)

    return planning.make_plan(model, budget, text, machine, pace, seconds_left)


def refuse_launcher(what: str, remedy: str) -> None:
    if launched_processes() > 1:
        raise UserError(f"{what} does not go with accelerate launch. {remedy}")
