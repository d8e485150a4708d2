"""Turn a CORPUS argument into a `Source`: files, a pipe, the Hub, a built-in or an object."""

import ast
import math
import os
import shutil
import sys
import sysconfig
import tokenize
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, Union

import pyarrow as pa

from tokenizer_training.corpus.file_shards import is_large
from tokenizer_training.corpus.files import Listing, list_files, read_files
from tokenizer_training.corpus.formats.columnar import BATCH_ROWS, read_batches
from tokenizer_training.corpus.formats.nested import BadField, texts_at
from tokenizer_training.corpus.hub import HubDataset
from tokenizer_training.corpus.input_file import Document, FileShard, ReadNotes
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.errors import UserError, require_one_of
from tokenizer_training.parsing import parse_label, path_exists, unique_names
from tokenizer_training.processes import batch_by_size
from tokenizer_training.progress import Progress
from tokenizer_training.store.cache import FileStamp, hash_files
from tokenizer_training.store.fingerprints import fingerprint
from tokenizer_training.store.folders import temporary_folder

if TYPE_CHECKING:
    import datasets
    import pandas

OneCorpus: TypeAlias = Union[
    str, os.PathLike[str], Sequence[str], "datasets.Dataset", "pandas.DataFrame", "pa.Table"
]
"""An argument as on the command line, a path, a list of documents, a data set or a table."""
CorpusLike: TypeAlias = Union[OneCorpus, Mapping[str, OneCorpus]]  # noqa: UP007
"""One corpus, or a mapping from labels to corpora."""
_SHARD_BYTES = 16_000_000
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))
_ACCEPTED = "A corpus is a path, a list of strings, a Dataset, a DataFrame or an Arrow table"


@dataclass(frozen=True)
class Source:
    """A corpus that has been located but not yet read."""

    name: str
    """A label, or a short name that holds no path."""
    argument: str
    read: Callable[[ReadOptions, ReadNotes], Iterable[Iterable[Document]]]
    """A function that yields the documents of each file."""
    cache_key: Callable[[ReadOptions, Progress], str | None] = lambda *_: None
    """A function for a key that changes with the content, or None if only reading can tell."""
    listing: Listing | None = None
    hub_id: str | None = None
    is_stream: bool = False
    """Whether it can be read only once."""

    @property
    def file_shard(self) -> FileShard:
        """Return the part of a large file that this source is narrowed to, or else the default."""
        return self.listing.shard if self.listing else FileShard()

    def file_stamps(self) -> list[FileStamp]:
        """Return the stamp of each local file."""
        return [*map(FileStamp.of, self.listing.files)] if self.listing else []

    def shards(self) -> list["Source"]:
        """Divide a source of many files into runs of them, which can be read apart.

        A large file has a run to itself, so that it can be divided further.
        """
        if not (self.listing and self.listing.files):
            return [self]
        groups = groupby(self.listing.files, is_large)
        size = os.path.getsize
        runs = (run for _, files in groups for run in batch_by_size(files, size, _SHARD_BYTES))
        listings = [replace(self.listing, files=files, skipped=[]) for files in runs]
        listings[0].skipped = self.listing.skipped
        return [_files_source(self.name, self.argument, listing) for listing in listings]

    def narrowed(self, shard: FileShard) -> "Source":
        """Return a source for one shard of this source's only file."""
        assert self.listing
        return _files_source(self.name, self.argument, replace(self.listing, shard=shard))


