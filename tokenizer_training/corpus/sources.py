"""Each kind of CORPUS, as one thing that yields documents."""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, TypeAlias, Union

from tokenizer_training.corpus.builtin import BUILTIN, standard_library
from tokenizer_training.corpus.files import Listing, list_files, read_files
from tokenizer_training.corpus.formats.columnar import BATCH_ROWS, read_batches
from tokenizer_training.corpus.formats.nested import BadField, texts_at
from tokenizer_training.corpus.hub import HubDataSet
from tokenizer_training.corpus.input_file import Document
from tokenizer_training.corpus.notes import ReadNotes
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.errors import UserError, require_one_of
from tokenizer_training.parsing import parse_label, path_exists, unique_names
from tokenizer_training.store.fingerprints import file_fingerprint, fingerprint

if TYPE_CHECKING:
    import datasets


OneCorpus: TypeAlias = Union[str, os.PathLike[str], Sequence[str], "datasets.Dataset"]
"""An argument as on the command line, a path, a list of documents, or a data set."""
CorpusLike: TypeAlias = Union[OneCorpus, Mapping[str, OneCorpus]]  # noqa: UP007
"""One corpus, or several by their labels."""


@dataclass(frozen=True)
class Source:
    name: str
    """A label, or a short name that holds no path."""
    argument: str
    read: Callable[[ReadOptions, ReadNotes], Iterable[Iterable[Document]]]
    """The documents of each file."""
    key: Callable[[ReadOptions], str | None] = lambda _: None
    """Changes whenever the content does. None where only reading it can tell."""
    listing: Listing | None = None
    hub_id: str | None = None


def resolve_sources(corpora: Sequence[CorpusLike], *, each_file: bool = False) -> list[Source]:
    if not corpora:
        raise UserError("Give at least one corpus: a file, a folder, or builtin:python-docs.")
    sources: list[Source] = []
    for corpus in corpora:
        labelled: Iterable[tuple[str | None, OneCorpus]]
        if isinstance(corpus, Mapping):
            labelled = corpus.items()
        else:
            labelled = [parse_label(corpus) if isinstance(corpus, str) else (None, corpus)]
        for label, one in labelled:
            source = _resolve(one)
            if each_file and source.listing and not source.listing.argument:
                sources += _files_of(source.listing, label, sources)
            else:
                sources.append(replace(source, name=label or source.name))
    longer = [
        f"{Path(s.argument).absolute().parent.name}/{s.name}" if path_exists(s.argument) else s.name
        for s in sources
    ]
    names = unique_names([source.name for source in sources], longer)
    return [replace(source, name=name) for source, name in zip(sources, names, strict=True)]


def _resolve(corpus: OneCorpus) -> Source:
    if not isinstance(corpus, str | os.PathLike):
        return _in_memory(corpus)
    argument = os.fspath(corpus)
    if not argument:
        raise UserError("A corpus argument is empty. Give a file or a folder.")
    if argument == "-":
        return Source("stdin", "standard input", lambda o, r: _spooled(None, o, r))
    if path_exists(argument):
        path = Path(argument).expanduser()
        if not path.is_file() and not path.is_dir():
            return Source(path.name, argument, lambda o, r: _spooled(path, o, r))
    elif argument.startswith("builtin:"):
        require_one_of("A built-in corpus", argument, BUILTIN)
        version = fingerprint(argument, sys.version, str(standard_library()))
        return Source(argument, argument, lambda *_: [BUILTIN[argument]()], lambda _: version)
    elif argument.startswith("hf:"):
        hub = HubDataSet.parse(argument)
        return Source(
            argument,
            argument,
            hub.documents,
            lambda _: (revision := hub.revision()) and fingerprint(argument, revision),
            hub_id=hub.repository,
        )
    listing = list_files(argument)
    return Source(
        Path(os.path.abspath(argument)).name,  # noqa: PTH100 (resolve would follow links)
        argument,
        lambda options, notes: read_files(listing, options, notes),
        lambda options: _files_key(listing, options),
        listing,
    )


def _files_of(listing: Listing, label: str | None, earlier: Sequence[Source]) -> list[Source]:
    """A file that was given before keeps that place, so that it can be made the first."""
    given = {path.resolve() for one in earlier if one.listing for path in one.listing.files}
    if not listing.files:
        raise UserError(f"{listing.root} holds no file to read.")
    found = [_resolve(path) for path in listing.files if path.resolve() not in given]
    return [replace(one, name="/".join(filter(None, [label, one.name]))) for one in found]


def _files_key(listing: Listing, options: ReadOptions) -> str | None:
    size = sum(path.stat().st_size for path in listing.files)
    if isinstance(options.max_bytes, int) and size > max(10**9, 50 * options.max_bytes):
        return None  # Reading the start again is quicker than hashing it all.
    contents = [(listing.short_name(path), file_fingerprint(path)) for path in listing.files]
    return fingerprint(contents, listing.skipped)


def _spooled(
    pipe: Path | None, options: ReadOptions, notes: ReadNotes
) -> Iterator[Iterable[Document]]:
    """A pipe can be read once, but finding its format and encoding takes a look ahead."""
    if pipe is None and sys.stdin.isatty():
        raise UserError("'-' reads standard input, but nothing is piped in.")
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder) / (pipe.name if pipe else "stdin")
        stream: BinaryIO = pipe.open("rb") if pipe else sys.stdin.buffer
        with stream, copy.open("wb") as target:
            shutil.copyfileobj(stream, target)
        listing = Listing(copy.parent, [copy], argument=str(pipe or "standard input"))
        yield from read_files(listing, options, notes)


def _in_memory(corpus: "Sequence[str] | datasets.Dataset") -> Source:
    if hasattr(corpus, "with_format"):
        batches = corpus.with_format("arrow").iter(BATCH_ROWS)
        name = "the data set"
        return Source("dataset", name, lambda o, r: [read_batches(batches, o.column, name, r)])
    if isinstance(corpus, bytes) or not isinstance(corpus, Iterable):
        raise UserError(
            f"A corpus is a path, a list of strings or a Dataset, not {type(corpus).__name__}."
        )

    def documents(notes: ReadNotes) -> Iterator[str]:
        for number, text in enumerate(corpus, 1):
            try:
                if not isinstance(text, str | None):
                    raise BadField(f"is {type(text).__name__}, not a string")
                yield from texts_at(text, ())
            except BadField as problem:
                notes.bad_record("The list", f"item {number} {problem}")

    return Source("list", "the list", lambda _, notes: [documents(notes)])
