"""This module reads data sets on the Hugging Face Hub, named `hf:ORG/NAME[:CONFIG[:SPLIT]]`."""

import io
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from tokenizer_training.corpus.formats import FORMAT_BY_SUFFIX, FORMATS
from tokenizer_training.corpus.formats.columnar import BATCH_ROWS, read_batches
from tokenizer_training.corpus.input_file import BLOCK_SIZE, Document, InputFile, ReadNotes
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.errors import UserError, explain_hub_errors
from tokenizer_training.parsing import path_exists
from tokenizer_training.store.fingerprints import fingerprint

# `datasets` would turn 007 into 7 and NA into None, so our own readers parse these formats.
_TEXT_READERS = {"csv": "csv", "tsv": "tsv", "json": "json", "jsonl": "jsonl", "text": "lines"}
_SYNTAX = "hf:ORG/NAME[:CONFIG[:SPLIT]]"


class HubDataset:
    """A `HubDataset` is the repository, config and split that an `hf:` argument names."""

    def __init__(self, argument: str) -> None:
        self.argument = argument
        self.repo_id, self.config, self.split, *extra = [*argument.split(":")[1:], "", ""]
        if not self.repo_id or any(extra):
            raise UserError(f"{argument}: write a data set as {_SYNTAX}.")
        if path_exists(self.repo_id):
            raise UserError(
                f"{argument}: `datasets` would read the local {self.repo_id} instead. Leave out "
                "hf: to read that, or run the command from another folder."
            )

    def cache_key(self) -> str | None:
        """Return a key that follows the current commit, or None when offline."""
        import huggingface_hub

        if huggingface_hub.is_offline_mode():
            return None
        # One plain request fails at once, where `datasets` would retry.
        with explain_hub_errors(self.argument, "data set"):
            commit = huggingface_hub.dataset_info(self.repo_id, timeout=15).sha
        return commit and fingerprint(self.argument, commit)

    def read(self, options: ReadOptions, notes: ReadNotes) -> Iterator[Iterable[Document]]:
        """Yield the documents of each file of the split. With --max-bytes, they are streamed."""
        import datasets

        name, streaming = self.argument, options.max_bytes is not None
        with explain_hub_errors(name, "data set"):
            try:
                builder = datasets.load_dataset_builder(self.repo_id, self.config or None)
            except (ValueError, FileNotFoundError, datasets.exceptions.DatasetsError) as error:
                cause = str(error).splitlines()[0].rstrip(".")
                raise UserError(f"{name}: {cause}. The form is {_SYNTAX}.") from None
        urls = {str(split): files for split, files in (builder.config.data_files or {}).items()}
        splits = list(urls or builder.info.splits)
        split = self.split or ("train" if "train" in splits else splits[0])
        if split not in splits:
            raise UserError(f"{name}: the splits are {', '.join(splits)}, not {split!r}.")
        if not self.split:
            notes.add(name, f"split {split!r} (of {', '.join(splits)})")
        paths = [_HubFile(url, streaming) for url in urls.get(split, [])]
        files = [InputFile(path, f"{name}, {path.name}", name, options, notes) for path in paths]
        formats = [_TEXT_READERS.get(FORMAT_BY_SUFFIX.get(file.suffix, ""), "") for file in files]
        if files and all(formats):
            for file, format in zip(files, formats, strict=True):
                yield FORMATS[options.format or format].read(file)
        else:
            yield read_batches(
                self._batches(builder, split, streaming), options.column, name, notes
            )

    def _batches(self, builder: Any, split: str, streaming: bool) -> Iterator[Any]:
        import datasets

        try:
            with explain_hub_errors(self.argument, "data set"):
                if not streaming:
                    builder.download_and_prepare()
                load = builder.as_streaming_dataset if streaming else builder.as_dataset
                yield from load(split).with_format("arrow").iter(BATCH_ROWS)
        except (ValueError, datasets.exceptions.DatasetsError) as error:
            raise UserError(f"{self.argument} cannot be read: {error.__cause__ or error}") from None


class _HubFile:
    """This file is downloaded whole or, when streaming, fetched block by block as it is read."""

    def __init__(self, url: str, streaming: bool) -> None:
        self.name, self._url, self._streaming = Path(url).name, url, streaming
        self._remote_file: Any = None
        self._local_path = ""

    def open(self, mode: str = "rb") -> io.BufferedReader:
        from huggingface_hub import HfFileSystem, hf_hub_download

        with explain_hub_errors(self._url, "file"):
            if self._streaming:
                self._remote_file = self._remote_file or HfFileSystem().open(
                    self._url, block_size=BLOCK_SIZE, cache_type="blockcache"
                )
                return io.BufferedReader(_SharedFileCursor(self._remote_file, self._url))
            if not self._local_path:
                file: Any = HfFileSystem().resolve_path(self._url)
                self._local_path = hf_hub_download(
                    file.repo_id, file.path_in_repo, repo_type="dataset", revision=file.revision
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
