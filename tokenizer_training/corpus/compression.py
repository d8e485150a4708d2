"""Open gzip, bzip2, xz and zstd files, which are recognised by their first bytes."""

import bz2
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pyzstd

from tokenizer_training.errors import UserError

_COMPRESSED_SUFFIXES = (".gz", ".bgz", ".gzip", ".bz2", ".xz", ".zst", ".zstd")
# Real text compresses 3 to 20 times. Small files are exempt, as they cannot fill the memory.
MAX_DECOMPRESSION_RATIO, RATIO_EXEMPT_BYTES = 200, 32_000_000
# `zstd --long=31` writes the largest window, which decoders refuse unless they are told otherwise.
_open_zstd = partial(pyzstd.ZstdFile, level_or_option={pyzstd.DParameter.windowLogMax: 31})
_COMPRESSIONS: dict[str, tuple[bytes, Callable[[io.BufferedReader], Any]]] = {
    "gzip": (rb"\x1f\x8b", gzip.open),
    "bzip2": (rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)", bz2.open),
    "xz": (rb"\xfd7zXZ\x00", lzma.open),
    "zstd": (rb"\x28\xb5\x2f\xfd|\x50\x2a\x4d\x18", _open_zstd),
}


def format_suffix(file_name: str) -> str:
    """Return the suffix that names the format, such as `.csv` for `Export.CSV.gz`."""
    path = Path(file_name.lower())
    return path.with_suffix("").suffix if path.suffix in _COMPRESSED_SUFFIXES else path.suffix


def open_decompressed(file: io.BufferedReader, name: str) -> io.BufferedReader:
    """Return a reader that decompresses `file`, or `file` itself if it is not compressed."""
    for compression, (signature, _) in _COMPRESSIONS.items():
        if re.match(signature, file.peek(10)):
            return io.BufferedReader(_Decompressor(file, name, compression), 1 << 16)
    return file


def check_expansion(
    name: str, compressed_bytes: int, decompressed_bytes: int, remedy: str = "unpack it first"
) -> None:
    """Raise if a file expands further than real text does."""
    if decompressed_bytes > max(RATIO_EXEMPT_BYTES, compressed_bytes * MAX_DECOMPRESSION_RATIO):
        raise UserError(
            f"{name} expands to more than {MAX_DECOMPRESSION_RATIO} times its size, which is the "
            f"limit for the decompression ratio. If you trust it, {remedy}."
        )


class _Decompressor(io.RawIOBase):
    """A stream that enforces the expansion limit, and turns the libraries' many errors into one."""

    def __init__(self, file: io.BufferedReader, name: str, compression: str) -> None:
        self._file, self._name, self._compression = file, name, compression
        self._stream = _COMPRESSIONS[compression][1](file)
        self._decompressed_bytes = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            count: int = self._stream.readinto(buffer)
        except (EOFError, OSError, zlib.error, lzma.LZMAError, pyzstd.ZstdError) as error:
            raise UserError(
                f"{self._name} is a truncated or damaged {self._compression} archive ({error}). "
                "Download or compress it again."
            ) from None
        self._decompressed_bytes += count
        check_expansion(self._name, self._file.tell(), self._decompressed_bytes)
        return count

    def close(self) -> None:
        self._stream.close()
        self._file.close()
        super().close()
