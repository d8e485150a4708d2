"""Store what an interrupted run needs to resume: its plan, and its checkpoint."""

import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Self

import msgspec
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from pipelines.training.plan import CurvePoint, Plan
from pipelines.training.schedule import Schedule
from tokenizer_training.progress import Note, Progress
from tokenizer_training.store.folders import PLAN_FILE, staging_folder, write_json
from tokenizer_training.store.provenance import Provenance, read_provenance
from tokenizer_training.store.upgrade import FORMAT_VERSION, upgrade_checkpoint

Tensors = dict[str, torch.Tensor]


@dataclass(kw_only=True)
class TrainingRecord:
    """What a run has done so far. Checkpoints store these field names."""

    key: str
    """The fingerprint of the plan, text and tokenizer that the run belongs to."""
    step: int = 0
    tokens: int = 0
    examples: int = 0
    """The texts that distillation has been through."""
    seconds: float = 0.0
    first_loss: float = 0.0
    high_losses: int = 0
    """How many losses in a row have been well above the first."""
    summed_loss: float = 0.0
    """The sum of the losses since the last point of the curve."""
    curve: list[CurvePoint] = field(default_factory=list)
    best_step: int | None = None
    best_loss: float | None = None
    best_by_corpus: list[float | None] = field(default_factory=list)
    """In a mix, each corpus's validation bits per byte at the best step."""
    schedule: Schedule = field(default_factory=Schedule)
    """The lengths that were planned so far."""
    allowed_seconds: float | None = None
    """What `seconds` should come to in the end, if the run has a time limit."""


@dataclass
class Checkpoint:
    """Everything that resuming needs."""

    record: TrainingRecord
    tensors: Tensors = field(default_factory=dict)
    """The weights and the optimizer's state. It is empty before the first step."""
    kept_weights: Tensors = field(default_factory=dict)
    """The weights that have validated best or, if the job keeps the last, most recently."""

    def save(self, path: Path) -> None:
        """Write the checkpoint atomically."""
        tensors = self.tensors | {
            f"best/{name}": value for name, value in self.kept_weights.items()
        }
        record = msgspec.json.encode(self.record).decode()
        metadata = {"format_version": str(FORMAT_VERSION), "record": record}
        with staging_folder(path.parent) as staging:
            save_file(tensors, staging / path.name, metadata)
            with (staging / path.name).open("rb+") as file:
                os.fsync(file.fileno())  # Or a power cut could keep the name and lose the data.
            (staging / path.name).replace(path)

    @classmethod
    def resume(
        cls, path: Path, new: TrainingRecord, earlier_keys: Iterable[str], progress: Progress
    ) -> Self:
        """Read the checkpoint of the run that `new` would begin, or else start with none."""
        fault = "belongs to other text or settings"
        try:
            with safe_open(path, "pt") as file:
                stored = upgrade_checkpoint(path, file.metadata(), new.key, earlier_keys, progress)
                if (record := msgspec.convert(stored, TrainingRecord)).key == new.key:
                    tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
                    names = [name for name in tensors if name.startswith("best/")]
                    kept = {name.removeprefix("best/"): tensors.pop(name) for name in names}
                    record.schedule = record.schedule if record.schedule.lengths else new.schedule
                    return cls(record, tensors, kept if record.best_step else {})
        except (OSError, SafetensorError, KeyError, TypeError, ValueError, msgspec.DecodeError):
            fault = "is damaged"
        if path.exists():
            progress(Note(f"{path} {fault}, so training starts from the first step."))
            path.unlink()
        return cls(new)


def load_plan(
    work: Path, provenance: Provenance | None, plan_type: type[Plan]
) -> tuple[Plan | None, Schedule | None]:
    """Return the plan stored for this text and these settings, and its schedule once it ended."""
    stored = read_provenance(work, PLAN_FILE)
    if not (stored and provenance) or stored.differences(provenance):
        return None, None
    schedule = stored.result.get("schedule")
    return msgspec.convert(stored.result, plan_type), Schedule.parse(schedule) if schedule else None


def save_plan(
    work: Path, provenance: Provenance | None, plan: Plan, schedule: Schedule | None
) -> None:
    """Store the plan, so that a budget in minutes is turned into steps only once."""
    if provenance:
        result = asdict(plan) | ({"schedule": str(schedule)} if schedule else {})
        write_json(work / PLAN_FILE, replace(provenance, kind="plan", result=result))


def state_tensors(
    model: torch.nn.Module, optimizer: torch.optim.Optimizer | None = None
) -> Tensors:
    """Return the trained weights and the optimizer's state by name. They are not copies."""
    tensors: Tensors = {}
    for name, parameter in model.named_parameters():
        if not parameter.requires_grad:
            continue
        state = optimizer.state[parameter] if optimizer else {}
        tensors |= {name: parameter.data} | {f"{key}/{name}": value for key, value in state.items()}
    return tensors


def restore(
    stored: Tensors, model: torch.nn.Module, optimizer: torch.optim.Optimizer | None = None
) -> None:
    """Copy stored tensors into the model and, if one is given, into the optimizer."""
    for name, tensor in state_tensors(model, optimizer).items():
        tensor.copy_(stored[name])
