"""The interface to a tokenizer, whichever library it comes from."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tokenizer_training.corpus.corpus import Chunk
from tokenizer_training.held_out.contamination import ContaminationIndex
from tokenizer_training.processes import Item, Result

Ids = NDArray[np.integer[Any]]
_RoundTrip = Callable[[list[str]], list["Encoded"]]


class Token(NamedTuple):
    """A token for display, with `##` for a continuation and `<e4>` for part of a character."""

    text: str
    id: int | None = None


class Encoded(NamedTuple):
    """The encoding of one chunk of text, with what it decodes back to."""

    ids: Ids
    """A tokenizer without a vocabulary gives any numbers that tell its tokens apart."""
    spans: list[tuple[int, int]]
    """The character offsets of each token. It may be empty if they were not requested."""
    decoded: str
    is_exact: bool
    """Whether `decoded` equals the original text."""

    @classmethod
    def of(cls, text: str, ids: Sequence[int], spans: list[tuple[int, int]], decoded: str) -> Self:
        """Return the encoding of a text."""
        return cls(np.array(ids, np.int64), spans, decoded, decoded == text)


@dataclass(kw_only=True, eq=False)
class AbstractTokenizer(ABC):
    """Anything that splits text into tokens. A rule-based tokenizer, as spaCy's, has no ids."""

    name: str
    is_lossy_by_design: bool = False
    """Other tokenizers may still lose text, which only a round trip shows."""
    contamination: ContaminationIndex | None = None
    """The record of its training text, if we trained it."""
    note: str | None = None
    """What had to be assumed because its files do not say, such as the split pattern."""
    location: str | None = None
    """The folder, `tokenizer.json` or Hub id from which `transformers` can load it, if any."""
    _kept: dict[Chunk, Encoded] = field(default_factory=dict, init=False, repr=False)

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """A string that differs between tokenizers that encode differently."""

    @abstractmethod
    def tokenize(self, text: str, *, allow_special: bool = False) -> list[Token]:
        """Split a text into tokens, for display."""

    @abstractmethod
    def round_trips(self, text: str, *, allow_special: bool = False) -> bool:
        """Return whether the text's tokens decode to exactly that text."""

    @abstractmethod
    def _encode_chunks(self, chunks: Sequence[Chunk], with_spans: bool) -> list[Encoded]:
        """Do the work of `encode_chunks`."""

    def encode_chunks(self, chunks: Sequence[Chunk], *, with_spans: bool = True) -> list[Encoded]:
        """Encode chunks of a corpus, and decode each again. It is quicker without the spans."""
        if not self._kept:
            return self._encode_chunks(chunks, with_spans)
        kept = [
            e if e and (e.spans or not with_spans) else None for e in map(self._kept.get, chunks)
        ]
        return fill_gaps(kept, chunks, lambda rest: self._encode_chunks(rest, with_spans))

    def chunk_ids(self, chunks: Sequence[Chunk]) -> list[Ids]:
        """Return only the ids that `encode_chunks` would."""
        return [encoded.ids for encoded in self.encode_chunks(chunks, with_spans=False)]

    @contextmanager
    def keeping(self, spanned: Sequence[Chunk], others: Sequence[Chunk]) -> Iterator[None]:
        """Encode these chunks now, the first with their spans, and not again within the block."""
        try:
            for chunks, with_spans in ((spanned, True), (others, False)):
                distinct = [*dict.fromkeys(chunks)]
                encodings = self.encode_chunks(distinct, with_spans=with_spans)
                self._kept |= zip(distinct, encodings, strict=True)
            yield
        finally:
            self._kept = {}


@dataclass(kw_only=True, eq=False)
class VocabTokenizer(AbstractTokenizer):
    """A tokenizer that turns text into ids and back. It never adds special tokens."""

    vocab_size: int
    algorithm: str
    """`bpe`, `wordpiece`, `unigram`, `wordlevel` or `char`."""
    unknown_id: int | None = None

    @abstractmethod
    def encode(self, texts: Sequence[str], *, allow_special: bool = False) -> list[list[int]]:
        """Return each text's ids. Text that spells a special token is plain text unless allowed."""

    @abstractmethod
    def decode(self, ids: Sequence[Sequence[int]]) -> list[str]:
        """Return the text of each row of ids, special tokens included."""

    @abstractmethod
    def token_text(self, token_id: int) -> str:
        """Return a token as people should see it, or an empty string for an unused id."""

    def first_merges(self, count: int) -> list[tuple[str, str]]:
        """Return the pairs that BPE merged first, if the tokenizer records them."""
        return []

    def tokenize(self, text: str, *, allow_special: bool = False) -> list[Token]:
        (ids,) = self.encode([text], allow_special=allow_special)
        return [Token(self.token_text(token_id), token_id) for token_id in ids]

    def round_trips(self, text: str, *, allow_special: bool = False) -> bool:
        return self.decode(self.encode([text], allow_special=allow_special)) == [text]


def fill_gaps(
    results: Sequence[Result | None],
    items: Sequence[Item],
    compute: Callable[[list[Item]], Iterable[Result]],
) -> list[Result]:
    """Return a result for each item. Those that are None are computed, in one call."""
    rest = iter(compute([item for item, done in zip(items, results, strict=True) if done is None]))
    return [next(rest) if result is None else result for result in results]


def character_spans(text: str, token_bytes: NDArray[np.int64]) -> list[tuple[int, int]]:
    """Return the offsets of tokens that spell the text's bytes, given each token's length."""
    characters_so_far = np.cumsum(np.frombuffer(text.encode(), np.uint8) & 0xC0 != 0x80)
    ends = np.cumsum(token_bytes)
    first, last = characters_so_far[ends - token_bytes] - 1, characters_so_far[ends - 1]
    return list(zip(first.tolist(), last.tolist(), strict=True))


def readable_bytes(token: bytes) -> str:
    """Decode a token's bytes, and write any that are only part of a character as `<e4>`."""
    text = token.decode(errors="surrogateescape")
    return "".join(f"<{ord(c) - 0xDC00:02x}>" if "\udc80" <= c <= "\udcff" else c for c in text)


def encode_with_prefix_space(
    chunks: Sequence[Chunk], spaced: _RoundTrip, unspaced: _RoundTrip
) -> list[Encoded]:
    """Encode chunks for a tokenizer that puts a space before a text, as Llama's does.

    No space is added inside a document, or where decoding would drop one.
    """
    results: dict[int, Encoded] = {}

    def attempt(round_trip: _RoundTrip, indices: list[int]) -> None:
        encodings = round_trip([chunks[i].text for i in indices])
        for index, encoded in zip(indices, encodings, strict=True):
            if encoded.is_exact or round_trip is spaced:
                results[index] = encoded

    attempt(unspaced, [i for i, chunk in enumerate(chunks) if not chunk.starts_document])
    attempt(spaced, [i for i in range(len(chunks)) if i not in results])
    starts = [i for i, chunk in enumerate(chunks) if chunk.starts_document]
    attempt(unspaced, [i for i in starts if not results[i].is_exact])
    return [results[i] for i in range(len(chunks))]
