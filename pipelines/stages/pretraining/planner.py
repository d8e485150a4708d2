"""Turns a budget into a plan, by timing steps on this machine if it must."""

import time
from dataclasses import dataclass, field

from pipelines.gpt import costs, planning
from pipelines.gpt.options import Budget, LaunchOptions, ModelOptions
from pipelines.results.models import Plan

# Encoding, setting Trainer up, and saving the model.
_SECONDS_AROUND_TRAINING = 2.0

_SHARE_FOR_TIMING, _BRIEF_TIMING, _LONGEST_TIMING = 0.02, 0.4, 8


@dataclass
class Planner:
    model: ModelOptions
    budget: Budget
    launch: LaunchOptions
    text: planning.TextFacts
    machine: costs.Machine
    started: float
    """When a time budget began to run."""
    _timed: dict[tuple[int, ...], float] = field(default_factory=dict)

    def plan(self) -> Plan:
        # Other processes will take about as long to start as this one has.
        starting = (time.perf_counter() - self.started) * (self.launch.processes > 1)
        whole = 60 * (self.budget.minutes or 0)

        def seconds_left() -> float:
            gone = time.perf_counter() - self.started + starting + _SECONDS_AROUND_TRAINING
            return planning.time_to_train(whole, gone)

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
