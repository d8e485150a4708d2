"""How often a legacy encoding is read rightly, refused, or misread, beside the bare detectors."""

import argparse
import random
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import chardet
import charset_normalizer

from benchmarks.measuring import print_table
from tokenizer_training.corpus.encodings import detect_encoding
from tokenizer_training.errors import UserError

ENCODINGS = [
    *(("eng", "cp1252"), ("deu", "cp1252"), ("fra", "cp1252"), ("spa", "cp1252")),
    *(("rus", "cp1251"), ("rus", "koi8-r"), ("tur", "cp1254"), ("ell", "cp1253")),
    *(("heb", "cp1255"), ("arb", "cp1256"), ("tha", "cp874"), ("kor", "cp949")),
    *(("zho-CN", "gbk"), ("zho-CN", "big5"), ("jpn", "cp932"), ("jpn", "euc_jp")),
    *(("fra", "mac-roman"), ("deu", "mac-roman")),
]


def excerpts(folder: Path, length: int, seed: int) -> Iterator[tuple[bytes, str]]:
    rng = random.Random(seed)
    for language, encoding in ENCODINGS:
        text = (folder / f"{language}.txt").read_text(encoding="utf-8")
        starts = [rng.randrange(len(text) - length) for _ in range(2000)]
        encoded = (text[start : start + length].encode(encoding, "ignore") for start in starts)
        yield from [(data, encoding) for data in encoded if not data.isascii()][:30]


def outcome(data: bytes, truth: str, guess: str | None) -> str:
    try:
        return "right" if data.decode(guess or "ascii") == data.decode(truth) else "misread"
    except UnicodeDecodeError:
        return "refused"


def ours(data: bytes) -> str | None:
    try:
        return detect_encoding(iter([data]), "")
    except UserError:
        return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parallel", type=Path, help="NTREX-128 files, named as in ENCODINGS")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    detectors = {
        "subwordlab": ours,
        "chardet": lambda data: chardet.detect(data)["encoding"],
        "charset-normalizer": lambda data: charset_normalizer.detect(data)["encoding"],
    }
    rows = []
    for length in (20, 200, 2000):
        cases = list(excerpts(arguments.parallel, length, arguments.seed))
        counts = [
            Counter(outcome(data, truth, detect(data)) for data, truth in cases)
            for detect in detectors.values()
        ]
        rows.append([length, *(f"{c['right']} / {c['refused']} / {c['misread']}" for c in counts)])
    print_table(["Characters", *(f"{name}: right / refused / misread" for name in detectors)], rows)


if __name__ == "__main__":
    main()
