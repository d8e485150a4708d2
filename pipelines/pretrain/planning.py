"""This module makes the plan of `pretrain`, and stores it so that a run can resume or repeat."""

import time
from dataclasses import asdict, replace
from pathlib import Path

import msgspec

from pipelines.gpt.training.job import TrainingJob
from pipelines.gpt.training.options import Budget
from pipelines.gpt.training.plan import PLAN_FILE, ContinuedPlan, Plan
from pipelines.gpt.training.planning import MAX_EPOCHS, TokenEstimate, make_plan, time_to_train
from pipelines.outputs import OverwritePolicy
from pipelines.pretrain.options import PretrainRequest
from pipelines.pretrain.result import Continuation
from pipelines.reporting.mix import repetition_warnings
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.corpus.mix import MixedCorpus, expected_mix
from tokenizer_training.corpus.split import Splits
from tokenizer_training.errors import UserError
from tokenizer_training.formatting import join_names, pluralize
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.store.folders import write_json
from tokenizer_training.store.provenance import Provenance, read_provenance

PLAN_CONFIG_FILE = "plan.yaml"
# This covers encoding, setting up the trainer, and saving the model.
_OVERHEAD_SECONDS = 2.0
_TIMING_SHARE, _MIN_TIMING_SECONDS, _MAX_TIMING_SECONDS = 0.02, 0.4, 8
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
        # A machine's speed varies, so the plan that is chosen is worth timing for longer.
        self.timing_seconds = min(_TIMING_SHARE * self._budget_seconds, _MAX_TIMING_SECONDS)

    def plan(self, *, is_rough: bool = False) -> Plan:
        """Return the plan that uses what is left of the budget. A rough one is timed briefly."""
        settings = self.request.model, self.request.budget, self.estimate, self.machine
        if self.timing_seconds > _MIN_TIMING_SECONDS and not is_rough:
            draft = make_plan(*settings, self.seconds_per_step, self.seconds_left)
            self.seconds_per_step(draft, self.timing_seconds)
        return make_plan(*settings, self.seconds_per_step, self.seconds_left)

    def seconds_left(self) -> float:
        """Return how long the steps of a budget in minutes may take, if they start now."""
        elapsed = time.perf_counter() - self._started + self._startup + _OVERHEAD_SECONDS
        return time_to_train(self._budget_seconds, elapsed)

    def validation_bytes(self, plan: Plan) -> int:
        """Return the most text to validate on."""
        return _VALIDATION_BYTES

    def seconds_per_step(self, plan: Plan, timing_seconds: float | None = None) -> float:
        """Time a step of the plan. Each shape is timed once, and again for `timing_seconds`."""
        weights = plan.weights if isinstance(plan, ContinuedPlan) else "all"
        shape = weights, plan.layers, plan.heads, plan.width, plan.context, plan.batch_size
        if timing_seconds or shape not in self._seconds_by_shape:
            seconds = timing_seconds or _MIN_TIMING_SECONDS
            self._seconds_by_shape[shape] = self.time_step(plan, seconds)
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
        return (
            f"Training took only {seconds:,.0f} s of the {allowed:,.0f} s allowed, because the "
            "machine was busier when its steps were timed."
        )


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
        warnings.append("Training ends before the time is up: more would only memorize this text.")
    elif budget.minutes and plan.steps < _MIN_USEFUL_STEPS:
        warnings.append(
            f"The time allows only {pluralize(plan.steps, 'step')}, too few to learn much. Give "
            f"more --minutes{', or use a smaller --size or vocabulary' if is_new else ''}."
        )
    return warnings


def load_plan(
    work: Path, provenance: Provenance, policy: OverwritePolicy, plan_type: type[Plan]
) -> Plan | None:
    """Return the stored plan for these settings. Replacing another needs permission."""
    if (stored := read_provenance(work, PLAN_FILE)) is None:
        return None
    if not (changes := stored.differences(provenance)):
        return msgspec.convert(stored.result, plan_type)
    if not (policy.overwrite or policy.rebuild):
        raise UserError(
            f"{work.parent} holds an unfinished model that differs in {join_names(changes)}. Give "
            "the same settings to resume it, choose another --out, or add --overwrite to restart."
        )
    return None


def save_plan(work: Path, provenance: Provenance, plan: Plan) -> None:
    """Store the plan, so that a budget in minutes is turned into steps only once."""
    write_json(work / PLAN_FILE, replace(provenance, kind="plan", result=asdict(plan)))


def write_plan_config(folder: Path, plan: Plan, seed: int, splits: Splits) -> None:
    """Write the plan as a file for `pretrain --config`, which repeats the run."""
    flags = {name.replace("_", "-"): value for name, value in asdict(plan).items()}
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
