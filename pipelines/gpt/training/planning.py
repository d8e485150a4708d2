"""This module turns model options and a budget into a plan, in which nothing is left to choose."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from statistics import fmean
from typing import Any, Self

import numpy as np

from model_configs import Size, load_sizes
from pipelines.gpt.training.options import Budget, ModelOptions
from pipelines.gpt.training.plan import ContinuedPlan, Machine, Plan
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.errors import UserError
from tokenizer_training.formatting import format_bytes
from tokenizer_training.loading.base import VocabTokenizer

# After this many, a model only memorizes its text, so a time budget stops early.
MAX_EPOCHS = 30
_DECAY_PER_EPOCH, _MAX_WEIGHT_DECAY = 0.35, 2
# Input noise rises with each doubling of the epochs past these. Dropout starts 1.5 doublings later.
_HARMLESS_EPOCHS, _RISE_PER_DOUBLING, _MAX_INPUT_NOISE, _MAX_DROPOUT = 5, 0.06, 0.2, 0.1
_ESTIMATE_BYTES = 300_000
# The automatic context holds a few sentences, unless the budget is too short for that to pay.
_MIN_AUTO_CONTEXT_BYTES, _MAX_AUTO_CONTEXT, _SHORT_BUDGET_MINUTES = 300, 512, 0.5


class TooLargeError(UserError):
    """The model is too large for the free memory, or for a ranking's budget."""


@dataclass(frozen=True, kw_only=True)
class TokenEstimate:
    """This estimates from a sample how long the train split is in one tokenizer's tokens."""

    vocab_size: int
    tokens: int
    tokens_per_byte: float
    p99_document_tokens: int = 0
    """The 99th percentile of the length of the documents that are not cut into passages."""
    repetition: float = 1
    """How often an epoch repeats the average byte. Only a mix makes this more than 1."""

    @classmethod
    def of(cls, text: Corpus, tokenizer: VocabTokenizer) -> Self:
        """Encode a sample of the text, and scale the counts up."""
        if text.shares:
            return cls._of_mix(text, text.shares, tokenizer)
        sample = text.sample(_ESTIMATE_BYTES, 0)
        chunks = list(sample.chunks())
        lengths = np.array([len(ids) for ids in tokenizer.encode([chunk.text for chunk in chunks])])
        if not lengths.any():
            raise UserError(f"{tokenizer.name} drops all of {text.name}. Choose another tokenizer.")
        whole = lengths[[chunk.starts_document and chunk.ends_document for chunk in chunks]]
        tokens_per_byte = (int(lengths.sum()) + sample.documents) / sample.bytes
        return cls(
            vocab_size=tokenizer.vocab_size,
            tokens=round(tokens_per_byte * text.bytes),
            tokens_per_byte=tokens_per_byte,
            p99_document_tokens=math.ceil(np.quantile(whole, 0.99)) + 1 if len(whole) else 0,
        )

    @classmethod
    def _of_mix(cls, text: Corpus, shares: Sequence[float], tokenizer: VocabTokenizer) -> Self:
        sources = text.by_source()
        estimates = [cls.of(source, tokenizer) for source in sources]
        tokens_per_byte = fmean([estimate.tokens_per_byte for estimate in estimates], shares)
        repeats = [share * text.bytes / s.bytes for s, share in zip(sources, shares, strict=True)]
        return cls(
            vocab_size=tokenizer.vocab_size,
            tokens=round(tokens_per_byte * text.bytes),
            tokens_per_byte=tokens_per_byte,
            p99_document_tokens=max(map(_fitting_document_tokens, estimates)),
            repetition=fmean(repeats, shares),
        )

    @property
    def distinct_tokens(self) -> float:
        """The tokens that can be trained on before the average byte is repeated."""
        return self.tokens / self.repetition

    def mean_epochs(self, plan: Plan) -> float:
        """Return how often a plan sees the average byte, which is what makes a model overfit."""
        return self.epochs(plan) * self.repetition

    def epochs(self, plan: Plan) -> float:
        """Return the tokens that a plan trains on, as a multiple of the train split's."""
        return plan.steps * plan.tokens_per_step / self.tokens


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

    def with_steps(draft: Plan) -> Plan:
        steps = count_steps(draft, budget, text, seconds_per_step, seconds_left, MAX_EPOCHS)
        return replace(draft, steps=steps)

    drafts = _draft_plans(model, budget, text)
    smallest, _ = next(drafts)
    require_memory(smallest, text.vocab_size, machine)
    plan = with_steps(smallest)
    for draft, min_steps in drafts:
        # A larger model is no faster, so it cannot get through more tokens than this one.
        tokens = (
            budget.steps * draft.tokens_per_step
            if budget.steps
            else plan.steps * plan.tokens_per_step
        )
        has_enough_tokens = min_steps * draft.tokens_per_step <= min(
            tokens, MAX_EPOCHS * text.distinct_tokens
        )
        fits = draft.peak_memory_bytes(text.vocab_size, machine) <= machine.free_bytes
        if not (has_enough_tokens and fits) or (larger := with_steps(draft)).steps < min_steps:
            break
        plan = larger
    return with_regularization(plan, text, model)


