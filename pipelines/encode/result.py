"""What `encode` returns. The field names are its JSON keys."""

from dataclasses import dataclass

from pipelines.reporting.results import TabularResult
from tokenizer_training.held_out.split import SplitSizes


@dataclass(frozen=True, kw_only=True)
class EncodedSplit:
    """The ids of one split."""

    split: str
    documents: int
    """A long document counts in each split that has some of it."""
    tokens: int
    """With EOS."""
    path: str
    inner_eos: int
    """How many more EOS tokens there are, as the tokenizer made them of text that spells one."""


@dataclass(frozen=True, kw_only=True, repr=False)
class EncodeResult(TabularResult):
    """The files that were written, and how to load them."""

    _report = "pipelines.encode.view:describe_encoding"
    _rows = "splits"

    tokenizer: str
    corpus: SplitSizes
    to: str
    dtype: str
    vocab_size: int
    eos_token_id: int
    is_lossless: bool
    """Whether the ids of a sample decode back to it exactly."""
    divides_documents: bool
    """Whether held-out text was taken out of long documents."""
    splits: list[EncodedSplit]
    """Those that have any text."""
    usage: str = ""
    """The lines of Python that load the train split."""
