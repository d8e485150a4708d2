"""Show what `transformers` makes of a folder, without building its model."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from transformers import PreTrainedTokenizerFast

from pipelines.models.auto_tokenizer import from_pretrained
from pipelines.models.files import WEIGHTS_FILE, find_file, read_model_config
from pipelines.models.quiet import explain_loading_errors, quiet_transformers
from tokenizer_training.loading.config import parse_config

_INPUT = re.compile(
    r"(?:^|\.)(?:wte|embed_tokens|embed_in|shared|(?:word_|tok_)?embeddings)\.weight$"
)
_OUTPUT = re.compile(r"(?:^|\.)(?:lm_head|embed_out)\.weight$")


@dataclass(frozen=True)
class AutoLoaded:
    """How a tokenizer behaves when `AutoTokenizer` loads it."""

    texts: Sequence[str]
    ids: Sequence[list[int]] = ()
    roles: dict[str, str] = field(default_factory=dict)
    class_name: str = ""
    error: str = ""
    own_members: Sequence[str] = ()
    """The public methods and properties that its class adds to the generic one."""


def load_with_auto_tokenizer(location: str, texts: Sequence[str]) -> AutoLoaded:
    """Load a folder's tokenizer as most programs do, and encode the texts with it."""
    try:
        with quiet_transformers():
            loaded = from_pretrained(location)
            ids = loaded(list(texts), add_special_tokens=False)["input_ids"]
    except Exception as error:  # A tokenizer's class can raise anything on files that it rejects.
        return AutoLoaded(texts, error=f"{type(error).__name__}: {' '.join(str(error).split())}")
    roles = parse_config(loaded.special_tokens_map)["roles"]
    added = {*dir(type(loaded))} - {*dir(PreTrainedTokenizerFast)}
    own = sorted(name for name in added if not name.startswith("_"))
    return AutoLoaded(texts, ids, roles, type(loaded).__name__, own_members=own)


@dataclass(frozen=True)
class Embeddings:
    """A model's token embeddings. A tied model has no separate output ones."""

    input: torch.Tensor
    output: torch.Tensor | None

    @property
    def rows(self) -> int:
        return len(self.input)

    def output_distances_to_mean(self, ids: Sequence[int]) -> NDArray[np.float32]:
        """Return each output embedding's cosine distance to the mean of those of `ids`."""
        weights = self.input if self.output is None else self.output
        mean = weights[list(ids)].float().mean(0, keepdim=True)
        blocks = (torch.cosine_similarity(block.float(), mean) for block in weights.split(4096))
        return (1 - torch.cat([*blocks])).numpy()

    def input_norms(self) -> NDArray[np.float32]:
        """Return the length of each input embedding."""
        return torch.cat([block.float().norm(dim=1) for block in self.input.split(4096)]).numpy()


def load_embeddings(location: str) -> Embeddings | None:
    """Read a model's embeddings by their usual names. Only the files that hold them are fetched."""
    with explain_loading_errors(location, "a model"):
        files = read_model_config(location, f"{WEIGHTS_FILE}.index.json").get("weight_map")
        if not files:
            if (path := find_file(location, WEIGHTS_FILE)) is None:
                return None
            with safe_open(path, "pt") as weights:
                files = dict.fromkeys(weights.keys(), WEIGHTS_FILE)
        inputs, outputs = (_read_matrix(location, files, name) for name in (_INPUT, _OUTPUT))
    if inputs is None:  # Of two tied matrices, either may be the one that was saved.
        return None if outputs is None else Embeddings(outputs, None)
    is_separate = outputs is not None and outputs.shape == inputs.shape
    return Embeddings(inputs, outputs if is_separate else None)


def find_damage(path: Path) -> str | None:
    """Say what makes a safetensors file useless, if anything. It reads one tensor at a time."""
    try:
        with safe_open(path, "pt") as weights:
            for name in weights.keys():  # noqa: SIM118
                tensor = weights.get_tensor(name)
                # A single number may be a bound for clipping, which is infinite if there is none.
                if not tensor.is_floating_point() or (not tensor.ndim and tensor.float().isinf()):
                    continue
                if not all(part.float().isfinite().all() for part in tensor.flatten().split(2**22)):
                    return f"In {path.name}, {name} has values that are NaN or infinite."
    except (OSError, SafetensorError) as error:
        return f"{path.name} cannot be read: {error}."
    return None


def _read_matrix(
    location: str, files: dict[str, str], pattern: re.Pattern[str]
) -> torch.Tensor | None:
    name = min(filter(pattern.search, files), key=len, default=None)
    if name is None or (path := find_file(location, files[name])) is None:
        return None
    with safe_open(path, "pt") as weights:
        matrix: torch.Tensor = weights.get_tensor(name)
    return matrix if matrix.ndim == 2 and matrix.is_floating_point() else None
