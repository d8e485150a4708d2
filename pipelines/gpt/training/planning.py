"""Resolves options and a budget into a plan, in which nothing is left to choose."""

import math
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from model_configs import Size, load_sizes
from pipelines.gpt.training.options import Budget, ModelOptions
from pipelines.gpt.training.plan import (
    Machine,
    Plan,
    count_parameters,
    embedding_parameters,
    peak_memory_bytes,
)
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.errors import UserError
from tokenizer_training.formatting import format_bytes, pluralize
from tokenizer_training.loading.base import VocabTokenizer

# Past this a model only learns its text by heart, so a time budget stops early.
MAX_EPOCHS = 30
_HARMLESS_EPOCHS = 5
_ESTIMATE_BYTES = 300_000
_SENTENCES_BYTES, _LONGEST_AUTO_CONTEXT = 300, 512
_HURRIED_MINUTES = 0.5
_MIN_USEFUL_STEPS = 50


class TooLargeError(UserError):
    """For the memory that is free."""


@dataclass(frozen=True, kw_only=True)
class TokenEstimate:
    """Estimated from a sample of the training text."""

    vocab_size: int
    tokens: int
    tokens_per_byte: float
    long_document_tokens: int = 0
    """What 99 in 100 of the documents that are not cut into passages fit in."""

    @classmethod
    def of(cls, text: Corpus, tokenizer: VocabTokenizer) -> "TokenEstimate":
        sample = text.sample(_ESTIMATE_BYTES, 0)
        chunks = list(sample.chunks())
        lengths = np.array([len(ids) for ids in tokenizer.encode([s.text for s in chunks])])
        if not lengths.any():
            raise UserError(f"{tokenizer.name} drops all of {text.name}. Choose another tokenizer.")
        whole = lengths[[s.starts_document and s.ends_document for s in chunks]]
        tokens_per_byte = (int(lengths.sum()) + sample.documents) / sample.bytes
        return cls(
            vocab_size=tokenizer.vocab_size,
            tokens=round(tokens_per_byte * text.bytes),
            tokens_per_byte=tokens_per_byte,
            long_document_tokens=math.ceil(np.quantile(whole, 0.99)) + 1 if len(whole) else 0,
        )


def make_plan(
    model: ModelOptions,
    budget: Budget,
    text: TokenEstimate,
    machine: Machine,
    pace: Callable[[Plan], float],
    seconds_left: Callable[[], float],
) -> Plan:
    """`pace` gives the seconds of a step. Only a time budget asks it, about likely sizes alone."""

    def with_steps(draft: Plan) -> Plan:
        if budget.minutes is None:
            epoch = text.tokens / draft.train_stride / draft.batch_size
            return replace(draft, steps=budget.steps or math.ceil((budget.epochs or 0) * epoch))
        seconds = pace(draft)
        most = MAX_EPOCHS * text.tokens / tokens_per_step(draft)
        return replace(draft, steps=math.ceil(min(seconds_left() / seconds, most)))

    drafts = _drafts(model, budget, text)
    smallest, _ = next(drafts)
    require_memory(smallest, text.vocab_size, machine)
    plan = with_steps(smallest)
    for draft, fewest_steps in drafts:
        # A larger model is no faster, so it cannot get through more tokens than this one.
        within_reach = min(plan.steps * tokens_per_step(plan), MAX_EPOCHS * text.tokens)
        needed = fewest_steps * tokens_per_step(draft)
        if budget.steps:
            within_reach = min(budget.steps * tokens_per_step(draft), MAX_EPOCHS * text.tokens)
        fits = peak_memory_bytes(draft, text.vocab_size, machine) <= machine.free_bytes
        if needed > within_reach or not fits or (larger := with_steps(draft)).steps < fewest_steps:
            break
        plan = larger
    return with_regularization(plan, text, model)


def time_to_train(seconds: float, gone: float) -> float:
    """However long the start has taken, half of a time budget is left for training."""
    return max(seconds / 2, seconds - gone)


def with_regularization(plan: Plan, text: TokenEstimate, model: ModelOptions) -> Plan:
    return replace(plan, **(_regularization(plan, text) | model.overrides))


def tokens_per_step(plan: Plan) -> int:
    return plan.batch_size * plan.context


def planned_epochs(plan: Plan, text: TokenEstimate) -> float:
    """How many times the plan goes through the training text."""
    return plan.steps * tokens_per_step(plan) / text.tokens


def sample_for_epochs(reads: float, train: Corpus, seed: int) -> Corpus:
    """All of `train`, or a sample with some to spare if so many reads would not get through it."""
    return train.sample(max(_ESTIMATE_BYTES, round(1.2 * reads * train.bytes)), seed)


def require_memory(plan: Plan, vocab_size: int, machine: Machine) -> None:
    needed = peak_memory_bytes(plan, vocab_size, machine)
    if needed > machine.free_bytes:
        each = " for each process" * (machine.processes > 1)
        raise TooLargeError(
            f"A model of {count_parameters(plan, vocab_size):,} parameters with a context of "
            f"{plan.context:,} needs about {format_bytes(needed)} of memory to train, and "
            f"{format_bytes(machine.free_bytes)} is free{each}. Choose a smaller --size, --context or "
            "vocabulary."
        )


