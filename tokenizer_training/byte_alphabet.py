"""The 256 printable characters by which byte-level tokenizers spell bytes, as GPT-2 did."""

_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_OTHERS = [byte for byte in range(256) if byte not in _PRINTABLE]
_BYTE_OF = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(256 + rank): byte for rank, byte in enumerate(_OTHERS)
}
_CHARACTER_OF = {byte: character for character, byte in _BYTE_OF.items()}

BYTE_ALPHABET = sorted(_BYTE_OF)
# UTF-8 never uses 13 of the bytes, and 64 more only after a character's first.
LEADING_BYTES = [c for c in BYTE_ALPHABET if _BYTE_OF[c] < 0x80 or 0xC2 <= _BYTE_OF[c] <= 0xF4]
CONTINUATION_BYTES = [c for c in BYTE_ALPHABET if 0x80 <= _BYTE_OF[c] < 0xC0]
# What our WordPiece stores where people see ##. No text can spell it, as it could ##.
WORDPIECE_PREFIX = "▹"


def to_byte_level(text: str) -> str:
    """`spell(" é")` is "ĠÃ©"."""
    return text.encode().decode("latin-1").translate(_CHARACTER_OF)


def from_byte_level(token: str) -> bytes:
    """The bytes of a token. One from outside the alphabet, as special ones may be, is itself."""
    try:
        return bytes(_BYTE_OF[character] for character in token.removeprefix(WORDPIECE_PREFIX))
    except KeyError:
        return token.encode()
