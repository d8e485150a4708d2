"""This module makes the plan of `pretrain`, and stores it so that a run can resume or repeat."""

import time
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import msgspec

from pipelines.gpt.training.job import TimeLimit, TrainingJob
from pipelines.gpt.training.options import Budget
from pipelines.gpt.training.plan import PLAN_FILE, ContinuedPlan, Plan
from pipelines.gpt.training.planning import MAX_EPOCHS, TokenEstimate, make_plan, time_to_train
from pipelines.gpt.training.schedule import Schedule
from pipelines.pretrain.options import PretrainRequest
from pipelines.pretrain.result import Continuation
from pipelines.reporting.mix import repetition_warnings
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.corpus.mix import MixedCorpus, expected_mix
from tokenizer_training.corpus.split import Splits
from tokenizer_training.formatting import pluralize
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.store.folders import write_json
from tokenizer_training.store.provenance import Provenance, read_provenance

PLAN_CONFIG_FILE = "plan.yaml"
# This covers encoding, setting up the trainer, and saving the model.
_OVERHEAD_SECONDS, _SAVING_SECONDS = 2.0, 0.5
# A brief timing is enough, since training corrects the number of steps as it goes.
_TIMING_SECONDS = 0.3
# The text and the regularization were chosen for the first plan, so a run cannot grow far past it.
_MAX_GROWTH = 4
_MIN_USEFUL_STEPS = 50
_VALIDATION_BYTES = 60_000


class Planner:
    """The planner turns a budget into a plan. For a budget in minutes, it times steps here."""

    max_epochs = MAX_EPOCHS

    def __init__(self, request: PretrainRequest, train: Corpus, tokenizer: HFTokenizer) -> None:
        self.request, self.estimate = request, TokenEstimate.of(train, tokenizer)
        self._train, self._started = train, request.started or time.perf_counter()
        from pipelines.gpt.device import detect_machine

        self.machine = detect_machine(request.launch.processes)
        self._budget_seconds = 60 * (request.budget.minutes or 0)
        self._seconds_by_shape: dict[tuple[object, ...], float] = {}
        # Other processes will take about as long to start as this one has.
        self._startup = time.perf_counter() - self._started if request.launch.processes > 1 else 0

    def plan(self) -> Plan:
        """Return the plan that uses what is left of the budget."""
        settings = self.request.model, self.request.budget, self.estimate, self.machine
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
        from pipelines.gpt.training.throughput import seconds_per_step

        vocab_size, processes = self.estimate.vocab_size, self.request.launch.processes
        return seconds_per_step(plan, vocab_size, self.machine, processes, timing_seconds)

    def describe_start(self, plan: Plan, job: TrainingJob | None = None) -> Continuation | None:
        """Return the trained model that the plan starts from. A new GPT-2 has none."""
        return None

    def expected_mix(self, plan: Plan) -> list[MixedCorpus] | None:
        """Estimate how much of each corpus of a mix the plan trains on."""
        return expected_mix(self._train, self.estimate.epochs(plan))

    def warnings(self, plan: Plan) -> list[str]:
        """Return the plan's warnings, with those about the corpora that a mix repeats."""
        repeated = repetition_warnings(self.expected_mix(plan), "the model may memorize it")
        return [
            *plan_warnings(plan, self.request.budget, self.estimate, self.max_epochs),
            *repeated,
        ]

    def missed_budget_warning(self, plan: Plan, seconds: float) -> str | None:
        """Return a warning if training took far less than half of a budget in minutes."""
        allowed = self._budget_seconds
        if (
            allowed < 60
            or seconds > allowed / 3
            or self.estimate.mean_epochs(plan) >= self.max_epochs
        ):
            return None
        return f"Training took only {seconds:,.0f} s of the {allowed:,.0f} s allowed."


def plan_warnings(
    plan: Plan, budget: Budget, text: TokenEstimate, max_epochs: int = MAX_EPOCHS
) -> list[str]:
    """Return a warning for each way in which the plan will disappoint."""
    warnings, is_new = [], not isinstance(plan, ContinuedPlan)
    share = text.vocab_size * plan.width / plan.parameters(text.vocab_size)
    if is_new and share > 0.8:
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


def load_plan(work: Path, provenance: Provenance, plan_type: type[Plan]) -> Plan | None:
    """Return the stored plan, if it is for this text and these settings."""
    stored = read_provenance(work, PLAN_FILE)
    if stored is None or stored.differences(provenance):
        return None
    return msgspec.convert(stored.result, plan_type)


def load_schedule(work: Path) -> Schedule | None:
    """Return the schedule that the stored plan was trained with, if its training has ended."""
    stored = read_provenance(work, PLAN_FILE)
    text = stored and stored.result.get("schedule")
    return Schedule.parse(text) if text else None


def save_plan(work: Path, provenance: Provenance, plan: Plan, schedule: Schedule | None) -> None:
    """Store the plan, so that a budget in minutes is turned into steps only once."""
    result = asdict(plan) | ({"schedule": str(schedule)} if schedule else {})
    write_json(work / PLAN_FILE, replace(provenance, kind="plan", result=result))


def write_plan_config(
    folder: Path, plan: Plan, schedule: Schedule, seed: int, splits: Splits
) -> None:
    """Write the plan as a file for `pretrain --config`, which repeats the run."""
    flags = {name.replace("_", "-"): value for name, value in asdict(plan).items()}
    if len(schedule.lengths) > 1:
        flags |= {"steps": schedule.steps, "schedule": str(schedule)}
    if plan.size == "custom":
        del flags["size"]
    if isinstance(plan, ContinuedPlan):  # The base decides these.
        for name in ("size", "layers", "heads", "width", "model-parameters"):
            del flags[name]
    heading = (
        b"# pretrain --config with this file repeats the run, given the same corpus, tokenizer\n"
        b"# or --from, reading options and --validation.\n"
    )
    splitting = {n.replace("_", "-"): v for n, v in splits.settings.items() if n != "validation"}
    config = msgspec.yaml.encode(flags | {"seed": seed, **splitting})
    (folder / PLAN_CONFIG_FILE).write_bytes(heading + config)
