"""What an ordinary compressor needs for a text: the mark that a model has to beat."""

import bz2
import lzma
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

from tokenizer_training.corpus.corpus import Corpus

# bzip2 forgets everything after 900 kB, and the measured text needs some of that.
_PRIMER_BYTES = 700_000
_COMPRESSORS: dict[str, Callable[[], Any]] = {"bzip2": bz2.BZ2Compressor, "xz": lzma.LZMACompressor}


@dataclass(frozen=True, kw_only=True)
class Compressed:
    name: str
    bytes: int
    bits_per_byte: float
    primed_bytes: int
    """Of other text that it read first, uncharged, as a model reads its training text."""


def best_compressor(text: Corpus, other: Corpus) -> Compressed:
    sample = other.sample(_PRIMER_BYTES, 0)
    primer = list(_encoded(sample))

    def added_bytes(name: str) -> int:
        return _size(name, chain(primer, _encoded(text))) - _size(name, primer)

    size, name = min((added_bytes(name), name) for name in _COMPRESSORS)
    # Headers and rounding could make a very short text cost more than its size, or nothing.
    bits = 8 * min(max(1, size), text.bytes)
    return Compressed(
        name=name, bytes=text.bytes, bits_per_byte=bits / text.bytes, primed_bytes=sample.bytes
    )


def _encoded(text: Corpus) -> Iterator[bytes]:
    """A line end parts documents, as it would in a file."""
    for batch in text.batches():
        yield "".join(one.text + "\n" * one.ends_document for one in batch).encode()


def _size(name: str, chunks: Iterable[bytes]) -> int:
    compressor = _COMPRESSORS[name]()
    return sum(len(compressor.compress(chunk)) for chunk in chunks) + len(compressor.flush())
