"""This module makes the plan of `pretrain`, and stores it so that a run can resume or repeat."""

import time
from dataclasses import asdict, replace
from pathlib import Path

import msgspec

from pipelines.gpt.training.options import Budget
from pipelines.gpt.training.plan import PLAN_FILE, Plan
from pipelines.gpt.training.planning import MAX_EPOCHS, TokenEstimate, make_plan, time_to_train
from pipelines.outputs import OverwritePolicy
from pipelines.pretrain.options import PretrainRequest
from pipelines.reporting.mix import repetition_warnings
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.corpus.mix import MixedCorpus, expected_mix
from tokenizer_training.corpus.split import Splits
from tokenizer_training.errors import UserError
from tokenizer_training.formatting import join_names, pluralize
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.store.folders import write_json
from tokenizer_training.store.provenance import Provenance, read_provenance

CHECKPOINT_FILE, PLAN_CONFIG_FILE = "checkpoint.safetensors", "plan.yaml"
# This covers encoding, setting up the trainer, and saving the model.
_OVERHEAD_SECONDS = 2.0
_TIMING_SHARE, _MIN_TIMING_SECONDS, _MAX_TIMING_SECONDS = 0.02, 0.4, 8
_MIN_USEFUL_STEPS = 50


class Planner:
    """The planner turns a budget into a plan. For a budget in minutes, it times steps here."""

    def __init__(self, request: PretrainRequest, train: Corpus, tokenizer: HFTokenizer) -> None:
        self.request, self.estimate = request, TokenEstimate.of(train, tokenizer)
        self._train = train
        from pipelines.gpt.device import detect_machine

        self.machine = detect_machine(request.launch.processes)
        self._budget_seconds = 60 * (request.budget.minutes or 0)
        self._seconds_by_shape: dict[tuple[int, ...], float] = {}

    def plan(self, *, is_rough: bool = False) -> Plan:
        """Return the plan that uses what is left of the budget. A rough one is timed briefly."""
        request, started = self.request, self.request.started or time.perf_counter()
        # Other processes will take about as long to start as this one has.
        startup = time.perf_counter() - started if request.launch.processes > 1 else 0

        def seconds_left() -> float:
            elapsed = time.perf_counter() - started + startup + _OVERHEAD_SECONDS
            return time_to_train(self._budget_seconds, elapsed)

        settings = request.model, request.budget, self.estimate, self.machine
        # A machine's speed varies, so the size that is chosen is worth timing for longer.
        timing_seconds = min(_TIMING_SHARE * self._budget_seconds, _MAX_TIMING_SECONDS)
        if timing_seconds > _MIN_TIMING_SECONDS and not is_rough:
            draft = make_plan(*settings, self.seconds_per_step, seconds_left)
            self.seconds_per_step(draft, timing_seconds)
        return make_plan(*settings, self.seconds_per_step, seconds_left)

    def seconds_per_step(self, plan: Plan, timing_seconds: float | None = None) -> float:
        """Time a step of the plan. Each shape is timed once, and again for `timing_seconds`."""
        from pipelines.gpt.training.throughput import seconds_per_step

        shape = plan.layers, plan.heads, plan.width, plan.context, plan.batch_size
        if timing_seconds or shape not in self._seconds_by_shape:
            processes = self.request.launch.processes
            seconds = timing_seconds or _MIN_TIMING_SECONDS
            self._seconds_by_shape[shape] = seconds_per_step(
                plan, self.estimate.vocab_size, self.machine, processes, seconds
            )
        return self._seconds_by_shape[shape]

    def expected_mix(self, plan: Plan) -> list[MixedCorpus] | None:
        """Estimate how much of each corpus of a mix the plan trains on."""
        return expected_mix(self._train, self.estimate.epochs(plan))

    def warnings(self, plan: Plan) -> list[str]:
        """Return the plan's warnings, with those about the corpora that a mix repeats."""
        repeated = repetition_warnings(self.expected_mix(plan), "the model may memorize it")
        return [*plan_warnings(plan, self.request.budget, self.estimate), *repeated]

    def missed_budget_warning(self, plan: Plan, seconds: float) -> str | None:
        """Return a warning if training took far less than half of a budget in minutes."""
        allowed = self._budget_seconds
        if allowed < 60 or seconds > allowed / 3 or self.estimate.mean_epochs(plan) >= MAX_EPOCHS:
            return None
        return (
            f"Training took only {seconds:,.0f} s of the {allowed:,.0f} s allowed, because the "
            "machine was busier when its steps were timed."
        )


def plan_warnings(plan: Plan, budget: Budget, text: TokenEstimate) -> list[str]:
    """Return a warning for each way in which the plan will disappoint."""
    warnings = []
    if (share := text.vocab_size * plan.width / plan.parameters(text.vocab_size)) > 0.8:
        warnings.append(
            f"The embedding table is {share:.0%} of the parameters, which leaves little for the "
            "model. Use a smaller vocabulary, or a larger --size."
        )
    if budget.minutes and text.mean_epochs(plan) >= MAX_EPOCHS:
        warnings.append("Training ends before the time is up: more would only memorize this text.")
    elif budget.minutes and plan.steps < _MIN_USEFUL_STEPS:
        warnings.append(
            f"The time allows only {pluralize(plan.steps, 'step')}, too few to learn much. Give "
            "more --minutes, or use a smaller --size or vocabulary."
        )
    return warnings


def load_plan(work: Path, provenance: Provenance, policy: OverwritePolicy) -> Plan | None:
    """Return the stored plan for these settings. Replacing another needs permission."""
    if (stored := read_provenance(work, PLAN_FILE)) is None:
        return None
    if not (changes := stored.differences(provenance)):
        return msgspec.convert(stored.result, Plan)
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
    heading = (
        b"# pretrain --config with this file repeats the run, given the same corpus, tokenizer,\n"
        b"# reading options and --validation.\n"
    )
    mix = {"mix": splits.train.shares} if splits.train.shares else {}
    config = msgspec.yaml.encode(flags | {"seed": seed, "holdout": splits.holdout, **mix})
    (folder / PLAN_CONFIG_FILE).write_bytes(heading + config)
