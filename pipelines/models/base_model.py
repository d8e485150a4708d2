"""Describe a base model. This imports no torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pipelines.models.files import MODEL_CONFIG_FILE, find_file, weight_files
from tokenizer_training.errors import UserError
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.store.fingerprints import file_fingerprint, fingerprint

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
    is_encoder_decoder: bool = False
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
        is_text_only = self.is_causal and not self.architecture.endswith("ConditionalGeneration")
        return "AutoModelForCausalLM" if is_text_only else self.architecture


@dataclass(frozen=True, kw_only=True)
class BaseModel:
    """A trained model to start from, and where to load it."""

    location: str
    summary: ModelSummary
    tokenizer: HFTokenizer
    keeps_pre_tokenizer: bool
    """Whether transformers would use a changed pre-tokenizer that is saved with this model."""
    can_grow: bool = True
    """Whether its configuration leaves the ids after its last token free for new ones."""
    new_pieces: Sequence[Sequence[int]] = ()
    """For each token to add, the ids that the model's own tokenizer gives its text."""
    old_ids: list[int] | None = None
    """The ids to keep, if the others are to be removed."""

    @cached_property
    def fingerprint(self) -> str:
        """A hash that changes with the weights: of a folder's files, or of the Hub's commit."""
        if self.summary.hub_id:
            config = find_file(self.location, MODEL_CONFIG_FILE)
            return fingerprint(self.location, config and config.parent.name)  # That is the commit.
        folder = Path(self.location)
        files = [folder / MODEL_CONFIG_FILE, *weight_files(folder)]
        return fingerprint(*map(file_fingerprint, files))

    def fixed_ids_error(self, command: str = "extend") -> UserError:
        """Return the refusal of a model that another vocabulary would break."""
        change = "take new tokens" if command == "extend" else "be trimmed"
        return UserError(
            f"{self.summary.name} cannot {change}: a {self.summary.architecture} gives some ids a "
            f"meaning by their place. --tokenizer-only {command}s its tokenizer alone."
        )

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
