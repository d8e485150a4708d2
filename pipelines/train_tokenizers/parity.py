"""Read the parallel text of `--parity`, and measure what each language costs on it."""

import os
from pathlib import Path

from tokenizers import Tokenizer

from pipelines.train_tokenizers.result import LanguageCost, Parity
from tokenizer_training.corpus.compression import format_suffix
from tokenizer_training.corpus.corpus import Corpus, read_corpora
from tokenizer_training.corpus.files import list_files, read_lines
from tokenizer_training.corpus.formats import FORMAT_BY_SUFFIX
from tokenizer_training.corpus.sources import CorpusLike, resolve_sources
from tokenizer_training.errors import UserError
from tokenizer_training.held_out.near_duplicates import TextHashes
from tokenizer_training.store.fingerprints import fingerprint

_MIN_LINES, _MAX_STEERING_LINES = 20, 500


class ParallelText:
    """The same lines in each source's language. Some steer the training, and the rest test it."""

    def __init__(self, folder: str | os.PathLike[str], train: Corpus) -> None:
        self.names = [source.name for source in train.stored]
        if len(self.names) < 2:
            raise UserError("--parity needs two or more corpora, one for each language.")
        files = [_find_file(os.fspath(folder), name) for name in self.names]
        texts = [*map(read_lines, files)]
        for file, lines in zip(files, texts, strict=True):
            if len(lines) != len(texts[0]):
                counts = f"{files[0]} has {len(texts[0]):,} and {file} has {len(lines):,}"
                raise UserError(f"--parity needs the same lines in each file, but {counts}.")
        self.fingerprint, rows = fingerprint(texts), [*zip(*texts, strict=True)]
        for column, source in enumerate(train.by_source()):
            (text,) = read_corpora([{files[column].name: texts[column]}])
            unseen = {*text.where(~TextHashes.of(source).find_in(text)).passage_texts()}
            rows = [row for row in rows if row[column] in unseen]
        if len(rows) < _MIN_LINES:
            raise UserError(
                f"--parity needs {_MIN_LINES} lines that every language has and that are not "
                f"training text, but {folder} has {len(rows)}. A few hundred work best."
            )
        step = max(2, 1 + len(rows) // _MAX_STEERING_LINES)
        self.steering = [*zip(*rows[::step], strict=True)]
        del rows[::step]
        self.held_out = [*zip(*rows, strict=True)]

    def measure(self, tokenizer_json: str, plain_json: str) -> Parity:
        """Count each language's tokens on the held-out lines, beside those of plain BPE."""
        both = self._count(tokenizer_json), self._count(plain_json)
        languages = [*map(LanguageCost, self.names, *both)]
        ratios = (max(counts) / min(counts) for counts in both)
        return Parity(len(self.held_out[0]), languages, *ratios)

    def _count(self, tokenizer_json: str) -> list[int]:
        encode = Tokenizer.from_str(tokenizer_json).encode_batch_fast
        return [sum(map(len, encode(lines))) for lines in self.held_out]


def one_for_each_language(corpora: tuple[CorpusLike, ...]) -> list[CorpusLike]:
    """Return the corpora, or the files and subfolders of the only one."""
    first, *others = resolve_sources(corpora)
    if others or not (listing := first.listing) or not listing.files:
        return [*corpora]
    return [*sorted({listing.root / f.relative_to(listing.root).parts[0] for f in listing.files})]


def sample_each_language(train: Corpus, max_bytes: int, seed: int) -> Corpus:
    """Cut the largest languages down to one size, so that a small one keeps all of its text."""
    sizes = sorted(source.bytes for source in train.by_source())
    limit = max(
        (max_bytes - sum(sizes[:kept])) // (len(sizes) - kept) for kept in range(len(sizes))
    )
    return train.sample_each([limit] * len(sizes), seed)


def _find_file(folder: str, corpus: str) -> Path:
    """Return the file that is named like the corpus, as `de.txt` and `dev.de` are like `de.csv`."""
    name, suffix = Path(corpus).name.lower(), format_suffix(corpus)
    stem = name.rpartition(suffix)[0] if suffix in FORMAT_BY_SUFFIX else name
    found = [file for file in list_files(folder).files if f".{stem}." in f".{file.name.lower()}."]
    if len(found) != 1:
        raise UserError(
            f"--parity needs one file for {corpus}, such as {stem}.txt, but {folder} has "
            f"{len(found) or 'none'}. Add or rename one, or name the corpus as in LABEL=CORPUS."
        )
    return found[0]
