"""`read`: the documents as they were understood."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from tokenizer_training.corpus.corpus import Stretch, pooled, read_domains
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.corpus.sources import CorpusLike
from tokenizer_training.progress import Progress, silent

if TYPE_CHECKING:
    import datasets


def stretches(
    *corpora: CorpusLike, reading: ReadOptions | None = None, progress: Progress = silent
) -> Iterator[Stretch]:
    """The documents, long ones in parts, so that none has to be held whole."""
    return pooled(read_domains(corpora, reading, progress)).stretches()


def read(
    *corpora: CorpusLike, reading: ReadOptions | None = None, progress: Progress = silent
) -> "datasets.Dataset":
    """The documents as a data set, with the one column `text`."""
    return pooled(read_domains(corpora, reading, progress)).documents_dataset()
