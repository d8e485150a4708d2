"""Turn model options and a budget into a plan, in which nothing is left to choose."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from model_configs import Size, load_sizes
from pipelines.reporting.mix import repetition_warnings
from pipelines.training.options import Budget, ModelOptions, TrainingConfig
from pipelines.training.plan import (
    MAX_AUTO_CONTEXT,
    ContinuedPlan,
    Machine,
    Plan,
    TokenEstimate,
    require_memory,
    require_stride,
    sample_for_epochs,
)
from pipelines.training.result import Continuation, PlanResult
from pipelines.training.schedule import Schedule, TimeLimit
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.errors import UserError
from tokenizer_training.formatting import format_bytes, pluralize
from tokenizer_training.held_out.mix import expected_mix
from tokenizer_training.held_out.split import Splits, split_sizes
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import Note, Progress

# After this many, a model only memorizes its text, so a time budget stops early.
MAX_EPOCHS = 30
_DECAY_PER_EPOCH, _MAX_WEIGHT_DECAY = 0.35, 2
# Input noise rises with each doubling of the epochs past these. Dropout starts 1.5 doublings later.
_HARMLESS_EPOCHS, _RISE_PER_DOUBLING, _MAX_INPUT_NOISE, _MAX_DROPOUT = 5, 0.06, 0.2, 0.1
# This covers encoding, setting up the trainer, and saving the model.
_OVERHEAD_SECONDS, _SAVING_SECONDS = 2.0, 0.5
# A brief timing is enough, since training corrects the number of steps as it goes.
_TIMING_SECONDS = 0.3
# The text and the regularization were chosen for the first plan, so a run cannot grow far past it.
_MAX_GROWTH = 4
_MIN_USEFUL_STEPS = 50
_VALIDATION_BYTES = 60_000
# The automatic context holds a few sentences, unless the budget is too short for that to pay.
_MIN_AUTO_CONTEXT_BYTES, _SHORT_BUDGET_MINUTES = 300, 0.5


class Planner:
    """What turns a budget into a plan. For a budget in minutes, it times steps here."""

    max_epochs = MAX_EPOCHS

    def __init__(self, config: TrainingConfig, train: Corpus, tokenizer: HFTokenizer) -> None:
        self.config, self.tokenizer = config, tokenizer
        self.estimate = TokenEstimate.of(train, tokenizer)
        self._train, self._started = train, config.started or time.perf_counter()
        from pipelines.training.hardware import detect_machine

        self.machine = detect_machine(config.launch.processes)
        self._budget_seconds = 60 * (config.budget.minutes or 0)
        self._seconds_by_shape: dict[tuple[object, ...], float] = {}
        # Other processes will take about as long to start as this one has.
        self._startup = time.perf_counter() - self._started if config.launch.processes > 1 else 0

    def plan(self) -> Plan:
        """Return the plan that uses what is left of the budget."""
        settings = self.config.model, self.config.budget, self.estimate, self.machine
        return make_plan(*settings, self.seconds_per_step, self.seconds_left)

    def seconds_left(self, overhead_seconds: float | None = None) -> float:
        """Return how long the steps of a budget in minutes may take, after some overhead."""
        overhead_seconds = overhead_seconds or self._startup + _OVERHEAD_SECONDS
        elapsed = time.perf_counter() - self._started + overhead_seconds
        return time_to_train(self._budget_seconds, elapsed)

    def time_limit(self, plan: Plan) -> TimeLimit | None:
        """Return what keeps a budget in minutes on time while it trains."""
        if not self._budget_seconds:
            return None
        growth = min(_MAX_GROWTH, max(1, self.max_epochs / self.estimate.mean_epochs(plan)))
        return TimeLimit(partial(self.seconds_left, _SAVING_SECONDS), round(growth * plan.steps))

    def validation_bytes(self, plan: Plan) -> int:
        """Return the most text to validate on."""
        return _VALIDATION_BYTES

    def seconds_per_step(self, plan: Plan) -> float:
        """Time a step of the plan. Each shape is timed once."""
        weights = plan.weights if isinstance(plan, ContinuedPlan) else "all"
        shape = weights, plan.layers, plan.heads, plan.width, plan.context, plan.batch_size
        if shape not in self._seconds_by_shape:
            self._seconds_by_shape[shape] = self.time_step(plan, _TIMING_SECONDS)
        return self._seconds_by_shape[shape]

    def time_step(self, plan: Plan, timing_seconds: float) -> float:
        """Take steps of the plan for about `timing_seconds`, and return how long one takes."""
        from pipelines.training.throughput import seconds_per_step

        vocab_size, processes = self.estimate.vocab_size, self.config.launch.processes
        return seconds_per_step(plan, vocab_size, self.machine, processes, timing_seconds)

    def describe_base(self, plan: Plan, bits_per_byte: float | None = None) -> Continuation | None:
        """Return the trained model that the plan starts from. A new GPT-2 has none."""
        return None

    def sample_text(self, plan: Plan, progress: Progress) -> Corpus:
        """Return as much of the train split as the plan needs."""
        # The steps for --epochs are made exact later, and a resumed run must draw the same sample.
        train, epochs = self._train, self.config.budget.epochs
        needed = epochs * plan.context / plan.train_stride if epochs else self.estimate.epochs(plan)
        if (text := sample_for_epochs(needed, train, self.config.seed)) is not train:
            share = f"{format_bytes(text.bytes)} of the {format_bytes(train.bytes)}"
            progress(Note(f"This budget needs only a random {share} of training text."))
        return text

    def describe(self, plan: Plan, schedule: Schedule | None) -> list[str]:
        """Say what is about to be trained, and give the plan's warnings."""
        steps = pluralize(schedule.steps if schedule else plan.steps, "step")
        steps = f"about {steps}" if self._budget_seconds and not schedule else steps
        model = f"{plan.size} ({plan.shape}), {steps} on {self.tokenizer.name}"
        if start := self.describe_base(plan):
            model = f"{start.base.name}, {steps} with --weights {start.weights}"
        return [f"Model: {model}.", *self.warnings(plan)]

    def dry_run(self, splits: Splits) -> PlanResult:
        """Return the plan that training would follow, and what it would cost."""
        plan, machine, vocab_size = self.plan(), self.machine, self.tokenizer.vocab_size
        return PlanResult(
            corpus=split_sizes(splits),
            tokenizer=self.tokenizer.name,
            plan=plan.without_extras(),
            parameters=plan.parameters(vocab_size),
            embedding_parameters=plan.embedding_parameters(vocab_size),
            embedding_share=plan.embedding_parameters(vocab_size) / plan.parameters(vocab_size),
            tokens=plan.steps * plan.tokens_per_step,
            epochs=plan.steps * plan.batch_size * plan.train_stride / self.estimate.tokens,
            flops=plan.steps * plan.flops_per_step(vocab_size),
            memory_bytes=plan.peak_memory_bytes(vocab_size, machine),
            free_memory_bytes=machine.free_bytes,
            seconds=plan.steps * self.seconds_per_step(plan),
            device=machine.device,
            processes=machine.processes,
            warnings=self.warnings(plan),
            mix=expected_mix(self._train, self.estimate.epochs(plan)),
            continued=self.describe_base(plan),
        )

    def warnings(self, plan: Plan) -> list[str]:
        """Return the plan's warnings, with those about the corpora that a mix repeats."""
        mix = expected_mix(self._train, self.estimate.epochs(plan))
        repeated = repetition_warnings(mix, "the model may memorize it")
        return plan_warnings(plan, self.config.budget, self.estimate, self.max_epochs) + repeated

    def missed_budget_warning(self, plan: Plan, seconds: float) -> str | None:
        """Return a warning if training took far less than half of a budget in minutes."""
        allowed = self._budget_seconds
        has_used_up_text = self.estimate.mean_epochs(plan) >= self.max_epochs
        if allowed < 60 or seconds > allowed / 3 or has_used_up_text:
            return None
        return f"Training took only {seconds:,.0f} s of the {allowed:,.0f} s allowed."


