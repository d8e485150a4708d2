"""Cuts long documents into passages, the unit that is trained on or held out."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
import regex
from numpy.typing import NDArray

# Documents up to this size stay whole, and it is the usual size of a very long one's passages.
LONGEST = 8192
# At this size a document's passages have reached LONGEST, so the rest of it can be streamed.
_SIZE_KNOWN_AT = 2 << 20
_LOOKAHEAD = 16
_JOINS_BACKWARD = regex.compile(r"[\p{M}\u200d\p{Emoji_Modifier}]")
_SCRAMBLE, _MIX = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9)


def passage_size(document_bytes: int) -> int:
    """About 6 √size: a story of 20 kB gives 40 passages to split, and a book long ones.

    It is a power of two, so that a small edit seldom changes it.
    """
    return min(LONGEST, 1 << int(math.log2(6 * math.sqrt(document_bytes))))


def cut(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Passages that join up to the UTF-8 text of `pieces`, however that was divided."""
    held: list[bytes] = []
    held_bytes = size = 0
    for piece in pieces:
        held.append(piece)
        held_bytes += len(piece)
        if held_bytes >= _SIZE_KNOWN_AT:
            size = LONGEST
            *whole, rest = _cut_all(b"".join(held), size)
            yield from whole
            held, held_bytes = [rest], len(rest)
    text = b"".join(held)
    if size or len(text) > LONGEST:
        yield from _cut_all(text, size or passage_size(len(text)))
    elif text:
        yield text


def window_hashes(text: bytes, start: int, count: int) -> NDArray[np.uint64]:
    """A hash of the 8 bytes at each of `count` positions."""
    windows: NDArray[np.uint64] = np.ndarray((count,), "<u8", text, start, (1,))
    return windows * _SCRAMBLE


def span_hashes(
    windows: NDArray[np.uint64], starts: NDArray[np.intp], size: int
) -> NDArray[np.uint64]:
    """From `scrambled_windows`, a hash of the `size` bytes at each start, in steps of 8."""
    spans = np.zeros(len(starts), np.uint64)
    for offset in range(0, size, 8):
        spans = (spans ^ (spans >> np.uint64(29))) * _MIX + windows[starts + offset]
    return spans


def _cut_all(text: bytes, size: int) -> Iterator[bytes]:
    start = 0
    while len(text) - start > 2 * size:
        end = _boundary(text, start + size // 2, size)
        yield text[start:end]
        start = end
    yield text[start:]


def _boundary(text: bytes, first: int, count: int) -> int:
    """The best place to cut among `count` from `first`.

    Of equally natural places it takes the one whose surroundings hash lowest. After an edit the
    cuts therefore soon fall where they fell before, and the later passages keep their splits.
    """
    places = next(
        found for kind in _kinds_of_place(text, first, count) if len(found := np.flatnonzero(kind))
    )
    hashes = window_hashes(text, first - 8, count + 8)
    place = first + int(places[np.argmin(hashes[places] ^ (hashes[places + 8] >> np.uint64(1)))])
    # Tokenizers attach white space to what follows, so cutting before it changes no token.
    while place > first and text[place - 1] in b" \t\n":
        place -= 1
    for _ in range(_LOOKAHEAD):
        following = text[place : place + 4].decode(errors="ignore")[:1]
        if not _JOINS_BACKWARD.match(following) and not text.endswith("\u200d".encode(), 0, place):
            break
        place += len(following.encode())
    return place


def _kinds_of_place(text: bytes, first: int, count: int) -> Iterator[NDArray[np.bool_]]:
    """Paragraph ends, line ends, sentence ends, word ends, and last any character's start."""
    window = np.frombuffer(text, np.uint8, count + 4, first - 3)
    before, here, after = window[2:-2], window[3:-1], window[4:]
    line_end = here == ord("\n")
    yield line_end & (after == ord("\n"))
    yield line_end
    space = here == ord(" ")
    stop = (before == ord(".")) | (before == ord("?")) | (before == ord("!"))
    ideographic_stop = (window[:-4] == 0xE3) & (window[1:-3] == 0x80) & (before == 0x82)
    yield (stop & space) | ideographic_stop
    yield space
    yield here & 0xC0 != 0x80
