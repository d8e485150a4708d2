"""`subwordlab read` prints the documents of a corpus as they were understood."""

import json
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Unpack

from pipelines import cli, keywords
from pipelines.app import run_as_module
from pipelines.outputs import SCHEMA_VERSION
from pipelines.reporting.progress import show_progress
from pipelines.reporting.text import CONTROL_CHARACTERS
from tokenizer_training.corpus.corpus import Corpus, concat_corpora, read_corpora
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.corpus.sources import CorpusLike
from tokenizer_training.progress import Progress, silent

if TYPE_CHECKING:
    import datasets


_ENCODER = json.JSONEncoder(ensure_ascii=False)


@keywords.public
def read(
    *corpora: CorpusLike,
    reading: ReadOptions | None = None,
    progress: Progress = silent,
    **settings: Unpack[keywords.Reading],
) -> "datasets.Dataset":
    """Read the corpora, and return their documents as a `Dataset` with the one column `text`.

    Args:
        corpora: Files, folders, Hub data sets, lists of strings, `Dataset` objects or DataFrames.
        progress: A callback that receives each `Note` and `Step`.
        settings: Fields of `reading`, such as `column="text"`.

    Example:
        >>> subwordlab.read("molecules.csv")["text"][0]
    """
    return concat_corpora(read_corpora(corpora, reading, progress)).documents_dataset()


def _json_output(corpus: Corpus, *, as_one_object: bool) -> Iterator[bytes]:
    """Yield one `{"text": ...}` per line, as UTF-8. A long document is written chunk by chunk."""
    prefix = b""
    if as_one_object:
        start = b'{"schema_version": %d, "cuts": %s, "documents": [\n'
        prefix = start % (SCHEMA_VERSION, json.dumps([*map(vars, corpus.cuts)]).encode())
    for chunk in corpus.chunks():
        if not chunk.continues:
            yield prefix + b'{"text": "'
            prefix = b'"},\n' if as_one_object else b'"}\n'
        yield _escape(chunk.text).encode()
    yield b'"}\n]}\n' if as_one_object else b'"}\n'


def _escape(text: str) -> str:
    """Escape text for JSON, including whatever could drive a terminal or pass for a line end."""
    escaped = _ENCODER.encode(text)[1:-1]
    if escaped.isprintable():
        return escaped
    return CONTROL_CHARACTERS.sub(lambda match: f"\\u{ord(match[0]):04x}", escaped)


@cli.command(read)
def main(call: cli.Call) -> None:
    """Print the documents as they were understood, one {"text": ...} per line."""
    with show_progress() as progress:
        text = concat_corpora(read_corpora(call.args, call.kwargs.get("reading"), progress))
    sys.stdout.buffer.writelines(_json_output(text, as_one_object=call.json))


if __name__ == "__main__":
    run_as_module(main)
