"""Plain text and source code."""

from collections.abc import Iterator
from functools import partial

from tokenizer_training.corpus.input_file import PIECE, Document, InputFile


def read_whole(file: InputFile) -> Iterator[Document]:
    def pieces() -> Iterator[str]:
        with file.text() as text:
            yield from iter(partial(text.read, PIECE), "")

    yield pieces()


def read_lines(file: InputFile) -> Iterator[Document]:
    return (line.removesuffix("\n") for line in file.lines())
