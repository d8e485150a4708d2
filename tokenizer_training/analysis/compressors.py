"""Measure bzip2 and xz on a text, as the baseline that a model has to beat."""

import bz2
import lzma
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from statistics import fmean
from typing import Any

from tokenizer_training.corpus.corpus import Corpus

# bzip2 forgets everything after 900 kB, and the measured text needs some of that.
_MAX_PREFIX_BYTES = 700_000
# The text's cost is the difference of two sizes. xz codes text in order, so that is exact. bzip2
# sorts the text into the prefix, which moves the size by up to hundreds of bytes either way.
_MAX_BZIP2_PREFIX_RATIO = 10
_COMPRESSORS: dict[str, Callable[[], Any]] = {
    "bzip2": bz2.BZ2Compressor,
    "xz": partial(lzma.LZMACompressor, lzma.FORMAT_RAW, filters=[{"id": lzma.FILTER_LZMA2}]),
}


@dataclass(frozen=True, kw_only=True)
class Compressed:
    """The best compressor's name, the text's size and its bits per byte."""

    name: str
    bytes: int
    bits_per_byte: float
    primed_bytes: int
    """How much other text it read first at no cost, as a model reads its training text."""

    @property
    def is_sound(self) -> bool:
        """False if the text is so short beside what was read first that the figure is noise."""
        return _is_sound(self.name, self.bytes, self.primed_bytes)


def best_compressor(text: Corpus, other_text: Corpus) -> Compressed:
    """Compress `text` after a sample of `other_text`, and return the better compressor's result.

    Each corpus of a mix is compressed after its own other text, and is weighted by its share.
    """
    texts, others = [text], [other_text]
    if text.shares:
        texts, others = text.by_source(), other_text.by_source()
    parts = [
        (part, other.sample(_MAX_PREFIX_BYTES, 0), share)
        for part, other, share in zip(texts, others, text.shares or [1], strict=True)
        if len(part)
    ]

    def bits_per_byte(name: str) -> float:
        rates = [8 * _added_size(name, part, prefix) / part.bytes for part, prefix, _ in parts]
        return fmean(rates, [share for _, _, share in parts])

    rate, name = min(
        (bits_per_byte(name), name)
        for name in _COMPRESSORS
        if all(_is_sound(name, part.bytes, prefix.bytes) for part, prefix, _ in parts)
    )
    # Rounding to bytes could make a very short text cost more than its size, or nothing.
    rate = min(max(8 / text.bytes, rate), 8.0)
    primed_bytes = sum(prefix.bytes for _, prefix, _ in parts)
    return Compressed(name=name, bytes=text.bytes, bits_per_byte=rate, primed_bytes=primed_bytes)


def _is_sound(name: str, text_bytes: int, primed_bytes: int) -> bool:
    return name != "bzip2" or primed_bytes <= _MAX_BZIP2_PREFIX_RATIO * text_bytes


def _added_size(name: str, text: Corpus, prefix: Corpus) -> int:
    blocks = list(_as_bytes(prefix))
    return _output_size(name, chain(blocks, _as_bytes(text))) - _output_size(name, blocks)


def _as_bytes(text: Corpus) -> Iterator[bytes]:
    """Yield the text with a line end after each document, as it would be in a file."""
    for batch in text.batches():
        yield "".join(f"{c.text}\n" if c.ends_document else c.text for c in batch).encode()


def _output_size(name: str, blocks: Iterable[bytes]) -> int:
    compressor = _COMPRESSORS[name]()
    return sum(len(compressor.compress(block)) for block in blocks) + len(compressor.flush())
