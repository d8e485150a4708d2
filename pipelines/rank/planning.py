"""Plans for several tokenizers that differ only in their steps, which make the budget equal."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from pipelines.gpt.training.options import ModelOptions
from pipelines.gpt.training.plan import Machine, Plan, flops_per_step
from pipelines.gpt.training.planning import (
    TokenEstimate,
    TooLargeError,
    make_plan,
    tokens_per_step,
    with_regularization,
)
from pipelines.rank.options import RankOptions
from tokenizer_training.formatting import pluralize
from tokenizer_training.progress import Progress

# A vocabulary is too large if it gets so few steps, at this many times the cheapest one's cost.
_MIN_STEPS, _COSTLY = 100, 4
# Scoring a token costs a third of training on one, and each is in two windows.
_SCORING_COST = 2 / 3
_SECONDS_AROUND_A_MODEL = 1.0

# A learning curve shows a trend, and every byte of it is time taken from training.
CURVE_BYTES = 12_000


@dataclass(frozen=True)
class EqualBudgetPlans:
    plans: dict[str, Plan]
    excluded: dict[str, str]
    """With the reason."""
    leading: Plan
    """That of the largest vocabulary."""


@dataclass(frozen=True, kw_only=True)
class EqualBudgetPlanner:
    model: ModelOptions
    options: RankOptions
    machine: Machine
    workers: int
    scored_bytes: int
    pace: Callable[[Plan, Sequence[int]], Sequence[float]]
    """The seconds of a step with each size of vocabulary, while all workers are busy."""
    seconds_left: Callable[[float], float]
    """Of a budget of so many minutes."""

    def plan(self, texts: Mapping[str, TokenEstimate]) -> EqualBudgetPlans:
        texts, excluded = dict(texts), {}
        while True:
            largest = max(texts, key=lambda name: texts[name].vocab_size)
            sizes = [text.vocab_size for text in texts.values()]
            try:
                plan = self._leading_plan(texts[largest], list(texts.values()))
                reason = _too_costly(plan, max(sizes), min(sizes))
            except TooLargeError as error:
                if min(sizes) == max(sizes):
                    raise
                reason = str(error)
            if reason is None:
                break
            excluded[largest] = reason
            del texts[largest]
        steps = {
            name: max(1, round(plan.steps * self._share(plan, texts[largest], text)))
            for name, text in texts.items()
        }
        # One recipe for all, that of whichever reads the text most often.
        most = max(texts, key=lambda name: steps[name] / texts[name].tokens)
        shared = with_regularization(replace(plan, steps=steps[most]), texts[most], self.model)
        plans = {name: replace(shared, steps=steps[name]) for name in texts}
        return EqualBudgetPlans(plans, excluded, plans[largest])

    def _leading_plan(self, largest: TokenEstimate, texts: Sequence[TokenEstimate]) -> Plan:
        """That of the largest vocabulary, from which the others follow."""
        budget = self.options.budget_for(len(texts))
        sizes = sorted({text.vocab_size for text in texts})
        rounds = math.ceil(len(texts) * self.options.seeds / self.workers)

        def seconds_left() -> float:
            return self.seconds_left(budget.minutes or 0)

        def pace(draft: Plan) -> float:
            """The whole ranking's seconds, scoring included, for each step of this plan."""
            paces = dict(zip(sizes, self.pace(draft, sizes), strict=True))
            training = scoring = 0.0
            for text in texts:
                seconds = paces[text.vocab_size] * rounds / len(texts)
                scored = (self.scored_bytes + 2 * CURVE_BYTES) * text.tokens_per_byte
                training += seconds * self._share(draft, largest, text)
                scoring += seconds * _SCORING_COST * scored / tokens_per_step(draft)
            around = (scoring + rounds * _SECONDS_AROUND_A_MODEL) / seconds_left()
            return training / max(1 - around, 0.25)

        return make_plan(self.model, budget, largest, self.machine, pace, seconds_left)

    def _share(self, plan: Plan, largest: TokenEstimate, text: TokenEstimate) -> float:
        """The steps that `text`'s tokenizer gets for each of the largest vocabulary's."""
        if self.options.budget == "bytes":
            return text.tokens_per_byte / largest.tokens_per_byte
        return _cost(plan, largest.vocab_size, text.vocab_size)


def _cost(plan: Plan, vocab_size: int, other_size: int) -> float:
    return flops_per_step(plan, vocab_size) / flops_per_step(plan, other_size)


def _too_costly(plan: Plan, largest: int, smallest: int) -> str | None:
    cost = _cost(plan, largest, smallest)
    if plan.steps >= _MIN_STEPS or cost <= _COSTLY:
        return None
    return (
        f"Too large for the budget: with {largest:,} tokens a step costs {cost:.0f} times as much "
        f"as with {smallest:,}, so it would get {pluralize(plan.steps, 'step')}. It needs "
        f"--steps {_MIN_STEPS} or more."
    )


@dataclass(frozen=True)
class StepTimer:
    """The seconds of a step, with each size of vocabulary."""

    plan: Plan
    vocab_sizes: Sequence[int]
    machine: Machine
    patience: float
    sharers: int = 1

    def __call__(self, progress: Progress) -> list[float]:
        from pipelines.gpt.training.throughput import seconds_per_step

        patience = self.patience / len(self.vocab_sizes)
        return [
            seconds_per_step(self.plan, size, self.machine, self.sharers, patience)
            for size in self.vocab_sizes
        ]
