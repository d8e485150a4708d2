"""This benchmark measures how reading's time and memory grow from 12 MB to a whole corpus."""

import argparse
import csv
import gzip
import json
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.measuring import SUBWORDLAB, measure, print_table, scratch_folder

SMALL_BYTES = 12_000_000


def save_text(text: str, path: Path) -> None:
    """Save the text as UTF-8."""
    path.write_text(text, encoding="utf-8")


def save_one_line(text: str, path: Path) -> None:
    """Save the text without line ends."""
    save_text(text.replace("\n", " "), path)


def save_gzip(text: str, path: Path) -> None:
    """Save the text compressed with gzip."""
    path.write_bytes(gzip.compress(text.encode(), compresslevel=1))


def save_json_lines(text: str, path: Path) -> None:
    """Save each paragraph as a JSON record."""
    save_text("".join(json.dumps({"text": part}) + "\n" for part in text.split("\n\n")), path)


def save_csv(text: str, path: Path) -> None:
    """Save each paragraph as a CSV row."""
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("id", "text"), *enumerate(text.split("\n\n"))])


FORMATS: dict[str, tuple[str, Callable[[str, Path], None]]] = {
    "UTF-8 text": ("corpus.txt", save_text),
    "One line": ("corpus.txt", save_one_line),
    "gzip": ("corpus.txt.gz", save_gzip),
    "JSON Lines of paragraphs": ("corpus.jsonl", save_json_lines),
    "CSV of paragraphs": ("corpus.csv", save_csv),
}


def measure_rows(texts: list[str], scratch: Path) -> Iterator[list[str]]:
    """Yield a row of times and memory for each command and format."""
    share = SMALL_BYTES / sum(len(text.encode()) for text in texts)
    small, large = "".join(text[: round(share * len(text))] for text in texts), "".join(texts)
    megabytes = [len(text.encode()) / 1e6 for text in (small, large)]
    for command, format_name in [
        *(("read", format_name) for format_name in FORMATS),
        ("stats", "UTF-8 text"),
    ]:
        name, save = FORMATS[format_name]
        cold = []
        for text in (small, large):
            save(text, scratch / name)
            shutil.rmtree(scratch / "cache", ignore_errors=True)
            cold.append(measure(*SUBWORDLAB, command, scratch / name))
        cached = measure(*SUBWORDLAB, command, scratch / name)
        yield [
            f"`{command}`",
            format_name,
            *(
                f"{usage.seconds:.1f} s, {size / usage.seconds:.0f} MB/s"
                for usage, size in zip(cold, megabytes, strict=True)
            ),
            f"{cold[1].seconds / cold[0].seconds:.1f} for {megabytes[1] / megabytes[0]:.1f}",
            f"{cold[0].megabytes:.0f} to {cold[1].megabytes:.0f}",
            f"{cached.seconds:.1f} s",
        ]


def main() -> None:
    """Print the table for a folder of text files."""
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
        "Time ratio, for size ratio",
        "Peak MB",
        "All, from the cache",
    ]
    with scratch_folder() as scratch:
        print_table(headers, measure_rows(texts, scratch))


if __name__ == "__main__":
    main()