def make_plan(
    model: ModelOptions,
    budget: Budget,
    text: TokenEstimate,
    machine: Machine,
    seconds_per_step: Callable[[Plan], float],
    seconds_left: Callable[[], float],
) -> Plan:
    """Choose the largest size that the budget, the text and the memory can train.

    The two callbacks are used only for a budget in minutes, and only on sizes that might be chosen.
    """

    def with_steps(candidate: Plan) -> Plan:
        steps = count_steps(candidate, budget, text, seconds_per_step, seconds_left, MAX_EPOCHS)
        return replace(candidate, steps=steps)

    by_size = _plans_by_size(model, budget, text)
    smallest, _ = next(by_size)
    require_memory(smallest, text.vocab_size, machine)
    plan = with_steps(smallest)
    for candidate, min_steps in by_size:
        # A larger model is no faster, so it cannot get through more tokens than this one.
        tokens = (
            budget.steps * candidate.tokens_per_step
            if budget.steps
            else plan.steps * plan.tokens_per_step
        )
        has_enough_tokens = min_steps * candidate.tokens_per_step <= min(
            tokens, MAX_EPOCHS * text.distinct_tokens
        )
        fits = candidate.peak_memory_bytes(text.vocab_size, machine) <= machine.free_bytes
        if not (has_enough_tokens and fits) or (larger := with_steps(candidate)).steps < min_steps:
            break
        plan = larger
    return with_regularization(plan, text, model)


