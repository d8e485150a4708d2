"""What `train_tokenizers` returns. The field names are its JSON keys."""

from dataclasses import dataclass
from typing import Any

from pipelines.reporting.results import SavedResult
from tokenizer_training.corpus.limit import CorpusCut
from tokenizer_training.errors import require_one_of
from tokenizer_training.held_out.mix import MixedCorpus
from tokenizer_training.held_out.split import SplitSizes


@dataclass(frozen=True)
class LanguageCost:
    """The tokens that one language takes for the held-out parallel lines."""

    name: str
    tokens: int
    plain_bpe_tokens: int


@dataclass(frozen=True)
class Parity:
    """What `--parity` achieved, on lines that neither steered the training nor were in it."""

    held_out_lines: int
    languages: list[LanguageCost]
    cost_ratio: float
    """The tokens of the dearest language, divided by those of the cheapest."""
    plain_bpe_cost_ratio: float


@dataclass(frozen=True, kw_only=True)
class TrainedTokenizer:
    """The description of one saved tokenizer."""

    tokenizer: str
    """Its name, which is also the name of its folder."""
    algorithm: str
    style: str
    profile: str | None
    requested_vocab_size: int | None
    vocab_size: int
    lossy: bool
    trained_bytes: int
    """Less than the train split if a sample was taken."""
    keeps_marks: bool = False
    """Whether GPT-2's pattern was widened, because the corpus has letters with combining marks."""
    special_tokens: list[str] | None = None
    """All its special tokens. This is None if its folder does not record them."""
    vocabulary_note: str | None = None
    """Why the vocabulary has this size, if the algorithm and not the corpus decides that."""
    mix: list[MixedCorpus] | None = None
    """With `--mix`, how much of each corpus it trained on, and its bytes per token there."""
    parity: Parity | None = None
    cuts: tuple[CorpusCut, ...] = ()


@dataclass(frozen=True, kw_only=True, repr=False)
class TokenizersResult(SavedResult):
    """The tokenizers that were trained on a corpus."""

    _report = "pipelines.train_tokenizers.view:REPORT"
    _rows = "tokenizers"

    corpus: SplitSizes
    tokenizers: list[TrainedTokenizer]

    def load_tokenizer(self, name: str | None = None) -> Any:
        """Load a tokenizer, as `AutoTokenizer` does. If there are several, give its name."""
        names = [row.tokenizer for row in self.tokenizers]
        name = name or (names[0] if len(names) == 1 else "")
        require_one_of("name", name, names)
        return self._load("AutoTokenizer", self.folder / name)
