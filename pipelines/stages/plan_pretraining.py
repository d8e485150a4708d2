"""`pretrain --dry-run`, and the planning that it shares with the real thing."""

import time
from dataclasses import dataclass, field

from pipelines.gpt import costs, planning
from pipelines.gpt.options import Budget, LaunchOptions, ModelOptions, launched_processes
from pipelines.results.models import Plan, PlanResult
from pipelines.stages.outputs import sizes_of
from tokenizer_training.corpus.options import HoldoutOptions, ReadOptions
from tokenizer_training.corpus.sources import CorpusLike
from tokenizer_training.corpus.split import read_split
from tokenizer_training.errors import UserError
from tokenizer_training.loading.arguments import Location, load_for_model
from tokenizer_training.progress import Progress, Step, silent

# Encoding, setting Trainer up, and saving the model.
_SECONDS_AROUND_TRAINING = 2.0
_SHARE_FOR_TIMING, _BRIEF_TIMING, _LONGEST_TIMING = 0.02, 0.4, 8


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


@dataclass
class Planner:
    model: ModelOptions
    budget: Budget
    launch: LaunchOptions
    text: planning.TextFacts
    machine: costs.Machine
    started: float
    """When a time budget began to run. Whatever has gone since, half of it is left to train."""
    _timed: dict[tuple[int, ...], float] = field(default_factory=dict)

    def plan(self) -> Plan:
        # Other processes will take about as long to start as this one has.
        starting = (time.perf_counter() - self.started) * (self.launch.processes > 1)
        whole = 60 * (self.budget.minutes or 0)

        def seconds_left() -> float:
            gone = time.perf_counter() - self.started + starting + _SECONDS_AROUND_TRAINING
            return max(whole / 2, whole - gone)

        def made() -> Plan:
            return planning.make_plan(
                self.model, self.budget, self.text, self.machine, self.pace, seconds_left
            )

        # A machine's speed wavers, so the size that is chosen is worth a longer look.
        if (patience := min(_SHARE_FOR_TIMING * whole, _LONGEST_TIMING)) > _BRIEF_TIMING:
            self.pace(made(), patience)
        return made()

    def pace(self, plan: Plan, patience: float | None = None) -> float:
        """Each shape is timed once, and again if `patience` is given."""
        from pipelines.gpt.pace import seconds_a_step

        shape = plan.layers, plan.heads, plan.width, plan.context, plan.batch_size
        if patience or shape not in self._timed:
            sharers, seconds = self.launch.processes, patience or _BRIEF_TIMING
            self._timed[shape] = seconds_a_step(
                plan, self.text.vocab_size, self.machine, sharers, seconds
            )
        return self._timed[shape]


def refuse_launcher(what: str, remedy: str) -> None:
    if launched_processes() > 1:
        raise UserError(f"{what} does not go with accelerate launch. {remedy}")
