"""Cut long documents into passages, the unit that is trained on or held out."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
import regex
from numpy.typing import NDArray

# Documents up to this size stay whole. It is also the usual passage size in a very long document.
PASSAGE_BYTES = 8192
# From this size on, a document's passage size no longer grows, so the rest can be streamed.
_STREAMING_BYTES = 2 << 20
_MAX_COMBINING_CHARACTERS = 16
_JOINS_PREVIOUS = regex.compile(r"[\p{M}\u200d\p{Emoji_Modifier}]")
_WINDOW_MULTIPLIER, _SPAN_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9)


def cut_passages(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Cut a UTF-8 document into passages, which do not depend on how it came in `blocks`."""
    pending: list[bytes] = []
    pending_bytes, is_streaming = 0, False
    for block in blocks:
        pending.append(block)
        pending_bytes += len(block)
        if is_streaming or pending_bytes >= _STREAMING_BYTES:
            *complete, rest = _cut_text(b"".join(pending), PASSAGE_BYTES)
            yield from complete
            pending, pending_bytes, is_streaming = [rest], len(rest), True
    text = b"".join(pending)
    if is_streaming:
        yield from _cut_text(text, PASSAGE_BYTES)
    elif len(text) > PASSAGE_BYTES:
        # About 6 √size gives a 20 kB story 40 passages to split, and a book long ones. It is
        # rounded to a power of two, so that a small edit seldom changes it.
        size = 1 << int(math.log2(6 * math.sqrt(len(text))))
        yield from _cut_text(text, min(size, PASSAGE_BYTES))
    elif text:
        yield text


def window_hashes(text: bytes, count: int) -> NDArray[np.uint64]:
    """Hash the 8 bytes at each of the first `count` positions."""
    windows: NDArray[np.uint64] = np.ndarray((count,), "<u8", text, 0, (1,))
    return windows * _WINDOW_MULTIPLIER


def span_hashes(
    windows: NDArray[np.uint64], starts: NDArray[np.intp], size: int
) -> NDArray[np.uint64]:
    """Combine `window_hashes` into a hash of the `size` bytes (a multiple of 8) at each start."""
    spans = np.zeros(len(starts), np.uint64)
    for offset in range(0, size, 8):
        spans = (spans ^ (spans >> np.uint64(29))) * _SPAN_MULTIPLIER + windows[starts + offset]
    return spans


def _cut_text(text: bytes, size: int) -> Iterator[bytes]:
    """Cut at natural boundaries into passages of about `size` bytes, and a last of up to twice."""
    start = 0
    while len(text) - start > 2 * size:
        end = _best_boundary(text, start + size // 2, size)
        yield text[start:end]
        start = end
    yield text[start:]


def _best_boundary(text: bytes, start: int, count: int) -> int:
    """Return the best of the `count` positions from `start` at which to cut.

    Among equally natural positions, it takes the one whose surroundings hash lowest. After an edit
    the cuts therefore soon fall where they fell before, and later passages stay in their splits.
    """
    offsets = next(filter(len, _boundaries(text, start, count)))
    windows: NDArray[np.uint64] = np.ndarray((count + 8,), "<u8", text, start - 8, (1,))
    if len(offsets) > count // 4:  # Picking this many is quicker from aligned memory.
        windows = windows.copy()
    before, after = windows[offsets] * _WINDOW_MULTIPLIER, windows[8:][offsets] * _WINDOW_MULTIPLIER
    cut = start + int(offsets[(before ^ (after >> 1)).argmin()])
    # Tokenizers attach white space to what follows, so cutting before it changes no token.
    while cut > start and text[cut - 1] in b" \t\n":
        cut -= 1
    for _ in range(_MAX_COMBINING_CHARACTERS):
        following = text[cut : cut + 4].decode(errors="ignore")[:1]
        if not _JOINS_PREVIOUS.match(following) and not text.endswith("\u200d".encode(), 0, cut):
            break
        cut += len(following.encode())
    return cut


def _boundaries(text: bytes, start: int, count: int) -> Iterator[NDArray[np.intp]]:
    """Yield the offsets of paragraph ends, then of line, sentence, word and character ends."""
    window = np.frombuffer(text, np.uint8, count + 4, start - 3)
    before, here, after = window[2:-2], window[3:-1], window[4:]
    line_ends = (here == ord("\n")).nonzero()[0]
    yield line_ends[after[line_ends] == ord("\n")]
    yield line_ends
    space = here == ord(" ")
    stop = (before == ord(".")) | (before == ord("?")) | (before == ord("!"))
    ideographic_stop = (window[:-4] == 0xE3) & (window[1:-3] == 0x80) & (before == 0x82)
    yield np.flatnonzero((stop & space) | ideographic_stop)
    yield np.flatnonzero(space)
    yield np.flatnonzero(here & 0xC0 != 0x80)
