"""Read a model's weights one at a time, and run it so, without ever holding all in memory."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from accelerate import init_empty_weights
from safetensors import safe_open
from transformers import AutoModelForCausalLM

from pipelines.models import files, loading
from pipelines.models.quiet import explain_loading_errors
from tokenizer_training.errors import UserError


class ModelOnDisk:
    """A model whose weights stay in its checkpoint."""

    def __init__(self, location: str) -> None:
        with explain_loading_errors(location, "a model"):
            self.config = loading.load_config(location)
            with init_empty_weights(include_buffers=False):
                self.model = AutoModelForCausalLM.from_config(
                    self.config, dtype=torch.float32
                ).eval()
            self.model.tie_weights()
            paths = {
                name: path for path in files.checkpoint_files(location) for name in _names(path)
            }
        prefix = f"{self.model.base_model_prefix}."
        self._readers: dict[torch.Tensor, Callable[[], torch.Tensor]] = {}
        for name, weight in self.model.named_parameters(remove_duplicate=False):
            for stored in {name, name.removeprefix(prefix)} & paths.keys():
                self._readers.setdefault(weight, partial(_read, paths[stored], stored))
        for name, weight in self.model.named_parameters():
            if weight not in self._readers or self.read(weight).shape != weight.shape:
                raise UserError(
                    f"The weights of {location} do not fit its config.json: {name} is missing, or "
                    "has another shape."
                )

    def read(self, weight: torch.Tensor) -> torch.Tensor:
        """Return the stored values of one of the model's parameters."""
        return self._readers[weight]()

    @torch.no_grad()
    def logits(self, ids: list[int]) -> torch.Tensor:
        """Run the model in float32. Each layer has its weights only while it is used."""

        def run(module: Any, forward: Any, *arguments: Any, **keywords: Any) -> Any:
            empty = dict(module.named_parameters(recurse=False))
            for name, weight in empty.items():
                setattr(module, name, torch.nn.Parameter(self.read(weight).float()))
            output = forward(*arguments, **keywords)
            for name, weight in empty.items():
                setattr(module, name, weight)
            return output

        for module in self.model.modules():
            module.forward = partial(run, module, partial(type(module).forward, module))
        scores: torch.Tensor = self.model(torch.tensor([ids]), use_cache=False).logits[0]
        return scores


def _names(path: Path) -> list[str]:
    if path.suffix != ".safetensors":
        return [*torch.load(path, "cpu", weights_only=True, mmap=True)]
    with safe_open(path, "pt") as file:
        return [*file.keys()]


def _read(path: Path, name: str) -> Any:
    """Map the file anew, so that the pages of earlier tensors do not stay in memory."""
    if path.suffix != ".safetensors":
        return torch.load(path, "cpu", weights_only=True, mmap=True)[name]
    with safe_open(path, "pt") as file:
        return file.get_tensor(name)
