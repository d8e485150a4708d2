"""`subwordlab read`"""

import json
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from pipelines import cli
from pipelines.outputs import SCHEMA_VERSION
from pipelines.reporting.progress import show_progress
from pipelines.reporting.text import UNSAFE
from tokenizer_training.corpus.corpus import Chunk, concat_corpora, read_corpora
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.corpus.sources import CorpusLike
from tokenizer_training.progress import Progress, silent

if TYPE_CHECKING:
    import datasets


_ENCODER = json.JSONEncoder(ensure_ascii=False)


def read_chunks(
    *corpora: CorpusLike, reading: ReadOptions | None = None, progress: Progress = silent
) -> Iterator[Chunk]:
    """The documents, long ones in parts, so that none has to be held whole."""
    return concat_corpora(read_corpora(corpora, reading, progress)).chunks()


def read(
    *corpora: CorpusLike, reading: ReadOptions | None = None, progress: Progress = silent
) -> "datasets.Dataset":
    """The documents as a data set, with the one column `text`."""
    return concat_corpora(read_corpora(corpora, reading, progress)).documents_dataset()


def as_json(chunks: Iterable[Chunk], *, is_one_document: bool) -> Iterator[bytes]:
    """One `{"text": ...}` a line, in UTF-8 whatever the locale."""
    before = b'{"schema_version": %d, "documents": [\n' % SCHEMA_VERSION if is_one_document else b""
    for chunk in chunks:
        if not chunk.continues:
            yield before + b'{"text": "'
            before = b'"},\n' if is_one_document else b'"}\n'
        yield _escaped(chunk.text).encode()
    yield b'"}\n]}\n' if is_one_document else b'"}\n'


def _escaped(text: str) -> str:
    """Also what JSON allows as it is, but could drive a terminal or pass for a line end."""
    inside = _ENCODER.encode(text)[1:-1]
    if inside.isprintable():
        return inside
    return UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", inside)


def main(
    *corpus: cli.Corpus, reading: cli.ReadFlags = None, output: cli.OutputFlags = cli.DEFAULT_OUTPUT
) -> None:
    """Print the documents as they were understood, one {"text": ...} a line."""
    with show_progress() as progress:
        parts = read_chunks(*corpus, reading=reading, progress=progress)
    sys.stdout.buffer.writelines(as_json(parts, is_one_document=output.json))


if __name__ == "__main__":
    cli.run_as_module(main)
