"""Count how often an encoding is read correctly, refused or misread.

It compares subwordlab with chardet and charset-normalizer at their default options.
"""

import argparse
import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import filterfalse, islice
from pathlib import Path
from types import ModuleType

import chardet
import charset_normalizer

from benchmarks.measuring import print_table, scratch_folder
from tokenizer_training.corpus.input_file import InputFile, ReadNotes
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.errors import UserError

ENCODINGS = [
    *(("eng", "cp1252"), ("deu", "cp1252"), ("fra", "cp1252"), ("spa", "cp1252")),
    *(("rus", "cp1251"), ("rus", "koi8-r"), ("tur", "cp1254"), ("ell", "cp1253")),
    *(("heb", "cp1255"), ("arb", "cp1256"), ("tha", "cp874"), ("kor", "cp949")),
    *(("zho-CN", "gbk"), ("zho-CN", "big5"), ("jpn", "cp932"), ("jpn", "euc_jp")),
    *(("fra", "mac-roman"), ("deu", "mac-roman")),
]
LATIN_LANGUAGES = ["eng", "deu", "fra", "spa", "tur", "vie"]
OTHER_LANGUAGES = ["rus", "ell", "heb", "arb", "hin", "tha", "kor", "zho-CN", "jpn"]
EXCERPTS_PER_TEXT = 30

Excerpt = tuple[bytes, str | None]
"""Some bytes and their true text, which is None if they are damaged."""


@cache
def text_of(folder: Path, language: str) -> str:
    """Return the whole text in one language."""
    return (folder / f"{language}.txt").read_text(encoding="utf-8")


def excerpts_of(
    folder: Path, language: str, encoding: str, length: int, rng: random.Random
) -> list[bytes]:
    """Return encoded excerpts of `length` characters, of which none is all ASCII."""
    text = text_of(folder, language)
    starts = [rng.randrange(len(text) - length) for _ in range(2000)]
    encoded = (text[start : start + length].encode(encoding, "ignore") for start in starts)
    return [*islice(filterfalse(bytes.isascii, encoded), EXCERPTS_PER_TEXT)]


def legacy_excerpts(folder: Path, length: int, seed: int) -> Iterator[Excerpt]:
    """Yield excerpts in each legacy encoding."""
    rng = random.Random(seed)
    for language, encoding in ENCODINGS:
        for data in excerpts_of(folder, language, encoding, length, rng):
            yield data, data.decode(encoding)


def damaged_excerpts(
    folder: Path, languages: Iterable[str], length: int, seed: int
) -> Iterator[Excerpt]:
    """Yield UTF-8 excerpts in which a random byte is inserted, or one that is not ASCII is lost."""
    rng = random.Random(seed)
    for language in languages:
        for data in excerpts_of(folder, language, "utf-8", length, rng):
            if rng.random() < 0.5:
                place = rng.randrange(len(data))
                yield data[:place] + bytes([rng.randrange(128, 256)]) + data[place:], None
            else:
                place = rng.choice([index for index, byte in enumerate(data) if byte >= 128])
                yield data[:place] + data[place + 1 :], None


def joined_excerpts(folder: Path, other: str | None, length: int, seed: int) -> Iterator[Excerpt]:
    """Yield a legacy excerpt before or after one in `other`, or else in another legacy encoding."""
    rng = random.Random(seed)
    for language, encoding in ENCODINGS:
        rivals = [pair for pair in ENCODINGS if pair[1] != encoding]
        for data in excerpts_of(folder, language, encoding, length, rng):
            pair = (language, other) if other else rng.choice(rivals)
            parts = [
                (data + b"\n", encoding),
                (excerpts_of(folder, *pair, length, rng)[0], pair[1]),
            ]
            rng.shuffle(parts)
            yield b"".join(part for part, _ in parts), "".join(p.decode(e) for p, e in parts)


def outcome(read: Callable[[bytes], str], data: bytes, true_text: str | None) -> str:
    """Return whether `read` gives the right text, refuses the bytes, or misreads them."""
    try:
        return "right" if read(data) == true_text else "misread"
    except (UnicodeDecodeError, UserError):
        return "refused"


def read_with_subwordlab(path: Path, data: bytes) -> str:
    """Write `data` to `path`, and return the text that subwordlab reads there."""
    path.write_bytes(data)
    return "".join(InputFile(path, "", "", ReadOptions(), ReadNotes(ReadOptions())).blocks())


def read_with(library: ModuleType, data: bytes) -> str:
    """Return the text in the encoding that the library detects."""
    return data.decode(library.detect(data)["encoding"] or "ascii")


def main() -> None:
    """Print a row for each type and length of excerpt."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parallel", type=Path, help="NTREX-128 files, named as in ENCODINGS")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    folder, seed = arguments.parallel, arguments.seed
    cases = {
        ("Legacy encodings", length): list(legacy_excerpts(folder, length, seed))
        for length in (20, 200, 2000, 50_000)
    }
    for script, languages in (
        ("Latin script", LATIN_LANGUAGES),
        ("other scripts", OTHER_LANGUAGES),
    ):
        for length in (200, 2000, 50_000):
            excerpts = damaged_excerpts(folder, languages, length, seed)
            cases[f"Damaged UTF-8, {script}", length] = list(excerpts)
    for name, other in (("UTF-8", "utf-8"), ("UTF-16", "utf-16-le"), ("another", None)):
        for length in (200, 2000):
            excerpts = joined_excerpts(folder, other, length, seed)
            cases[f"A legacy encoding joined to {name}", length] = list(excerpts)
    with scratch_folder() as scratch:
        readers = {
            "subwordlab": partial(read_with_subwordlab, scratch / "excerpt.txt"),
            "chardet": partial(read_with, chardet),
            "charset-normalizer": partial(read_with, charset_normalizer),
        }
        rows = []
        for label, excerpts in cases.items():
            counts = [
                Counter(outcome(read, *excerpt) for excerpt in excerpts)
                for read in readers.values()
            ]
            cells = [
                f"{count['right']} / {count['refused']} / {count['misread']}" for count in counts
            ]
            rows.append([*label, *cells])
    headers = [f"{name}: right / refused / misread" for name in readers]
    print_table(["Excerpts", "Characters", *headers], rows)


if __name__ == "__main__":
    main()
