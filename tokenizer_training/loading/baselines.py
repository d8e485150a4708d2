"""Tokenizers of other libraries, to measure against: tiktoken's and spaCy's."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tokenizer_training.errors import UserError, missing_extra, require_one_of
from tokenizer_training.loading.protocols import Codec, Piece, Segmenter, readable

if TYPE_CHECKING:
    import spacy.language
    import tiktoken


@dataclass(kw_only=True, eq=False)
class TiktokenCodec(Codec):
    encoding: "tiktoken.Encoding"

    def encode(self, texts: Sequence[str], *, allow_special: bool = False) -> list[list[int]]:
        if allow_special:
            return [self.encoding.encode(text, allowed_special="all") for text in texts]
        return [self.encoding.encode_ordinary(text) for text in texts]

    def decode(self, ids: Sequence[Sequence[int]]) -> list[str]:
        return [self.encoding.decode(row) for row in ids]

    def token_text(self, token_id: int) -> str:
        return readable(self.encoding.decode_single_token_bytes(token_id))


@dataclass(kw_only=True, eq=False)
class SpacySegmenter(Segmenter):
    language: "spacy.language.Language"

    def pieces(self, text: str, *, allow_special: bool = False) -> list[Piece]:
        return [Piece(token.text) for token in self.language.tokenizer(text)]

    def round_trips(self, text: str, *, allow_special: bool = False) -> bool:
        return bool(self.language.tokenizer(text).text == text)


def load_tiktoken(name: str, encoding_name: str) -> TiktokenCodec:
    try:
        import tiktoken
    except ImportError:
        raise missing_extra(f"tiktoken:{encoding_name}", "baselines") from None
    require_one_of("The NAME of tiktoken:NAME", encoding_name, tiktoken.list_encoding_names())
    try:
        encoding = tiktoken.get_encoding(encoding_name)
    except OSError:
        raise UserError(
            f"tiktoken could not download {encoding_name}. Check the connection, or set "
            "TIKTOKEN_CACHE_DIR to a folder that holds a copy."
        ) from None
    return TiktokenCodec(name=name, encoding=encoding, vocab_size=encoding.n_vocab)


def load_spacy(name: str, code: str) -> SpacySegmenter:
    """Its rules alone, which need no download."""
    try:
        import spacy
    except ImportError:
        raise missing_extra(f"spacy:{code}", "baselines") from None
    try:
        return SpacySegmenter(name=name, language=spacy.blank(code))
    except (ImportError, AttributeError) as error:
        raise UserError(
            f"spacy:{code} cannot be loaded: {error}. Try a code such as en or de."
        ) from None
