"""Describe a base model, and read its configuration and licence. This imports no torch."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from tokenizer_training.errors import UserError, explain_hub_errors
from tokenizer_training.loading.files import USUAL_NAMES
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.parsing import path_exists
from tokenizer_training.store.fingerprints import CARD_FILE, file_fingerprint, fingerprint

LICENSE_KEYS = {"license", "license_name", "license_link"}
LICENSE_FILES = "LICENSE", "LICENSE.txt", "LICENSE.md", "NOTICE"
MODEL_CONFIG_FILE = "config.json"
# GPUs multiply faster if the rows are a multiple of this, so a padded matrix stays padded.
_ROW_MULTIPLE = 64


@dataclass(frozen=True, kw_only=True)
class ModelSummary:
    """What a trained model's configuration says. It names no path, so it can be stored."""

    name: str
    hub_id: str | None
    """Its repository, if it was loaded from the Hub."""
    architecture: str
    is_causal: bool
    parameters: int
    layers: int
    heads: int
    width: int
    context: int
    embedding_rows: int
    """Possibly more than its tokenizer has tokens."""
    parameters_per_row: int
    """What one more token costs. It is twice as much if input and output are not tied."""
    dtype: str

    @property
    def loading_class(self) -> str:
        """The class of `transformers` whose `from_pretrained` loads it."""
        return "AutoModelForCausalLM" if self.is_causal else self.architecture


@dataclass(frozen=True, kw_only=True)
class BaseModel:
    """A trained model to start from, and where to load it."""

    location: str
    summary: ModelSummary
    tokenizer: HFTokenizer
    keeps_pre_tokenizer: bool
    """Whether transformers would use a changed pre-tokenizer that is saved with this model."""
    new_pieces: Sequence[Sequence[int]] = ()
    """For each token to add, the ids that the model's own tokenizer gives its text."""

    @cached_property
    def fingerprint(self) -> str:
        """A hash that changes with the weights: of a folder's files, or of the Hub's commit."""
        if self.summary.hub_id:
            config = find_file(self.location, MODEL_CONFIG_FILE)
            return fingerprint(self.location, config and config.parent.name)  # That is the commit.
        folder = Path(self.location)
        files = [folder / MODEL_CONFIG_FILE, *weight_files(folder)]
        return fingerprint(*map(file_fingerprint, files))

    def embedding_rows(self, added: int) -> int:
        """Return the rows that the model needs for more tokens. Spare ones are used first."""
        rows, vocab_size = self.summary.embedding_rows, self.tokenizer.vocab_size + added
        if vocab_size <= rows or not added:
            return rows
        is_padded = rows > self.tokenizer.vocab_size
        return vocab_size + -vocab_size % _ROW_MULTIPLE if is_padded else vocab_size

    def added_parameters(self, added: int) -> int:
        """Return the parameters that so many new tokens add."""
        new_rows = self.embedding_rows(added) - self.summary.embedding_rows
        return new_rows * self.summary.parameters_per_row


def weight_files(folder: Path) -> list[Path]:
    """Return the files of a folder that hold a model's weights."""
    return sorted([*folder.glob("*.safetensors"), *folder.glob("pytorch_model*.bin")])


def find_file(location: str | None, name: str) -> Path | None:
    """Return a file of a folder or of a repository on the Hub, if it has one of that name."""
    if location is None:
        return None
    if path_exists(location):
        given = Path(location).expanduser()
        # A file of another name may lie beside some unrelated project's README and licence.
        is_loose = given.is_file() and given.name not in USUAL_NAMES
        path = (given.parent if given.is_file() else given) / name
        return path if path.is_file() and not is_loose else None
    from huggingface_hub import errors, hf_hub_download

    with explain_hub_errors(location, "model"), suppress(errors.EntryNotFoundError):
        return Path(hf_hub_download(location, name))
    return None


def read_model_config(location: str | None, name: str = MODEL_CONFIG_FILE) -> dict[str, Any]:
    """Return the keys of one of a model's JSON files, or none if it has no such file."""
    if (path := find_file(location, name)) is None:
        return {}
    try:
        config = json.loads(path.read_bytes())
    except ValueError:
        config = None
    if not isinstance(config, dict):
        raise UserError(f"The {name} of {location} is not a JSON object. Fix it.")
    return config


def read_license(location: str | None) -> dict[str, str]:
    """Return the licence fields of the card in a folder or a repository."""
    if (card := find_file(location, CARD_FILE)) is None:
        return {}
    from huggingface_hub import metadata_load

    try:
        metadata = metadata_load(card) or {}
    except (yaml.YAMLError, ValueError):
        raise UserError(
            f"The licence of {location} cannot be read, because the metadata at the top of its "
            f"{CARD_FILE} is not valid YAML in UTF-8. Fix it."
        ) from None
    values = {key: value for key, value in metadata.items() if key in LICENSE_KEYS and value}
    # The Hub also takes a list, which nearly always has one entry.
    return {key: str(v[0] if isinstance(v, list) else v) for key, v in values.items()}


def copy_license_files(location: str | None, folder: Path) -> None:
    """Copy the base's licence texts, which most licences require of a derived work."""
    for name in LICENSE_FILES:
        if file := find_file(location, name):
            (folder / name).write_bytes(file.read_bytes())
