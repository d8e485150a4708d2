"""A run's whole state in one file, which is replaced only by a complete one."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from pipelines.gpt.training.plan import CurvePoint
from tokenizer_training.errors import write_error
from tokenizer_training.store.folders import staging_folder

Tensors = dict[str, torch.Tensor]


@dataclass(kw_only=True)
class TrainingRecord:
    """What a run has done so far."""

    key: str
    """Of the plan, text and tokenizer that it belongs to."""
    step: int = 0
    tokens: int = 0
    seconds: float = 0.0
    first_loss: float = 0.0
    high_losses: int = 0
    """How many in a row have been well above the first."""
    summed_loss: float = 0.0
    """Since the last point of the curve."""
    curve: list[CurvePoint] = field(default_factory=list)
    best_step: int | None = None
    best_loss: float | None = None


@dataclass
class Checkpoint:
    record: TrainingRecord
    tensors: Tensors = field(default_factory=dict)
    """The weights, and the optimizer's state. Empty before the first step."""
    best: Tensors = field(default_factory=dict)
    """The weights that have validated best."""

    def save(self, path: Path) -> None:
        tensors = self.tensors | {f"best/{name}": value for name, value in self.best.items()}
        metadata = {"record": msgspec.json.encode(self.record).decode()}
        try:
            with staging_folder(path.parent) as folder:
                save_file(tensors, folder / path.name, metadata)
                with (folder / path.name).open("rb+") as file:
                    os.fsync(file.fileno())  # Or a power cut could keep the name and lose the data.
                (folder / path.name).replace(path)
        except (OSError, SafetensorError) as error:
            raise write_error(path, error) from None

    @classmethod
    def load(cls, path: Path) -> "Checkpoint | None":
        """None if there is none that can be read."""
        try:
            with safe_open(path, "pt") as file:
                loaded = cls(msgspec.json.decode(file.metadata()["record"], type=TrainingRecord))
                for name in file.keys():  # noqa: SIM118
                    part = loaded.best if name.startswith("best/") else loaded.tensors
                    part[name.removeprefix("best/")] = file.get_tensor(name).clone()
                return loaded
        except (OSError, SafetensorError, KeyError, TypeError, msgspec.DecodeError):
            return None


def live_tensors(model: torch.nn.Module, optimizer: torch.optim.Optimizer | None = None) -> Tensors:
    """Not copies: writing into them changes the model and the optimizer."""
    tensors: Tensors = {}
    for name, parameter in model.named_parameters():
        state = optimizer.state[parameter] if optimizer else {}
        tensors |= {name: parameter.data} | {f"{key}/{name}": value for key, value in state.items()}
    return tensors


def copy_into(live: Tensors, stored: Tensors) -> None:
    for name, tensor in live.items():
        tensor.copy_(stored[name])
