"""`read`: the documents as they were understood."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from tokenizer_training.corpus.corpus import pooled, read_domains
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.corpus.sources import CorpusLike
from tokenizer_training.progress import Progress, silent

if TYPE_CHECKING:
    import datasets


def documents(
    *corpora: CorpusLike, reading: ReadOptions | None = None, progress: Progress = silent
) -> Iterator[str]:
    corpus = pooled(read_domains(corpora, reading, progress))
    return (stretch.text for stretch in corpus.stretches(longest=None))


def read(
    *corpora: CorpusLike, reading: ReadOptions | None = None, progress: Progress = silent
) -> "datasets.Dataset":
    """The documents as a data set, with the one column `text`."""
    return pooled(read_domains(corpora, reading, progress)).documents_dataset()