def resolve_sources(corpora: Sequence[CorpusLike], *, each_file: bool = False) -> list[Source]:
    """Return a uniquely named source for each corpus or, with `each_file`, for each file."""
    if not corpora:
        raise UserError("Give at least one corpus: a file, a folder, or builtin:python-docs.")
    labelled: list[tuple[str | None, OneCorpus]] = []
    for corpus in corpora:
        if isinstance(corpus, Mapping):
            labelled += corpus.items()
        else:
            labelled.append(parse_label(corpus) if isinstance(corpus, str) else (None, corpus))
    sources: list[Source] = []
    for label, corpus in labelled:
        source = _resolve(corpus)
        if each_file and source.listing and not source.listing.file_argument:
            sources += _source_per_file(source.listing, label, sources)
        else:
            sources.append(replace(source, name=label or source.name))
    names_with_folder = [
        f"{Path(s.argument).absolute().parent.name}/{s.name}" if path_exists(s.argument) else s.name
        for s in sources
    ]
    names = unique_names([source.name for source in sources], names_with_folder)
    return [replace(source, name=name) for source, name in zip(sources, names, strict=True)]


def is_table(corpus: object) -> bool:
    """Return whether the object is a `Dataset`, a DataFrame or an Arrow table."""
    if isinstance(corpus, type):
        return False
    is_arrow = hasattr(corpus, "__arrow_c_stream__") and hasattr(corpus, "schema")
    is_pandas = hasattr(corpus, "iloc") and hasattr(corpus, "itertuples")
    return is_arrow or is_pandas or hasattr(corpus, "with_format")


def _resolve(corpus: OneCorpus) -> Source:
    if not isinstance(corpus, str | os.PathLike):
        return _object_source(corpus)
    argument = os.fspath(corpus)
    if not argument:
        raise UserError("A corpus argument is empty. Give a file or a folder.")
    if argument == "-":
        return Source("stdin", "standard input", partial(_read_pipe, None), is_stream=True)
    if path_exists(argument):
        path = Path(argument).expanduser()
        if not path.is_file() and not path.is_dir():
            return Source(path.name, argument, partial(_read_pipe, path), is_stream=True)
    elif argument.startswith("builtin:"):
        require_one_of("A built-in corpus", argument, BUILTIN_CORPORA)
        key = fingerprint(argument, sys.version, str(_STANDARD_LIBRARY))
        return Source(argument, argument, lambda *_: [BUILTIN_CORPORA[argument]()], lambda *_: key)
    elif argument.startswith("hf:"):
        hub = HubDataset(argument)
        return Source(argument, argument, hub.read, hub.cache_key, hub_id=hub.repo_id)
    listing = list_files(argument)
    name = Path(os.path.abspath(argument)).name  # noqa: PTH100 (resolve would follow links)
    return _files_source(name, argument, listing)


def _files_source(name: str, argument: str, listing: Listing) -> Source:
    read, cache_key = partial(read_files, listing), partial(_listing_cache_key, listing)
    return Source(name, argument, read, cache_key, listing)


def _source_per_file(listing: Listing, label: str | None, earlier: list[Source]) -> list[Source]:
    """Skip files that were given earlier, so that naming a file first makes it the first source."""
    if not listing.files:
        raise UserError(f"{listing.root} holds no file to read.")
    seen = {path.resolve() for source in earlier if source.listing for path in source.listing.files}
    sources = [_resolve(path) for path in listing.files if path.resolve() not in seen]
    return [replace(s, name=f"{label}/{s.name}") for s in sources] if label else sources


def _listing_cache_key(listing: Listing, options: ReadOptions, _: Progress) -> str | None:
    size = sum(path.stat().st_size for path in listing.files)
    if options.first_bytes and size > max(10**9, 50 * options.first_bytes):
        return None  # Reading the start again is quicker than hashing it all.
    names, contents = [*map(listing.short_name, listing.files)], hash_files(listing.files)
    return fingerprint(names, contents, listing.skipped, listing.has_code, listing.is_mostly_code)


def _read_pipe(
    pipe: Path | None, options: ReadOptions, notes: ReadNotes
) -> Iterator[Iterable[Document]]:
    """Read a pipe (None for stdin) from a copy, since detection reads the start several times."""
    if pipe is None and sys.stdin.isatty():
        raise UserError("'-' reads standard input, but nothing is piped in.")
    with temporary_folder() as folder:
        copy = folder / (pipe.name if pipe else "stdin")
        with pipe.open("rb") if pipe else sys.stdin.buffer as stream, copy.open("wb") as target:
            shutil.copyfileobj(stream, target)
        listing = Listing(copy.parent, [copy], file_argument=str(pipe or "standard input"))
        yield from read_files(listing, options, notes)


