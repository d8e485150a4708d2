"""This module prepares tokens for a page, where bytes are joined into the characters they spell."""

import codecs
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tokenizer_training.loading.base import readable_bytes

# We write a stray byte as <e4>, and SentencePiece as <0xE4>.
_BYTE = re.compile(r"<([89a-f][0-9a-f])>|<0x([0-9A-F]{2})>")
_CONTINUATION = re.compile(rb"[\x80-\xbf]")


class Piece(NamedTuple):
    """A `Piece` is one token, or several that make whole characters only together."""

    text: str
    tokens: Sequence[str]


def join_split_characters(tokens: Sequence[str]) -> Iterator[Piece]:
    """Yield the tokens as pieces: `<e4><bd>` and `<a0>` become the one piece `你`."""
    decoder = codecs.getincrementaldecoder("utf-8")("ignore")
    start, content = 0, b""
    for index, token in enumerate(tokens):
        token_bytes = _to_bytes(token.removeprefix("##") if index > start else token)
        if index > start and not _CONTINUATION.match(token_bytes):  # The character is cut short.
            yield Piece(readable_bytes(content), tokens[start:index])
            start, content, token_bytes = index, b"", _to_bytes(token)
        decoder.decode(token_bytes)
        content += token_bytes
        is_inside_character = bool(decoder.getstate()[0])
        if not is_inside_character or index == len(tokens) - 1:
            yield Piece(readable_bytes(content), tokens[start : index + 1])
            start, content = index + 1, b""


def token_lines(tokens: Sequence[str]) -> list[list[Piece]]:
    """Return the pieces line by line. A line ends with the piece that holds its line break."""
    lines = [list[Piece]()]
    for piece in join_split_characters(tokens):
        lines[-1].append(piece)
        if "\n" in piece.text:
            lines.append([])
    return [line for line in lines if line]


def _to_bytes(token: str) -> bytes:
    def to_character(match: re.Match[str]) -> str:
        return bytes.fromhex(match[1] or match[2]).decode(errors="surrogateescape")

    return _BYTE.sub(to_character, token).encode(errors="surrogateescape")
