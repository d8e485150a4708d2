"""Plan and time a model for each tokenizer. Only their steps differ, to equalize the budget."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from pipelines.rank.options import RankOptions
from pipelines.training.options import ModelOptions
from pipelines.training.plan import Machine, Plan, TokenEstimate, TooLargeError
from pipelines.training.planner import make_plan, with_regularization
from tokenizer_training.formatting import pluralize
from tokenizer_training.progress import Progress

# A learning curve only shows a trend, and every byte of it is time taken from training.
CURVE_BYTES = 12_000
# A vocabulary is too large if it gets this few steps, at this many times the cheapest one's cost.
_MIN_STEPS, _MAX_COST_RATIO = 100, 4
# Scoring a token costs a third of training on one, and each token is in two windows.
_SCORING_COST = 2 / 3
_OVERHEAD_SECONDS_PER_MODEL, _MIN_TRAINING_SHARE = 1.0, 0.25


@dataclass(frozen=True)
class EqualBudgetPlans:
    """The plans by tokenizer. A ranking's folder stores these field names."""

    plans: dict[str, Plan]
    excluded: dict[str, str]
    """The reason for each tokenizer whose vocabulary is too large."""
    leading: Plan
    """The plan of the largest vocabulary, from which the others follow."""


@dataclass(frozen=True)
class EqualBudgetPlanner:
    """The planner that divides a ranking's budget among its models."""

    model: ModelOptions
    options: RankOptions
    machine: Machine
    workers: int
    scored_bytes: int
    step_costs: Callable[[Plan, Sequence[int]], Sequence[float]]
    """The cost of a step with each vocabulary size, in seconds or in FLOPs."""
    budget_left: Callable[[float], float]
    """What is left of a budget of so many minutes, in the same unit."""

    def plan(self, estimates: Mapping[str, TokenEstimate]) -> EqualBudgetPlans:
        """Plan for each tokenizer, leaving out those too large for the budget or the memory."""
        estimates, excluded = dict(estimates), {}
        while True:
            largest = max(estimates, key=lambda name: estimates[name].vocab_size)
            sizes = [estimate.vocab_size for estimate in estimates.values()]
            try:
                plan = self._plan_largest(estimates[largest], list(estimates.values()))
                _require_affordable(plan, max(sizes), min(sizes))
                break
            except TooLargeError as error:
                if min(sizes) == max(sizes):
                    raise
                excluded[largest] = str(error)
                del estimates[largest]
        steps = {
            name: max(1, round(plan.steps * self._step_ratio(plan, estimates[largest], estimate)))
            for name, estimate in estimates.items()
        }
        # All get the regularization of the one that trains for the most epochs.
        name = max(estimates, key=lambda name: steps[name] / estimates[name].distinct_tokens)
        shared = with_regularization(replace(plan, steps=steps[name]), estimates[name], self.model)
        plans = {name: replace(shared, steps=steps[name]) for name in estimates}
        return EqualBudgetPlans(plans, excluded, plans[largest])

    def _plan_largest(self, largest: TokenEstimate, estimates: Sequence[TokenEstimate]) -> Plan:
        budget = self.options.budget_for(len(estimates))
        sizes = sorted({estimate.vocab_size for estimate in estimates})
        rounds = math.ceil(len(estimates) * self.options.seeds / self.workers)
        budget_left = partial(self.budget_left, budget.minutes or 0)

        def ranking_cost_per_step(plan: Plan) -> float:
            """Return the whole ranking's cost, with scoring, per step of the largest vocabulary."""
            cost_by_size = dict(zip(sizes, self.step_costs(plan, sizes), strict=True))
            training = scoring = 0.0
            for estimate in estimates:
                cost = cost_by_size[estimate.vocab_size] * rounds / len(estimates)
                scored_tokens = (self.scored_bytes + 2 * CURVE_BYTES) * estimate.tokens_per_byte
                training += cost * self._step_ratio(plan, largest, estimate)
                scoring += cost * _SCORING_COST * scored_tokens / plan.tokens_per_step
            overhead_share = (scoring + rounds * _OVERHEAD_SECONDS_PER_MODEL) / budget_left()
            return training / max(1 - overhead_share, _MIN_TRAINING_SHARE)

        return make_plan(
            self.model, budget, largest, self.machine, ranking_cost_per_step, budget_left
        )

    def _step_ratio(self, plan: Plan, largest: TokenEstimate, other: TokenEstimate) -> float:
        """Return the steps that another tokenizer gets for each step of the largest vocabulary."""
        if self.options.budget == "bytes":
            return other.tokens_per_byte / largest.tokens_per_byte
        return plan.flops_per_step(largest.vocab_size) / plan.flops_per_step(other.vocab_size)


def time_steps(
    plan: Plan,
    vocab_sizes: Sequence[int],
    machine: Machine,
    seconds: float,
    processes: int,
    _: Progress,
) -> list[float]:
    """Time a step with each vocabulary size, for about `seconds` in all. This is a pool's task."""
    from pipelines.training.throughput import seconds_per_step

    seconds /= len(vocab_sizes)
    return [seconds_per_step(plan, size, machine, processes, seconds) for size in vocab_sizes]


def _require_affordable(plan: Plan, largest: int, smallest: int) -> None:
    cost = plan.flops_per_step(largest) / plan.flops_per_step(smallest)
    if plan.steps < _MIN_STEPS and cost > _MAX_COST_RATIO:
        raise TooLargeError(
            f"Too large for the budget: with {largest:,} tokens a step costs {cost:.0f} times as "
            f"much as with {smallest:,}, so it would get {pluralize(plan.steps, 'step')}. It needs "
            f"--steps {_MIN_STEPS} or more."
        )