def plan_warnings(plan: Plan, budget: Budget, text: TokenEstimate) -> list[str]:
    found = []
    table = embedding_parameters(plan, text.vocab_size)
    if (share := table / count_parameters(plan, text.vocab_size)) > 0.8:
        found.append(
            f"The embedding table is {share:.0%} of the parameters, which leaves little for the "
            "model. Use a smaller vocabulary, or a larger --size."
        )
    if budget.minutes and planned_epochs(plan, text) >= MAX_EPOCHS:
        found.append(
            "Training ends before the time is up: more would only learn this text by heart."
        )
    elif budget.minutes and plan.steps < _MIN_USEFUL_STEPS:
        found.append(
            f"The time allows only {pluralize(plan.steps, 'step')}, too few to learn much. Give more "
            "--minutes, or use a smaller --size or vocabulary."
        )
    return found


def missed_budget_warning(
    plan: Plan, budget: Budget, text: TokenEstimate, seconds: float
) -> str | None:
    """A plan has at least half of the time, so far less means that its timing was wrong."""
    allowed = 60 * (budget.minutes or 0)
    if allowed < 60 or seconds > allowed / 3 or planned_epochs(plan, text) >= MAX_EPOCHS:
        return None
    return (
        f"Training took only {seconds:,.0f} s of the {allowed:,.0f} s allowed, as the machine was "
        "busier when its steps were timed."
    )


def _drafts(model: ModelOptions, budget: Budget, text: TokenEstimate) -> Iterator[tuple[Plan, int]]:
    """The plans to choose from, smallest first, each with the fewest steps that suit it."""
    sizes = load_sizes()
    if model.size != "auto":
        names = [model.size]
    elif model.layers or model.width:
        names = [min(sizes, key=lambda name: _distance(sizes[name], model))]
    else:
        names = list(sizes)
    is_hurried = budget.minutes is not None and budget.minutes < _HURRIED_MINUTES
    least_context = _useful_context(text) if model.size == "auto" and not is_hurried else 0
    for name in names:
        yield _draft(name, sizes[name], model, least_context), sizes[name].fewest_steps


def _draft(name: str, size: Size, model: ModelOptions, least_context: int) -> Plan:
    heads = model.heads or 1
    width = model.width or size.width
    if model.size == "auto" and not model.width:
        width = heads * math.ceil(width / heads)
    context = model.context or max(size.context, least_context)
    head_width = size.width / size.heads
    divisors = [count for count in range(1, min(width, 256) + 1) if not width % count]
    derived: dict[str, Any] = {
        "size": name,
        "width": width,
        "heads": min(divisors, key=lambda count: abs(math.log(width / count / head_width))),
        "context": context,
        "train_stride": context,
        "batch_size": max(1, round(size.batch_size * size.context / context)),
        "weight_decay": 0.0,
        "dropout": 0.0,
        "input_noise": 0.0,
        "steps": 1,
    }
    values = asdict(size) | derived | model.overrides
    del values["fewest_steps"]
    plan = Plan(**values)
    if plan.width % plan.heads:
        raise UserError(f"--heads {plan.heads} must divide the width, which is {plan.width}.")
    if plan.train_stride > context:
        raise UserError(
            f"--train-stride {plan.train_stride} would skip tokens: the context is {context}."
        )
    is_as_named = (plan.layers, plan.heads, plan.width) == (size.layers, size.heads, size.width)
    return plan if is_as_named else replace(plan, size="custom")


def _distance(size: Size, model: ModelOptions) -> float:
    """The width counts for more, since the learning rates follow it."""
    widths, layers = (model.width or size.width) / size.width, (model.layers or size.layers)
    return 3 * abs(math.log(widths)) + abs(math.log(layers / size.layers))


def _useful_context(text: TokenEstimate) -> int:
    """Room for a few sentences, and for a whole document where documents are short."""
    document = text.long_document_tokens * (text.long_document_tokens <= _LONGEST_AUTO_CONTEXT)
    tokens = max(_SENTENCES_BYTES * text.tokens_per_byte, document)
    return min(_LONGEST_AUTO_CONTEXT, 64 * math.ceil(tokens / 64))


def _regularization(plan: Plan, text: TokenEstimate) -> dict[str, Any]:
    """The more often a text is read, the harder it is made to learn by heart."""
    steps_per_epoch = text.tokens / tokens_per_step(plan)
    memory = min(steps_per_epoch, max(plan.steps, 500))
    doublings = max(0.0, math.log2(planned_epochs(plan, text) / _HARMLESS_EPOCHS))
    return {
        # Weights shrink by the same factor over each read, or over a run that is shorter.
        "weight_decay": float(f"{min(2, 0.35 / (plan.muon_learning_rate * memory)):.2g}"),
        "input_noise": round(min(0.2, 0.06 * doublings), 2),
        "dropout": round(min(0.1, 0.06 * max(0.0, doublings - 1.5)), 2),
    }
