"""What the rest of the project may ask of a tokenizer, whoever made it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tokenizer_training.corpus.contamination import ContaminationIndex
from tokenizer_training.corpus.corpus import Chunk


@dataclass(frozen=True)
class Token:
    """One token of a text."""

    text: str
    """As people should see it: `##` for a continuation, and `<e4>` for part of a character."""
    id: int | None = None


class Encoded(NamedTuple):
    ids: list[int]
    """Without a vocabulary, any numbers that tell the tokens apart."""
    spans: list[tuple[int, int]]
    """The characters that each token touches. May be empty if they were not asked for."""
    decoded: str
    is_exact: bool
    """Whether that is the text."""


@dataclass(kw_only=True, eq=False)
class BaseTokenizer(ABC):
    """Splits text. It may have no vocabulary, as with a tokenizer made of rules."""

    name: str
    is_lossy_by_design: bool = False
    """Others may still lose text: only a round trip tells."""
    contamination: ContaminationIndex | None = None

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """Differs between tokenizers that split differently."""

    @abstractmethod
    def tokenize(self, text: str, *, allow_special: bool = False) -> list[Token]: ...

    @abstractmethod
    def round_trips(self, text: str, *, allow_special: bool = False) -> bool: ...

    @abstractmethod
    def encode_chunks(
        self, chunks: Sequence[Chunk], *, with_spans: bool = True
    ) -> list[Encoded]: ...


@dataclass(kw_only=True, eq=False)
class VocabTokenizer(BaseTokenizer):
    """Turns text into ids and back. It adds no special token, and finds none unless allowed."""

    vocab_size: int
    algorithm: str
    """`bpe`, `wordpiece`, `unigram` or `wordlevel`."""
    unknown_id: int | None = None

    @abstractmethod
    def encode(self, texts: Sequence[str], *, allow_special: bool = False) -> list[list[int]]: ...

    @abstractmethod
    def decode(self, ids: Sequence[Sequence[int]]) -> list[str]: ...

    @abstractmethod
    def token_text(self, token_id: int) -> str:
        """Empty for an id that has no token."""

    def first_merges(self, count: int) -> list[tuple[str, str]]:
        """Where they are on record, the pairs that BPE joined first."""
        return []

    def tokenize(self, text: str, *, allow_special: bool = False) -> list[Token]:
        (ids,) = self.encode([text], allow_special=allow_special)
        return [Token(self.token_text(token_id), token_id) for token_id in ids]

    def round_trips(self, text: str, *, allow_special: bool = False) -> bool:
        return self.decode(self.encode([text], allow_special=allow_special)) == [text]


def readable_bytes(token: bytes) -> str:
    """`readable(b"a\\xe4\\xbd")` is "a<e4><bd>"."""
    text = token.decode(errors="surrogateescape")
    return "".join(f"<{ord(c) - 0xDC00:02x}>" if "\udc80" <= c <= "\udcff" else c for c in text)