def _object_source(corpus: Any) -> Source:
    if is_table(corpus):
        is_dataset = hasattr(corpus, "with_format")
        name, noun = ("dataset", "the data set") if is_dataset else ("table", "the table")
        return Source(
            name, noun, partial(_read_table, corpus, noun), is_stream=not isinstance(corpus, Sized)
        )
    is_iterable = isinstance(corpus, Iterable) and getattr(corpus, "ndim", None) != 0
    if isinstance(corpus, bytes | bytearray | Mapping) or not is_iterable:
        raise UserError(f"{_ACCEPTED}, not {type(corpus).__name__}.")
    source = Source("list", "the list", lambda *arguments: [_read_strings(corpus, *arguments)])
    return replace(source, is_stream=not isinstance(corpus, Sized))


def _read_table(
    table: Any, noun: str, options: ReadOptions, notes: ReadNotes
) -> Iterator[Iterable[Document]]:
    if hasattr(table, "with_format"):
        batches = table.with_format("arrow").iter(BATCH_ROWS)
    else:
        batches = [table] if hasattr(table, "iloc") else pa.RecordBatchReader.from_stream(table)
    yield read_batches(batches, options, noun, notes)


def _read_strings(items: Any, options: ReadOptions, notes: ReadNotes) -> Iterator[str]:
    if hasattr(items, "isna"):
        items = (None if gap else item for item, gap in zip(items, items.isna(), strict=True))
    for number, item in enumerate(items, 1):
        text = item.as_py() if isinstance(item, pa.Scalar) else item
        if isinstance(text, float) and math.isnan(text):  # pandas writes a missing string so.
            text = None
        is_text = isinstance(text, str | None)
        if not is_text and number == 1 and not options.skip_bad_records:
            kind = f"{type(items).__name__} whose first item is {type(text).__name__}"
            raise UserError(f"{_ACCEPTED}, not a {kind}.")
        try:
            if not is_text:
                raise BadField(f"is {type(text).__name__}, not a string")
            yield from texts_at(text, (), notes.turns)
        except BadField as problem:
            notes.bad_record("The list", f"item {number} {problem}")


def python_code() -> Iterator[str]:
    """Yield the source of the standard library's top-level modules, one document each."""
    for module in sorted(_STANDARD_LIBRARY.glob("*.py")):
        # These two describe the installation, paths included, and are no part of the library.
        if not module.name.startswith(("_sysconfigdata", "sitecustomize")):
            with tokenize.open(module) as source:
                yield source.read()


def python_docs() -> Iterator[str]:
    """Yield each topic of the language reference, and each docstring of the standard library."""
    from pydoc_data.topics import topics

    seen: set[str] = set()
    for text in [*(topics[name] for name in sorted(topics)), *_docstrings()]:
        # The topics include one another, and a repeat could be both trained on and held out.
        new_paragraphs = []
        for paragraph in text.strip().split("\n\n"):
            if paragraph.strip() not in seen:
                seen.add(paragraph.strip())
                new_paragraphs.append(paragraph)
        if document := "\n\n".join(new_paragraphs).strip():
            yield document.encode(errors="backslashreplace").decode()


def _docstrings() -> Iterator[str]:
    for source in python_code():
        with warnings.catch_warnings(action="ignore"):
            pending: list[ast.AST] = [ast.parse(source)]
        while pending:
            node = pending.pop()
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
                yield ast.get_docstring(node) or ""
                pending.extend(reversed(node.body))


BUILTIN_CORPORA: dict[str, Callable[[], Iterator[str]]] = {
    "builtin:python-docs": python_docs,
    "builtin:python-code": python_code,
}
