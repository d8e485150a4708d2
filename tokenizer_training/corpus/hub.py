"""Read a Hub data set, `hf:ORG/NAME[:CONFIG[:SPLIT]]`, by downloading or streaming its files."""

import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import msgspec

from tokenizer_training.corpus.formats import FORMAT_BY_SUFFIX, FORMATS
from tokenizer_training.corpus.formats.columnar import BATCH_ROWS, read_batches
from tokenizer_training.corpus.formats.json_records import read_json
from tokenizer_training.corpus.input_file import BLOCK_SIZE, Document, InputFile, ReadNotes
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.errors import HubUnreachableError, UserError, explain_hub_errors
from tokenizer_training.parsing import path_exists
from tokenizer_training.progress import Note, Progress
from tokenizer_training.store.cache import cached_entry, last_used_entry
from tokenizer_training.store.fingerprints import fingerprint
from tokenizer_training.store.folders import write_json

# `datasets` would turn 007 into 7 and NA into None, and has no limits, so we parse these formats.
_OWN_FORMATS = {"csv", "tsv", "json", "jsonl", "text", "parquet"}
_SYNTAX = "hf:ORG/NAME[:CONFIG[:SPLIT]]"
_CONTENTS_FILE = "contents.json"
_FILE_URL = re.compile(r"hf://datasets/([^@]+)@([^/]+)/(.+)")


@dataclass(frozen=True)
class _Contents:
    """The files and settings of a split, as the card and the file list of one commit give them."""

    split: str
    splits: list[str]
    urls: list[str]
    settings: dict[str, Any]
    """The settings of the `datasets` builder that are not its defaults, such as `sep`."""


class HubDataset:
    """The repository, config and split that an `hf:` argument names."""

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
        self._contents: _Contents | None = None
        self._is_offline = False

    def cache_key(self, _: ReadOptions, progress: Progress) -> str | None:
        """Return a key that follows the current commit or, when offline, the last one read."""
        import huggingface_hub

        prefix = fingerprint(self.argument)[:16]
        try:
            # One plain request fails at once, where `datasets` would retry.
            with explain_hub_errors(self.argument, "data set"):
                commit = huggingface_hub.dataset_info(self.repo_id, timeout=15).sha
        except HubUnreachableError:
            self._is_offline = True
            if not (entry := last_used_entry("hub", prefix)):
                if huggingface_hub.is_offline_mode():
                    return None  # `datasets` may have a copy of its own.
                raise
            progress(Note(f"{self.argument}: the Hub is offline, so the stored copy is used."))
        else:
            entry = cached_entry(
                "hub",
                prefix + fingerprint(commit)[:16],
                lambda folder: write_json(folder / _CONTENTS_FILE, self._list_contents()),
            )
        stored = (entry.folder / _CONTENTS_FILE).read_bytes()
        self._contents = msgspec.json.decode(stored, type=_Contents)
        return entry.folder.name

    def read(self, options: ReadOptions, notes: ReadNotes) -> Iterator[Iterable[Document]]:
        """Yield the documents of each file of the split. With --max-bytes, they are streamed."""
        name, streaming = self.argument, options.max_bytes is not None
        contents = self._contents or self._list_contents()
        if not self.split:
            notes.add(name, f"split {contents.split!r} (of {', '.join(contents.splits)})")
        settings = dict(contents.settings)
        options = replace(options, encoding=options.encoding or settings.get("encoding"))
        settings.pop("encoding", None)
        paths = [HubFile(u, streaming=streaming, offline=self._is_offline) for u in contents.urls]
        files = [InputFile(path, f"{name}, {path.name}", name, options, notes) for path in paths]
        formats = [FORMAT_BY_SUFFIX.get(file.suffix, "") for file in files]
        is_filtered = "parquet" in formats and settings
        if not files or is_filtered or not {*formats} <= _OWN_FORMATS:
            yield read_batches(self._batches(contents.split, streaming), options, name, notes)
            return
        notes.unread_files.extend(path.name for path in paths)
        for file, format in zip(files, formats, strict=True):
            yield _read_file(file, format, settings)
            notes.unread_files.popleft()

    def _load_builder(self) -> Any:
        import datasets
        from datasets.exceptions import DatasetsError

        with explain_hub_errors(self.argument, "data set"):
            try:
                return datasets.load_dataset_builder(self.repo_id, self.config or None)
            except (ValueError, TypeError, FileNotFoundError, DatasetsError) as error:
                cause = str(error).splitlines()[0].rstrip(".")
                raise UserError(f"{self.argument}: {cause}. The form is {_SYNTAX}.") from None
            except RuntimeError as error:
                if "script" not in str(error):
                    raise
                raise UserError(
                    f"{self.argument} needs a loading script, which `datasets` no longer runs. "
                    "Download its data files, or choose a copy of it that is stored as Parquet."
                ) from None

    def _list_contents(self) -> _Contents:
        import datasets

        builder = self._load_builder()
        urls = {str(split): files for split, files in (builder.config.data_files or {}).items()}
        splits = [*map(str, urls or builder.info.splits)]
        split = self.split or ("train" if "train" in splits else splits[0])
        if split not in splits:
            raise UserError(f"{self.argument}: the splits are {', '.join(splits)}, not {split!r}.")
        general = {"features", *(field.name for field in fields(datasets.BuilderConfig))}
        settings = {
            field.name: value
            for field in fields(builder.config)
            if field.name not in general
            and (value := getattr(builder.config, field.name)) != field.default
        }
        files = [*urls.get(split, [])]
        return _Contents(split, splits, files if all(map(_FILE_URL.match, files)) else [], settings)

    def _batches(self, split: str, streaming: bool) -> Iterator[Any]:
        import datasets

        builder, streaming = self._load_builder(), streaming and not self._is_offline
        try:
            with explain_hub_errors(self.argument, "data set"):
                if not streaming:
                    builder.download_and_prepare()
                load = builder.as_streaming_dataset if streaming else builder.as_dataset
                yield from load(split).with_format("arrow").iter(BATCH_ROWS)
        except (ValueError, datasets.exceptions.DatasetsError) as error:
            raise UserError(f"{self.argument} cannot be read: {error.__cause__ or error}") from None


