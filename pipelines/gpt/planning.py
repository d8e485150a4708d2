"""Resolves a budget into a plan: a size, and a number of steps."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from model_configs import Size, load_sizes
from pipelines.results import Plan
from tokenizer_training.errors import UserError, require_at_least, require_one_of

DEFAULT_MINUTES = 1.5
# Past this a model only learns its text by heart, so a time budget stops early.
MOST_EPOCHS = 16
_DROPOUT, _DROPOUT_FROM_EPOCHS = 0.1, 3
# The rest of a time budget goes to validation and to Trainer's own work.
_SHARE_FOR_STEPS = 0.9


@dataclass(frozen=True, kw_only=True)
class Budget:
    """How large a model to train, and for how long."""

    size: str = "auto"
    """nano, tiny, mini, small or gpt2. auto is the largest that the budget and corpus can train."""
    minutes: float | None = None
    """The time to train for, on this machine. Default: 1.5."""
    steps: int | None = None
    """A number of steps, in place of --minutes."""
    epochs: float | None = None
    """Passes over the training text, in place of --minutes."""

    def __post_init__(self) -> None:
        require_one_of("--size", self.size, ["auto", *load_sizes()])
        require_at_least("--steps", self.steps, 1)
        amounts = {"--minutes": self.minutes, "--steps": self.steps, "--epochs": self.epochs}
        given = {option: amount for option, amount in amounts.items() if amount is not None}
        if len(given) > 1:
            raise UserError(f"{' and '.join(given)} each set the budget. Give one of them.")
        for option, amount in given.items():
            if not 0 < amount < math.inf:
                raise UserError(f"{option} must be a number above 0, not {amount}.")
        if not given:
            object.__setattr__(self, "minutes", DEFAULT_MINUTES)


def make_plan(
    budget: Budget, corpus_tokens: int, seconds_a_step: Callable[[Size, float], float]
) -> Plan:
    """`seconds_a_step` times a size at a dropout rate. It is asked only about likely sizes."""
    sizes = load_sizes()
    if budget.size != "auto":
        return _plan(budget.size, sizes[budget.size], budget, corpus_tokens, seconds_a_step)
    (name, size), *larger = sizes.items()
    plan = _plan(name, size, budget, corpus_tokens, seconds_a_step)
    for name, size in larger:
        needed = size.training.fewest_steps * size.training.tokens_per_step
        # A larger model is no faster, so it cannot get through more tokens than this one.
        if needed > min(plan.steps * plan.training.tokens_per_step, MOST_EPOCHS * corpus_tokens):
            break
        candidate = _plan(name, size, budget, corpus_tokens, seconds_a_step)
        if candidate.steps < size.training.fewest_steps:
            break
        plan = candidate
    return plan


def _plan(
    name: str,
    size: Size,
    budget: Budget,
    corpus_tokens: int,
    seconds_a_step: Callable[[Size, float], float],
) -> Plan:
    steps_an_epoch = corpus_tokens / size.training.tokens_per_step

    def steps_with(dropout: float) -> int:
        if budget.minutes is None:
            return budget.steps or math.ceil((budget.epochs or 0) * steps_an_epoch)
        affordable = _SHARE_FOR_STEPS * 60 * budget.minutes / seconds_a_step(size, dropout)
        return math.ceil(min(affordable, MOST_EPOCHS * steps_an_epoch))

    steps, dropout = steps_with(0.0), 0.0
    if steps > _DROPOUT_FROM_EPOCHS * steps_an_epoch:
        steps, dropout = steps_with(_DROPOUT), _DROPOUT
    batch_size = size.training.tokens_per_step // size.model.n_positions
    return Plan(
        size=name,
        model=size.model,
        training=size.training,
        dropout=dropout,
        batch_size=batch_size,
        steps=steps,
    )
