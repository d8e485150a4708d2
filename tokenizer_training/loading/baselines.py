"""Wrap the tokenizers of tiktoken and spaCy, which serve as baselines."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import TYPE_CHECKING

import numpy as np

from tokenizer_training.corpus.corpus import Chunk
from tokenizer_training.errors import UserError, missing_extra_error, require_one_of
from tokenizer_training.loading.base import (
    AbstractTokenizer,
    Encoded,
    Token,
    VocabTokenizer,
    character_spans,
    readable_bytes,
)

if TYPE_CHECKING:
    import spacy.language
    import tiktoken


@dataclass(kw_only=True, eq=False)
class TiktokenTokenizer(VocabTokenizer):
    """One of tiktoken's encodings."""

    encoding: "tiktoken.Encoding"

    @property
    def fingerprint(self) -> str:
        return f"tiktoken:{self.encoding.name}"

    def encode(self, texts: Sequence[str], *, allow_special: bool = False) -> list[list[int]]:
        if allow_special:
            return [self.encoding.encode(text, allowed_special="all") for text in texts]
        return [self.encoding.encode_ordinary(text) for text in texts]

    def decode(self, ids: Sequence[Sequence[int]]) -> list[str]:
        return [self.encoding.decode(row) for row in ids]

    def token_text(self, token_id: int) -> str:
        try:
            return readable_bytes(self.encoding.decode_single_token_bytes(token_id))
        except KeyError:  # Some encodings leave a gap before their special tokens.
            return ""

    def _encode_chunks(self, chunks: Sequence[Chunk], with_spans: bool) -> list[Encoded]:
        encoded = []
        for text, *_ in chunks:
            ids, spans = self.encoding.encode_ordinary(text), []
            if with_spans:
                sizes = np.fromiter(map(len, self.encoding.decode_tokens_bytes(ids)), np.int64)
                spans = character_spans(text, sizes)
            encoded.append(Encoded.of(text, ids, spans, self.encoding.decode(ids)))
        return encoded


@dataclass(kw_only=True, eq=False)
class SpacyTokenizer(AbstractTokenizer):
    """A rule-based tokenizer of spaCy, for one language."""

    language: "spacy.language.Language"

    @property
    def fingerprint(self) -> str:
        return f"spacy:{self.language.lang} {version('spacy')}"

    def tokenize(self, text: str, *, allow_special: bool = False) -> list[Token]:
        return [Token(token.text) for token in self.language.tokenizer(text)]

    def round_trips(self, text: str, *, allow_special: bool = False) -> bool:
        return bool(self.language.tokenizer(text).text == text)

    def _encode_chunks(self, chunks: Sequence[Chunk], with_spans: bool) -> list[Encoded]:
        encoded = []
        for text, *_ in chunks:
            tokens = self.language.tokenizer(text)
            ids = np.array([token.orth for token in tokens], np.uint64).view(np.int64)
            spans = [(token.idx, token.idx + len(token)) for token in tokens] if with_spans else []
            encoded.append(Encoded(ids, spans, tokens.text, tokens.text == text))
        return encoded


def load_tiktoken(name: str, encoding_name: str) -> TiktokenTokenizer:
    """Load a tiktoken encoding, which tiktoken downloads the first time."""
    try:
        import tiktoken
    except ImportError:
        raise missing_extra_error(f"tiktoken:{encoding_name}", "baselines") from None
    require_one_of("The NAME of tiktoken:NAME", encoding_name, tiktoken.list_encoding_names())
    try:
        encoding = tiktoken.get_encoding(encoding_name)
    except OSError:
        raise UserError(
            f"tiktoken could not download {encoding_name}. Check the connection, or set "
            "TIKTOKEN_CACHE_DIR to a folder that holds a copy."
        ) from None
    return TiktokenTokenizer(
        name=name, encoding=encoding, vocab_size=encoding.n_vocab, algorithm="bpe"
    )


def load_spacy(name: str, code: str) -> SpacyTokenizer:
    """Load only the tokenization rules of a spaCy language, which need no download."""
    try:
        import spacy
    except ImportError:
        raise missing_extra_error(f"spacy:{code}", "baselines") from None
    try:
        return SpacyTokenizer(name=name, language=spacy.blank(code))
    except (ImportError, AttributeError) as error:
        raise UserError(
            f"spacy:{code} cannot be loaded: {error}. Try a code such as en or de."
        ) from None