def _read_file(file: InputFile, format: str, settings: dict[str, Any]) -> Iterable[Document]:
    """Read a file as its data set's card says, unless the user's options say otherwise."""
    options = file.options
    if options.format or options.header:
        return FORMATS[options.format or format].read(file)
    if format == "text":
        unit = settings.get("sample_by", "line")
        file.options = replace(options, separator="") if unit == "paragraph" else options
        return FORMATS["lines" if unit == "line" else "text"].read(file)
    if format in ("json", "jsonl") and "field" in settings:
        return read_json(file, settings["field"])
    # `datasets` itself sets the tab of a TSV file.
    if format in ("csv", "tsv") and settings not in ({}, {"sep": "\t"}):
        return read_batches(_csv_frames(file, settings), options, file.short_name, file.notes)
    return FORMATS[format].read(file)


def _csv_frames(file: InputFile, settings: dict[str, Any]) -> Iterator[Any]:
    """Parse a file with its card's settings, which are pandas's, but keep every cell as text."""
    import pandas
    from datasets.packaged_modules.csv.csv import CsvConfig

    arguments = CsvConfig(**settings).pd_read_csv_kwargs | {"dtype": str, "na_filter": False}
    try:
        with file.text() as text:
            yield from pandas.read_csv(text, **arguments)
    except ValueError as error:
        message = f"{file.name} does not match its card's settings: {str(error).strip()}"
        raise UserError(f"{message}. --format csv ignores them.") from None


class HubFile:
    """A file that is downloaded whole or, when streaming, fetched block by block as it is read."""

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
                repo_id, revision, filename = _FILE_URL.findall(self._url)[0]
                self._local_path = hf_hub_download(
                    repo_id,
                    filename,
                    repo_type="dataset",
                    revision=revision,
                    local_files_only=self._offline,
                )
            return Path(self._local_path).open("rb")


class _SharedFileCursor(io.RawIOBase):
    """A position of its own in a shared remote file, so that reopening that fetches nothing."""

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
