"""Read a model's weights one at a time, and run it so, without ever holding all in memory."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import is_zipfile

import torch
from accelerate import init_empty_weights
from safetensors import safe_open
from transformers import AutoModelForCausalLM

from pipelines.models import files, loading
from pipelines.models.quiet import explain_loading_errors
from tokenizer_training.errors import UserError

_Reader = Callable[[], torch.Tensor]


class ModelOnDisk:
    """A model whose weights stay in its checkpoint."""

    def __init__(self, location: str) -> None:
        with explain_loading_errors(location, "a model"):
            self.config = loading.load_config(location)
            with init_empty_weights(include_buffers=False):
                self.model = AutoModelForCausalLM.from_config(
                    self.config, dtype=torch.float32
                ).eval()
            paths = files.checkpoint_files(location)
            stored = {name: read for path in paths for name, read in _open(path).items()}
        prefix = f"{self.model.base_model_prefix}."

        def find(name: str) -> _Reader | None:
            return stored.get(name) or stored.get(name.removeprefix(prefix))

        # As in from_pretrained, tables that are both stored and differ are not tied.
        tied = [[*map(find, names)] for names in self.model.all_tied_weights_keys.items()]
        if not any(first and second and not first().equal(second()) for first, second in tied):
            self.model.tie_weights()
        self._readers: dict[torch.Tensor, _Reader] = {}
        for name, weight in self.model.named_parameters(remove_duplicate=False):
            if reader := find(name):
                self._readers.setdefault(weight, reader)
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


def _open(path: Path) -> dict[str, _Reader]:
    """Return a reader for each tensor. It maps the file anew, so that no pages stay in memory."""
    if path.suffix == ".safetensors":
        with safe_open(path, "pt") as file:
            return {name: partial(_read_safetensor, path, name) for name in file.keys()}  # noqa: SIM118
    load = partial(torch.load, path, "cpu", weights_only=True, mmap=True)
    if not is_zipfile(path):  # The oldest format can only be read whole.
        load = partial(dict, load(mmap=False))
    return {name: partial(lambda name: load()[name], name) for name in load()}


def _read_safetensor(path: Path, name: str) -> Any:
    with safe_open(path, "pt") as file:
        return file.get_tensor(name)
