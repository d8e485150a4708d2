"""How reading's time and memory grow, from a tenth or so of a corpus to all of it."""

import argparse
import csv
import gzip
import json
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.measuring import SUBWORDLAB, measure, print_table, scratch_folder

SMALL_BYTES = 12_000_000


def as_text(text: str, path: Path) -> None:
    path.write_text(text, encoding="utf-8")


def as_one_line(text: str, path: Path) -> None:
    as_text(text.replace("\n", " "), path)


def as_gzip(text: str, path: Path) -> None:
    path.write_bytes(gzip.compress(text.encode(), compresslevel=1))


def as_json_lines(text: str, path: Path) -> None:
    as_text("".join(json.dumps({"text": part}) + "\n" for part in text.split("\n\n")), path)


def as_csv(text: str, path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("id", "text"), *enumerate(text.split("\n\n"))])


FORMS: dict[str, tuple[str, Callable[[str, Path], None]]] = {
    "UTF-8 text": ("corpus.txt", as_text),
    "One line": ("corpus.txt", as_one_line),
    "gzip": ("corpus.txt.gz", as_gzip),
    "JSON Lines of paragraphs": ("corpus.jsonl", as_json_lines),
    "CSV of paragraphs": ("corpus.csv", as_csv),
}


def rows(texts: list[str], scratch: Path) -> Iterator[list[str]]:
    share = SMALL_BYTES / sum(len(text.encode()) for text in texts)
    small, large = "".join(text[: round(share * len(text))] for text in texts), "".join(texts)
    megabytes = [len(text.encode()) / 1e6 for text in (small, large)]
    for command, form in [*(("read", form) for form in FORMS), ("stats", "UTF-8 text")]:
        name, save = FORMS[form]
        first = []
        for text in (small, large):
            save(text, scratch / name)
            shutil.rmtree(scratch / "cache", ignore_errors=True)
            first.append(measure(*SUBWORDLAB, command, scratch / name))
        again = measure(*SUBWORDLAB, command, scratch / name)
        yield [
            f"`{command}`",
            form,
            *(
                f"{usage.seconds:.1f} s, {size / usage.seconds:.0f} MB/s"
                for usage, size in zip(first, megabytes, strict=True)
            ),
            f"{first[1].seconds / first[0].seconds:.1f} for {megabytes[1] / megabytes[0]:.1f}",
            f"{first[0].megabytes:.0f} to {first[1].megabytes:.0f}",
            f"{again.seconds:.1f} s",
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="UTF-8 .txt files, about 128 MB in all")
    texts = [
        path.read_text(encoding="utf-8")
        for path in sorted(parser.parse_args().folder.glob("*.txt"))
    ]
    headers = [
        "Command",
        "Saved as",
        "12 MB",
        "All",
        "Times the time, for times the text",
        "Peak MB",
        "All, again",
    ]
    with scratch_folder() as scratch:
        print_table(headers, rows(texts, scratch))


if __name__ == "__main__":
    main()
