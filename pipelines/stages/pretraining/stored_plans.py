"""A plan on disk, so that a time budget is resolved once, and a run can be resumed or repeated."""

from dataclasses import asdict, replace
from pathlib import Path

import msgspec

from pipelines.results.models import Plan
from pipelines.stages.outputs import Leave
from tokenizer_training.errors import UserError
from tokenizer_training.store.folders import write_json
from tokenizer_training.store.provenance import Provenance, read_provenance
from tokenizer_training.wording import listed

CHECKPOINT_FILE, CONFIG_FILE = "checkpoint.safetensors", "plan.yaml"
PLAN_FILE = "plan.json"


def load(work: Path, wanted: Provenance, leave: Leave) -> Plan | None:
    """The plan that was made for these settings. One for others is refused, or given up."""
    stored = read_provenance(work, PLAN_FILE)
    if stored is None:
        return None
    changes = stored.differences(wanted)
    if not changes:
        return msgspec.convert(stored.result, Plan)
    if not (leave.overwrite or leave.rebuild):
        raise UserError(
            f"{work.parent} holds an unfinished model that differs in {listed(changes)}. Give the "
            "same settings to resume it, choose another --out, or add --overwrite to start again."
        )
    return None


def save(work: Path, provenance: Provenance, plan: Plan) -> None:
    write_json(work / PLAN_FILE, replace(provenance, kind="plan", result=asdict(plan)))


def forget(work: Path) -> None:
    for name in (PLAN_FILE, CHECKPOINT_FILE):
        (work / name).unlink(missing_ok=True)


def write_config(folder: Path, plan: Plan, seed: int, holdout: float) -> None:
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
