"""The base class of the formats that `export` writes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from tokenizer_training.loading.hugging_face import HFTokenizer


@dataclass
class ExportFormat(ABC):
    """A writer of one tokenizer or model, which then asks the runtime what it makes of that."""

    runtime: ClassVar[str]
    """What `--runtime` calls it."""
    holds_models: ClassVar[bool] = False

    tokenizer: HFTokenizer
    model_location: str | None

    def files(self, path: Path) -> list[Path]:
        """Return the files that `write` makes."""
        return [path]

    @abstractmethod
    def write(self, path: Path) -> None:
        """Write the export, or raise `UnsupportedError` if the format cannot express it."""

    @abstractmethod
    def missing_library(self) -> str | None:
        """Say what must be installed to verify an export, or None if it is."""

    @abstractmethod
    def encode(self, path: Path, text: str, *, allow_special: bool) -> list[int]:
        """Return the ids that the runtime itself gives with the exported file."""

    @abstractmethod
    def usage(self, path: Path) -> str:
        """Return the lines that load the export."""

    def compare_generation(self, path: Path) -> tuple[int, int] | None:
        """Return how many greedy tokens agree with `transformers`, and how many were compared."""
        return None

    def as_read(self, text: str) -> str:
        """Return a text with special tokens, after any change to it that `caveats` states."""
        return text

    def remedy(self) -> str:
        """Return a sentence, after a space, on how to make a tokenizer that is not refused."""
        return f" `train-tokenizers` and `run` make one that can with --runtime {self.runtime}."

    def caveats(self) -> list[str]:
        """Return what a user of the export must know, as sentences."""
        return []
