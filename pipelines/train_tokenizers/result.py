"""Tokenizers, trained and shown."""

from dataclasses import dataclass

from tokenizer_training.corpus.split import SplitSizes


@dataclass(frozen=True, kw_only=True)
class TrainedTokenizer:
    tokenizer: str
    """Also the name of its folder."""
    algorithm: str
    style: str
    profile: str | None
    requested_vocab_size: int | None
    vocab_size: int
    lossy: bool
    trained_bytes: int
    """Less than the training text where a sample was taken."""


@dataclass(frozen=True, kw_only=True)
class TokenizersResult:
    corpus: SplitSizes
    tokenizers: list[TrainedTokenizer]
