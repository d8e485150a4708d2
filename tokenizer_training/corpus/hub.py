"""Data sets on the Hugging Face Hub: `hf:ORG/NAME[:CONFIG[:SPLIT]]`."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokenizer_training.corpus.formats import FORMATS, named_format
from tokenizer_training.corpus.formats.columnar import BATCH_ROWS, read_batches
from tokenizer_training.corpus.input_file import PIECE, Document, InputFile
from tokenizer_training.corpus.notes import ReadNotes
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.errors import UserError, explain_hub_errors
from tokenizer_training.parsing import path_exists

# `datasets` would turn 007 into 7 and NA into nothing, so it only finds these files for us.
_OWN_FORMATS = {"csv": "csv", "tsv": "tsv", "json": "json", "jsonl": "jsonl", "text": "lines"}
_FORM = "hf:ORG/NAME[:CONFIG[:SPLIT]]"


@dataclass(frozen=True)
class HubDataSet:
    argument: str
    repository: str
    config: str | None
    split: str | None

    @classmethod
    def parse(cls, argument: str) -> "HubDataSet":
        repository, config, split, *more = [*argument.split(":")[1:], "", ""]
        if not repository or any(more):
            raise UserError(f"{argument}: write a data set as {_FORM}.")
        if path_exists(repository):
            raise UserError(
                f"{argument}: `datasets` would read the local {repository} instead. Leave out hf: "
                "to read that, or run the command from another folder."
            )
        return cls(argument, repository, config or None, split or None)

    def revision(self) -> str | None:
        """The current commit. One plain request fails at once, where `datasets` would retry."""
        import huggingface_hub

        if huggingface_hub.is_offline_mode():
            return None
        with explain_hub_errors(self.argument, "data set"):
            return huggingface_hub.dataset_info(self.repository, timeout=15).sha

    def documents(self, options: ReadOptions, notes: ReadNotes) -> Iterator[Iterator[Document]]:
        """Those of each file."""
        import datasets

        with explain_hub_errors(self.argument, "data set"):
            try:
                builder = datasets.load_dataset_builder(self.repository, self.config)
            except (ValueError, FileNotFoundError, datasets.exceptions.DatasetsError) as error:
                cause = str(error).splitlines()[0].rstrip(".")
                raise UserError(f"{self.argument}: {cause}. The form is {_FORM}.") from None
        addresses = {str(name): files for name, files in (builder.config.data_files or {}).items()}
        splits = list(addresses or builder.info.splits)
        split = self.split or ("train" if "train" in splits else splits[0])
        if split not in splits:
            raise UserError(f"{self.argument}: the splits are {', '.join(splits)}, not {split!r}.")
        if self.split is None:
            notes.add(self.argument, f"split {split!r} (of {', '.join(splits)})")
        files = [
            InputFile(
                _HubFile(url, options),
                f"{self.argument}, {Path(url).name}",
                self.argument,
                options,
                notes,
            )
            for url in addresses.get(split, [])
        ]
        formats = [_OWN_FORMATS.get(named_format(file) or "") for file in files]
        if files and all(formats):
            for file, format in zip(files, formats, strict=True):
                yield FORMATS[options.format or str(format)].read(file)
        else:
            batches = self._batches(builder, split, is_streamed=options.max_bytes is not None)
            yield read_batches(batches, options.column, self.argument, notes)

    def _batches(self, builder: Any, split: str, *, is_streamed: bool) -> Iterator[Any]:
        import datasets

        try:
            with explain_hub_errors(self.argument, "data set"):
                if not is_streamed:
                    builder.download_and_prepare()
                loaded = (builder.as_streaming_dataset if is_streamed else builder.as_dataset)(
                    split
                )
                yield from loaded.with_format("arrow").iter(BATCH_ROWS)
        except (ValueError, datasets.exceptions.DatasetsError) as error:
            raise UserError(f"{self.argument} cannot be read: {error.__cause__ or error}") from None


class _HubFile:
    """Downloaded whole or, with --max-bytes, fetched block by block as it is read."""

    def __init__(self, url: str, options: ReadOptions) -> None:
        self.name, self._url = Path(url).name, url
        self._is_streamed = options.max_bytes is not None
        self._file: Any = None

    def open(self, mode: str = "rb") -> io.BufferedReader:
        from huggingface_hub import HfFileSystem, hf_hub_download

        with explain_hub_errors(self._url, "file"):
            if self._is_streamed:
                self._file = self._file or HfFileSystem().open(
                    self._url, block_size=PIECE, cache_type="blockcache"
                )
                return io.BufferedReader(_View(self._file, self._url))
            if self._file is None:
                found: Any = HfFileSystem().resolve_path(self._url)
                self._file = hf_hub_download(
                    found.repo_id, found.path_in_repo, repo_type="dataset", revision=found.revision
                )
            return Path(self._file).open("rb")


class _View(io.RawIOBase):
    """A place of its own in a shared file, so that a second look at its start fetches nothing."""

    def __init__(self, file: Any, url: str) -> None:
        self._file, self._url, self._place = file, url, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._file.seek(self._place)
        self._place = int(self._file.seek(offset, whence))
        return self._place

    def readinto(self, buffer: Any) -> int:
        with explain_hub_errors(self._url, "file"):
            self._file.seek(self._place)
            count = int(self._file.readinto(buffer))
        self._place += count
        return count
