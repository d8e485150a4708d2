"""This benchmark counts how often an encoding is read correctly, refused or misread.

It compares subwordlab with chardet and charset-normalizer at their default options.
"""

import argparse
import random
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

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
LATIN_LANGUAGES = ["deu", "fra", "spa", "tur"]
OTHER_LANGUAGES = ["rus", "ell", "heb", "arb", "tha", "kor", "zho-CN", "jpn"]
EXCERPTS_PER_TEXT = 30

Excerpt = tuple[bytes, str]
"""An `Excerpt` is some bytes and their true encoding."""


def legacy_excerpts(folder: Path, length: int, seed: int) -> Iterator[Excerpt]:
    """Yield excerpts of `length` characters, not all ASCII, in each legacy encoding."""
    rng = random.Random(seed)
    for language, encoding in ENCODINGS:
        text = (folder / f"{language}.txt").read_text(encoding="utf-8")
        starts = [rng.randrange(len(text) - length) for _ in range(2000)]
        encoded = (text[start : start + length].encode(encoding, "ignore") for start in starts)
        yield from [(data, encoding) for data in encoded if not data.isascii()][:EXCERPTS_PER_TEXT]


def damaged_excerpts(
    folder: Path, languages: Iterable[str], length: int, seed: int
) -> Iterator[Excerpt]:
    """Yield UTF-8 excerpts with one stray byte at a random place. Each should be refused."""
    rng = random.Random(seed)
    for language in languages:
        text = (folder / f"{language}.txt").read_text(encoding="utf-8")
        for _ in range(EXCERPTS_PER_TEXT):
            start = rng.randrange(len(text) - length)
            data = text[start : start + length].encode()
            position = rng.randrange(len(data))
            yield data[:position] + b"\xff" + data[position:], "utf-8"


def outcome(data: bytes, true_encoding: str, guess: str | None) -> str:
    """Return whether decoding `data` as `guess` is right, is refused, or misreads it."""
    try:
        text = data.decode(guess or "ascii")
    except UnicodeDecodeError:
        return "refused"
    return "right" if text == data.decode(true_encoding, "replace") else "misread"


def detect_with_subwordlab(path: Path, data: bytes) -> str | None:
    """Write `data` to `path`, and return the encoding that subwordlab would read it with."""
    path.write_bytes(data)
    try:
        return InputFile(path, "", "", ReadOptions(), ReadNotes(ReadOptions())).encoding
    except UserError:
        return None


def main() -> None:
    """Print a row for each type and length of excerpt."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parallel", type=Path, help="NTREX-128 files, named as in ENCODINGS")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    folder, seed = arguments.parallel, arguments.seed
    cases = {
        ("Legacy encodings", length): list(legacy_excerpts(folder, length, seed))
        for length in (20, 200, 2000)
    }
    for script, languages in (
        ("Latin script", LATIN_LANGUAGES),
        ("other scripts", OTHER_LANGUAGES),
    ):
        for length in (2000, 50_000):
            excerpts = damaged_excerpts(folder, languages, length, seed)
            cases[f"Damaged UTF-8, {script}", length] = list(excerpts)
    with scratch_folder() as scratch:
        detectors = {
            "subwordlab": partial(detect_with_subwordlab, scratch / "excerpt.txt"),
            "chardet": lambda data: chardet.detect(data)["encoding"],
            "charset-normalizer": lambda data: charset_normalizer.detect(data)["encoding"],
        }
        rows = []
        for label, excerpts in cases.items():
            counts = [
                Counter(outcome(data, encoding, detect(data)) for data, encoding in excerpts)
                for detect in detectors.values()
            ]
            cells = [
                f"{count['right']} / {count['refused']} / {count['misread']}" for count in counts
            ]
            rows.append([*label, *cells])
    headers = [f"{name}: right / refused / misread" for name in detectors]
    print_table(["Excerpts", "Characters", *headers], rows)


if __name__ == "__main__":
    main()
