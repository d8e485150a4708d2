"""This module opens one file of a data set on the Hub, downloaded or streamed."""

import io
import re
from pathlib import Path
from typing import Any

from tokenizer_training.corpus.input_file import BLOCK_SIZE
from tokenizer_training.errors import explain_hub_errors

FILE_URL = re.compile(r"hf://datasets/([^@]+)@([^/]+)/(.+)")


class HubFile:
    """This file is downloaded whole or, when streaming, fetched block by block as it is read."""

    def __init__(self, url: str, *, streaming: bool, offline: bool) -> None:
        self.name, self._url = Path(url).name, url
        self._streaming, self._offline = streaming and not offline, offline
        self._remote_file: Any = None
        self._local_path = ""

    def open(self, mode: str = "rb") -> io.BufferedReader:
        """Return a reader at the start of the file."""
        from huggingface_hub import HfFileSystem, hf_hub_download

        with explain_hub_errors(self._url, "file"):
            if self._streaming:
                self._remote_file = self._remote_file or HfFileSystem().open(
                    self._url, block_size=BLOCK_SIZE, cache_type="blockcache"
                )
                return io.BufferedReader(_SharedFileCursor(self._remote_file, self._url))
            if not self._local_path:
                repo_id, revision, filename = FILE_URL.findall(self._url)[0]
                self._local_path = hf_hub_download(
                    repo_id,
                    filename,
                    repo_type="dataset",
                    revision=revision,
                    local_files_only=self._offline,
                )
            return Path(self._local_path).open("rb")


class _SharedFileCursor(io.RawIOBase):
    """This reads a shared remote file at its own position, so reopening it fetches nothing."""

    def __init__(self, file: Any, url: str) -> None:
        self._file, self._url, self._position = file, url, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._file.seek(self._position)
        self._position = int(self._file.seek(offset, whence))
        return self._position

    def readinto(self, buffer: Any) -> int:
        with explain_hub_errors(self._url, "file"):
            self._file.seek(self._position)
            count = int(self._file.readinto(buffer))
        self._position += count
        return count
