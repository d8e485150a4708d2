"""Byte-level tokenizers write each byte as one of 256 printable characters, as GPT-2's does."""

_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_UNPRINTABLE = [byte for byte in range(256) if byte not in _PRINTABLE]
_BYTES = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(256 + rank): byte for rank, byte in enumerate(_UNPRINTABLE)
}
_CHARACTERS = {byte: character for character, byte in _BYTES.items()}

BYTE_ALPHABET = sorted(_BYTES)
# UTF-8 never uses 13 of the bytes, and uses 64 more only after a character's first byte.
LEADING_BYTES = [c for c in BYTE_ALPHABET if _BYTES[c] < 0x80 or 0xC2 <= _BYTES[c] <= 0xF4]
CONTINUATION_BYTES = [c for c in BYTE_ALPHABET if 0x80 <= _BYTES[c] < 0xC0]
# Our WordPiece stores this where people see ##. Text can contain ##, but it cannot produce this.
WORDPIECE_PREFIX = "▹"


def to_byte_level(text: str) -> str:
    """Write the bytes of a text in the byte alphabet, so that " é" becomes "ĠÃ©"."""
    return bytes_to_byte_level(text.encode())


def bytes_to_byte_level(token: bytes) -> str:
    """Write bytes in the byte alphabet, whether or not they are whole characters."""
    return token.decode("latin-1").translate(_CHARACTERS)


def from_byte_level(token: str) -> bytes:
    """Return the bytes of a token. A special token from outside the alphabet stands for itself."""
    try:
        return bytes(_BYTES[character] for character in token.removeprefix(WORDPIECE_PREFIX))
    except KeyError:
        return token.encode()
