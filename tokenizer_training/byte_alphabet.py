"""Write each byte as one of 256 printable characters, as GPT-2's tokenizer does."""

import codecs
from collections.abc import Collection

_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_UNPRINTABLE = [byte for byte in range(256) if byte not in _PRINTABLE]
_BYTES = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(256 + rank): byte for rank, byte in enumerate(_UNPRINTABLE)
}
_CHARACTERS = "".join(sorted(_BYTES, key=_BYTES.__getitem__))
_ENCODING_TABLE = codecs.charmap_build(_CHARACTERS)

BYTE_ALPHABET = sorted(_BYTES)
# UTF-8 never uses 13 of the bytes, and uses 64 more only after a character's first byte.
LEADING_BYTES = [c for c in BYTE_ALPHABET if _BYTES[c] < 0x80 or 0xC2 <= _BYTES[c] <= 0xF4]
CONTINUATION_BYTES = [c for c in BYTE_ALPHABET if 0x80 <= _BYTES[c] < 0xC0]
# Our WordPiece stores this where people see ##. Text can contain ##, but it cannot produce this.
WORDPIECE_PREFIX = "▹"


def to_byte_level(text: str) -> str:
    """Write the bytes of a text in the byte alphabet, so that " é" becomes "ĠÃ©"."""
    return bytes_to_byte_level(text.encode())


def all_to_byte_level(texts: Collection[str]) -> list[str]:
    """Do `to_byte_level` on many texts in one pass. They are joined by 0xFF, which no UTF-8 has."""
    return bytes_to_byte_level(b"\xff".join(map(str.encode, texts))).split("ÿ") if texts else []


def all_from_byte_level(words: Collection[str]) -> list[str]:
    """Undo `all_to_byte_level`."""
    joined = from_byte_level("ÿ".join(words)).decode(errors="surrogateescape")
    return joined.split("\udcff") if words else []


def bytes_to_byte_level(token: bytes) -> str:
    """Write bytes in the byte alphabet, whether or not they are whole characters."""
    return codecs.charmap_decode(token, "strict", _CHARACTERS)[0]


def from_byte_level(token: str) -> bytes:
    """Return the bytes of a token. A special token from outside the alphabet stands for itself."""
    try:
        return codecs.charmap_encode(token.removeprefix(WORDPIECE_PREFIX), None, _ENCODING_TABLE)[0]
    except UnicodeEncodeError:
        return token.encode()
