"""A checkpoint holds all the state of a run in one file, which only a complete one replaces."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import msgspec
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from pipelines.gpt.training.plan import CurvePoint
from pipelines.gpt.training.schedule import Schedule
from tokenizer_training.store.folders import staging_folder

Tensors = dict[str, torch.Tensor]


@dataclass(kw_only=True)
class TrainingRecord:
    """This records what a run has done so far. Checkpoints store these field names."""

    key: str
    """The fingerprint of the plan, text and tokenizer that the run belongs to."""
    step: int = 0
    tokens: int = 0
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
    """The lengths that were planned so far. It is empty in a checkpoint of release 1."""
    allowed_seconds: float | None = None
    """What `seconds` should come to in the end, if the run has a time limit."""


@dataclass
class Checkpoint:
    """A checkpoint has everything that resuming needs."""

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
        metadata = {"record": msgspec.json.encode(self.record).decode()}
        with staging_folder(path.parent) as staging:
            save_file(tensors, staging / path.name, metadata)
            with (staging / path.name).open("rb+") as file:
                os.fsync(file.fileno())  # Or a power cut could keep the name and lose the data.
            (staging / path.name).replace(path)

    @classmethod
    def load(cls, path: Path) -> Self | None:
        """Read a checkpoint, or return None if it is missing or damaged."""
        try:
            with safe_open(path, "pt") as file:
                checkpoint = cls(
                    msgspec.json.decode(file.metadata()["record"], type=TrainingRecord)
                )
                for name in file.keys():  # noqa: SIM118
                    group = (
                        checkpoint.kept_weights if name.startswith("best/") else checkpoint.tensors
                    )
                    group[name.removeprefix("best/")] = file.get_tensor(name).clone()
                return checkpoint
        except (OSError, SafetensorError, KeyError, TypeError, msgspec.DecodeError):
            return None


def checkpoint_key(path: Path) -> str | None:
    """Return the key of the job that a checkpoint belongs to, or None if it cannot be read."""
    checkpoint = Checkpoint.load(path)
    return checkpoint.record.key if checkpoint else None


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