def count_steps(
    draft: Plan,
    budget: Budget,
    text: TokenEstimate,
    seconds_per_step: Callable[[Plan], float],
    seconds_left: Callable[[], float],
    max_epochs: int,
) -> int:
    """Turn a budget into steps. One in minutes ends early at `max_epochs`."""
    if budget.minutes is None:
        epoch_steps = text.tokens / draft.train_stride / draft.batch_size
        return budget.steps or math.ceil((budget.epochs or 0) * epoch_steps)
    seconds = seconds_per_step(draft)
    max_steps = max_epochs * text.distinct_tokens / draft.tokens_per_step
    return math.ceil(min(seconds_left() / seconds, max_steps))


def with_regularization(plan: Plan, text: TokenEstimate, model: ModelOptions) -> Plan:
    """Set weight decay, input noise and dropout, which grow with the epochs, unless given."""
    # Weights shrink by the same factor over each epoch, or over a run that is shorter.
    decay_steps = min(text.distinct_tokens / plan.tokens_per_step, max(plan.steps, 500))
    doublings = max(0.0, math.log2(text.mean_epochs(plan) / _HARMLESS_EPOCHS))
    decay = min(_MAX_WEIGHT_DECAY, _DECAY_PER_EPOCH / (plan.muon_learning_rate * decay_steps))
    automatic: dict[str, Any] = {
        "weight_decay": float(f"{decay:.2g}"),
        "input_noise": round(min(_MAX_INPUT_NOISE, _RISE_PER_DOUBLING * doublings), 2),
        "dropout": round(min(_MAX_DROPOUT, _RISE_PER_DOUBLING * max(0.0, doublings - 1.5)), 2),
    }
    return replace(plan, **(automatic | model.overrides))


def time_to_train(budget_seconds: float, elapsed_seconds: float) -> float:
    """Return what is left of a time budget, but at least half of it, however slow the start was."""
    return max(budget_seconds / 2, budget_seconds - elapsed_seconds)


def sample_for_epochs(epochs: float, train: Corpus, seed: int) -> Corpus:
    """Return the train split or, for less than an epoch, a sample with some text to spare."""
    size = 1.2 * epochs * train.bytes
    if not train.shares:
        return train.sample(max(_ESTIMATE_BYTES, round(size)), seed)
    return train.sample_each([max(_ESTIMATE_BYTES, round(s * size)) for s in train.shares], seed)


def require_memory(plan: Plan, vocab_size: int, machine: Machine) -> None:
    """Raise `TooLargeError` if the plan does not fit in the memory that is free."""
    if (needed := plan.peak_memory_bytes(vocab_size, machine)) > machine.free_bytes:
        each = " for each process" if machine.processes > 1 else ""
        remedy = "Choose a smaller --size, --context or vocabulary."
        if isinstance(plan, ContinuedPlan):
            smaller = "--weights lora" if plan.weights == "all" else "a smaller model"
            remedy = f"Choose {smaller}, or a shorter --context."
        raise TooLargeError(
            f"A model of {plan.parameters(vocab_size):,} parameters with a context of "
            f"{plan.context:,} needs about {format_bytes(needed)} of memory to train, and "
            f"{format_bytes(machine.free_bytes)} is free{each}. {remedy}"
        )


def require_stride(plan: Plan) -> None:
    """Raise if the plan's windows would leave out the tokens between them."""
    if (stride := plan.train_stride) > plan.context:
        raise UserError(
            f"--train-stride {stride} would skip tokens: the context is {plan.context}."
        )


def _draft_plans(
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
        yield _draft_plan(name, sizes[name], model, min_context), sizes[name].fewest_steps


def _draft_plan(name: str, size: Size, model: ModelOptions, min_context: int) -> Plan:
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
    tokens = max(_MIN_AUTO_CONTEXT_BYTES * text.tokens_per_byte, _fitting_document_tokens(text))
    return min(_MAX_AUTO_CONTEXT, 64 * math.ceil(tokens / 64))


def _fitting_document_tokens(text: TokenEstimate) -> int:
    """Return the length of the documents, or 0 if they are too long for an automatic context."""
    return text.p99_document_tokens if text.p99_document_tokens <= _MAX_AUTO_CONTEXT else 0