def count_steps(
    candidate: Plan,
    budget: Budget,
    text: TokenEstimate,
    seconds_per_step: Callable[[Plan], float],
    seconds_left: Callable[[], float],
    max_epochs: int,
) -> int:
    """Turn a budget into steps. One in minutes ends early at `max_epochs`."""
    if budget.minutes is None:
        epoch_steps = text.tokens / candidate.train_stride / candidate.batch_size
        return budget.steps or math.ceil((budget.epochs or 0) * epoch_steps)
    seconds = seconds_per_step(candidate)
    max_steps = max_epochs * text.distinct_tokens / candidate.tokens_per_step
    return math.ceil(min(seconds_left() / seconds, max_steps))


def with_regularization(plan: Plan, text: TokenEstimate, model: ModelOptions) -> Plan:
    """Set weight decay, input noise and dropout, which grow with the epochs, unless given."""
    # Weights shrink by the same factor over each epoch, or over a run that is shorter.
    decay_steps = min(text.distinct_tokens / plan.tokens_per_step, max(plan.steps, 500))
    doublings = max(0.0, math.log2(text.mean_epochs(plan) / _HARMLESS_EPOCHS))
    per_epoch = _DECAY_PER_EPOCH * (2 if plan.untied_head else 1)  # An untied head overfits sooner.
    decay = min(_MAX_WEIGHT_DECAY, per_epoch / (plan.muon_learning_rate * decay_steps))
    automatic: dict[str, Any] = {
        "weight_decay": float(f"{decay:.2g}"),
        "input_noise": round(min(_MAX_INPUT_NOISE, _RISE_PER_DOUBLING * doublings), 2),
        "dropout": round(min(_MAX_DROPOUT, _RISE_PER_DOUBLING * max(0.0, doublings - 1.5)), 2),
    }
    return replace(plan, **(automatic | model.overrides))


def time_to_train(budget_seconds: float, elapsed_seconds: float) -> float:
    """Return what is left of a time budget, but at least half of it, however slow the start was."""
    return max(budget_seconds / 2, budget_seconds - elapsed_seconds)


