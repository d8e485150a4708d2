"""Turns a budget into a plan, by timing steps on this machine if it must."""

import time
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import msgspec

from pipelines.gpt.training.options import Budget, LaunchOptions, ModelOptions
from pipelines.gpt.training.plan import PLAN_FILE, Machine, Plan
from pipelines.gpt.training.planning import TokenEstimate, make_plan, time_to_train
from pipelines.outputs import OverwritePolicy
from tokenizer_training.errors import UserError
from tokenizer_training.formatting import join_names
from tokenizer_training.store.folders import write_json
from tokenizer_training.store.provenance import Provenance, read_provenance

# Encoding, setting Trainer up, and saving the model.
_SECONDS_AROUND_TRAINING = 2.0

_SHARE_FOR_TIMING, _BRIEF_TIMING, _LONGEST_TIMING = 0.02, 0.4, 8

CHECKPOINT_FILE, CONFIG_FILE = "checkpoint.safetensors", "plan.yaml"


@dataclass
class Planner:
    model: ModelOptions
    budget: Budget
    launch: LaunchOptions
    text: TokenEstimate
    machine: Machine
    started: float
    """When a time budget began to run."""
    _timed: dict[tuple[int, ...], float] = field(default_factory=dict)

    def plan(self) -> Plan:
        # Other processes will take about as long to start as this one has.
        starting = (time.perf_counter() - self.started) * (self.launch.processes > 1)
        whole = 60 * (self.budget.minutes or 0)

        def seconds_left() -> float:
            gone = time.perf_counter() - self.started + starting + _SECONDS_AROUND_TRAINING
            return time_to_train(whole, gone)

        def made() -> Plan:
            return make_plan(
                self.model, self.budget, self.text, self.machine, self.pace, seconds_left
            )

        # A machine's speed wavers, so the size that is chosen is worth a longer look.
        if (patience := min(_SHARE_FOR_TIMING * whole, _LONGEST_TIMING)) > _BRIEF_TIMING:
            self.pace(made(), patience)
        return made()

    def pace(self, plan: Plan, patience: float | None = None) -> float:
        """Each shape is timed once, and again if `patience` is given."""
        from pipelines.gpt.training.throughput import seconds_per_step

        shape = plan.layers, plan.heads, plan.width, plan.context, plan.batch_size
        if patience or shape not in self._timed:
            sharers, seconds = self.launch.processes, patience or _BRIEF_TIMING
            self._timed[shape] = seconds_per_step(
                plan, self.text.vocab_size, self.machine, sharers, seconds
            )
        return self._timed[shape]


def load_plan(work: Path, wanted: Provenance, policy: OverwritePolicy) -> Plan | None:
    """The plan that was made for these settings. One for others is refused, or given up."""
    stored = read_provenance(work, PLAN_FILE)
    if stored is None:
        return None
    changes = stored.differences(wanted)
    if not changes:
        return msgspec.convert(stored.result, Plan)
    if not (policy.overwrite or policy.rebuild):
        raise UserError(
            f"{work.parent} holds an unfinished model that differs in {join_names(changes)}. Give the "
            "same settings to resume it, choose another --out, or add --overwrite to start again."
        )
    return None


def save_plan(work: Path, provenance: Provenance, plan: Plan) -> None:
    write_json(work / PLAN_FILE, replace(provenance, kind="plan", result=asdict(plan)))


def delete_plan(work: Path) -> None:
    for name in (PLAN_FILE, CHECKPOINT_FILE):
        (work / name).unlink(missing_ok=True)


def write_plan_config(folder: Path, plan: Plan, seed: int, holdout: float) -> None:
    options = {name.replace("_", "-"): value for name, value in asdict(plan).items()}
    if plan.size == "custom":
        del options["size"]
    heading = (
        b"# pretrain --config with this file repeats the run, given the same corpus, tokenizer,\n"
        b"# reading options and --validation.\n"
    )
    (folder / CONFIG_FILE).write_bytes(
        heading + msgspec.yaml.encode(options | {"seed": seed, "holdout": holdout})
    )
