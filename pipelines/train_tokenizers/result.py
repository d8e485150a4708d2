"""These dataclasses are what `train_tokenizers` returns, and their fields are its JSON keys."""

from collections.abc import Sequence
from dataclasses import dataclass

from pipelines.reporting.results import TabularResult
from tokenizer_training.corpus.limit import CorpusCut
from tokenizer_training.corpus.mix import MixedCorpus
from tokenizer_training.corpus.split import SplitSizes
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.training.options import TokenizerOptions


@dataclass(frozen=True, kw_only=True)
class TrainedTokenizer:
    """This describes one saved tokenizer."""

    tokenizer: str
    """Its name, which is also the name of its folder."""
    algorithm: str
    style: str
    profile: str | None
    requested_vocab_size: int | None
    vocab_size: int
    lossy: bool
    trained_bytes: int
    """This is less than the train split if a sample was taken."""
    keeps_marks: bool = False
    """Whether GPT-2's pattern was widened, because the corpus has letters with combining marks."""
    special_tokens: list[str] | None = None
    """All its special tokens. This is None for a folder that release 1 saved."""
    vocabulary_note: str | None = None
    """Why the vocabulary has this size, if the algorithm and not the corpus decides that."""
    mix: list[MixedCorpus] | None = None
    """With `--mix`, how much of each corpus it trained on, and its bytes per token there."""
    cuts: tuple[CorpusCut, ...] = ()


@dataclass(frozen=True, kw_only=True, repr=False)
class TokenizersResult(TabularResult):
    """This lists the tokenizers that were trained on a corpus."""

    _report = "pipelines.train_tokenizers.view:REPORT"

    corpus: SplitSizes
    tokenizers: list[TrainedTokenizer]

    def records(self) -> Sequence[object]:
        """Return a row for each tokenizer."""
        return self.tokenizers


@dataclass(frozen=True)
class Draft:
    """A draft is a tokenizer that is being tried out. It is no part of any JSON."""

    tokenizer: HFTokenizer
    options: TokenizerOptions
    """The options that train this tokenizer alone."""
    profile: str | None
    """The profile that it has, whether that was given or detected."""