def _plans_by_size(
    model: ModelOptions, budget: Budget, text: TokenEstimate
) -> Iterator[tuple[Plan, int]]:
    """Yield the plans to choose from, smallest first, each with the fewest steps that suit it."""
    sizes = load_sizes()
    names = list(sizes) if model.size == "auto" else [model.size]
    if model.size == "auto" and (model.layers or model.width):
        names = [min(sizes, key=lambda name: _shape_distance(sizes[name], model))]
    is_short = budget.minutes is not None and budget.minutes < _SHORT_BUDGET_MINUTES
    min_context = _useful_context(text) if model.size == "auto" and not is_short else 0
    for name in names:
        yield _plan_of_size(name, sizes[name], model, min_context), sizes[name].fewest_steps


def _plan_of_size(name: str, size: Size, model: ModelOptions, min_context: int) -> Plan:
    heads, width = model.heads or 1, model.width or size.width
    if model.size == "auto" and not model.width:
        width = heads * math.ceil(width / heads)
    context, head_width = model.context or max(size.context, min_context), size.width / size.heads
    divisors = [count for count in range(1, min(width, 256) + 1) if not width % count]
    derived: dict[str, Any] = {
        "size": name,
        "width": width,
        "heads": min(divisors, key=lambda count: abs(math.log(width / count / head_width))),
        "context": context,
        "train_stride": context,
        "batch_size": max(1, round(size.batch_size * size.context / context)),
        "steps": 1,
        "untied_head": 64 <= width <= 128,  # These are the widths at which it was measured to win.
        **dict.fromkeys(("weight_decay", "dropout", "input_noise"), 0.0),
    }
    values = asdict(size) | derived | model.overrides
    del values["fewest_steps"]
    plan = Plan(**values)
    if plan.width % plan.heads:
        raise UserError(f"--heads {plan.heads} must divide the width, which is {plan.width}.")
    require_stride(plan)
    is_as_named = (plan.layers, plan.heads, plan.width) == (size.layers, size.heads, size.width)
    return plan if is_as_named else replace(plan, size="custom")


def _shape_distance(size: Size, model: ModelOptions) -> float:
    """The width counts for more than the layers, since the learning rates depend on it."""
    width, layers = model.width or size.width, model.layers or size.layers
    return 3 * abs(math.log(width / size.width)) + abs(math.log(layers / size.layers))


def _useful_context(text: TokenEstimate) -> int:
    """Return room for a few sentences, and for a whole document where documents are short."""
    tokens = max(_MIN_AUTO_CONTEXT_BYTES * text.tokens_per_byte, text.fitting_document_tokens)
    return min(MAX_AUTO_CONTEXT, 64 * math.ceil(tokens / 64))


def plan_warnings(
    plan: Plan, budget: Budget, text: TokenEstimate, max_epochs: int = MAX_EPOCHS
) -> list[str]:
    """Return a warning for each way in which the plan will disappoint."""
    warnings, is_new = [], not isinstance(plan, ContinuedPlan)
    share = plan.embedding_parameters(text.vocab_size) / plan.parameters(text.vocab_size)
    if is_new and share > (0.89 if plan.untied_head else 0.8):  # An untied table counts twice.
        warnings.append(
            f"The embedding table is {share:.0%} of the parameters, which leaves little for the "
            "model. Use a smaller vocabulary, or a larger --size."
        )
    if budget.minutes and text.mean_epochs(plan) >= max_epochs:
        warnings.append(
            f"Training ends at {max_epochs} epochs, before the time is up. --epochs trains longer."
        )
    elif budget.minutes and plan.steps < _MIN_USEFUL_STEPS:
        warnings.append(
            f"The time allows only {pluralize(plan.steps, 'step')}, too few to learn much. Give "
            f"more --minutes{', or use a smaller --size or vocabulary' if is_new else ''}."
        )
    return warnings
