"""Opens gz, bz2, xz and zst files, known by their first bytes, as if they were plain."""

import bz2
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from tokenizer_training.corpus.limits import check_expansion
from tokenizer_training.errors import UserError

COMPRESSED_SUFFIXES = (".gz", ".bgz", ".gzip", ".bz2", ".xz", ".zst", ".zstd")
_CODECS: dict[str, tuple[bytes, Callable[[io.BufferedReader], Any]]] = {
    "gzip": (rb"\x1f\x8b", gzip.open),
    "bzip2": (rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)", bz2.open),
    "xz": (rb"\xfd7zXZ\x00", lzma.open),
    "zstd": (rb"\x28\xb5\x2f\xfd|\x50\x2a\x4d\x18", lambda f: pa.CompressedInputStream(f, "zstd")),
}


class _Unpacking(io.RawIOBase):
    """Turns a decompressor's many errors into one, and holds it to the expansion limit."""

    def __init__(self, file: io.BufferedReader, name: str, codec: str) -> None:
        self._file, self._name, self._codec = file, name, codec
        self._stream = _CODECS[codec][1](file)
        self._unpacked = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            count: int = self._stream.readinto(buffer)
        except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
            raise UserError(
                f"{self._name} is a truncated or damaged {self._codec} archive ({error}). "
                "Download or compress it again."
            ) from None
        self._unpacked += count
        check_expansion(self._name, self._file.tell(), self._unpacked)
        return count

    def close(self) -> None:
        self._stream.close()
        self._file.close()
        super().close()


def open_unpacked(file: io.BufferedReader, name: str) -> io.BufferedReader:
    start = file.peek(10)
    for codec, (signature, _) in _CODECS.items():
        if re.match(signature, start):
            return io.BufferedReader(_Unpacking(file, name, codec), 1 << 16)
    return file
