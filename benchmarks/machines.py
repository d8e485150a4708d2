"""This benchmark measures start-up, training beside a busy process, and corpora of a gigabyte."""

import argparse
import json
import os
import shutil
import string
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.measuring import (
    SUBWORDLAB,
    Usage,
    measure,
    median_seconds,
    print_table,
    ratio_rows,
    scratch_folder,
)
from tokenizer_training.formatting import pluralize
from tokenizer_training.store.folders import PLAN_FILE

_IMPORT = "from transformers import Trainer, GPT2LMHeadModel"
_SPIN = "import sys, time; time.sleep(float(sys.argv[1]))\nwhile True: pass"
_READ_ON_CORES = """
import psutil, sys
process = psutil.Process()
process.cpu_affinity(process.cpu_affinity()[: int(sys.argv[2])])
from tokenizer_training.corpus.corpus import read_corpora
read_corpora([sys.argv[1]])
"""
_FILE_CHARACTERS, _RECORD_CHARACTERS, _FILES_PER_ROW_GROUP = 2_000_000, 2500, 8


@contextmanager
def busy_process(after_seconds: float = 0) -> Iterator[None]:
    """Keep one core busy, as a browser or a build would."""
    with subprocess.Popen([sys.executable, "-c", _SPIN, str(after_seconds)]) as process:
        try:
            yield
        finally:
            process.kill()


def train_bpe(scratch: Path, corpus: Path) -> None:
    """Train the tokenizer that `pretrain` uses."""
    options = "--algorithm", "bpe", "--vocab-size", 1024, "--out", scratch / "tokenizer"
    measure(*SUBWORDLAB, "train-tokenizers", corpus, *options)


def pretrain(scratch: Path, corpus: Path, *options: object) -> float:
    """Pretrain into an empty folder, and return the seconds of the whole command."""
    shutil.rmtree(scratch / "model", ignore_errors=True)
    folders = "-t", scratch / "tokenizer", "--out", scratch / "model"
    return measure(*SUBWORDLAB, "pretrain", corpus, *folders, *options).seconds


def last_result(scratch: Path) -> dict:
    """Return the result of the last `pretrain`."""
    return json.loads((scratch / "model/provenance.json").read_bytes())["result"]


def start(scratch: Path, corpus: Path) -> Iterator[list[str]]:
    """Yield the time of commands that do next to nothing, beside that of importing `Trainer`."""
    train_bpe(scratch, corpus)
    timers = {
        _IMPORT: lambda: measure(sys.executable, "-c", _IMPORT).seconds,
        "pretrain --steps 1": partial(pretrain, scratch, corpus, "--steps", 1),
        "--help": lambda: measure(*SUBWORDLAB, "--help").seconds,
        "pretrain --help": lambda: measure(*SUBWORDLAB, "pretrain", "--help").seconds,
    }
    for name, *cells in ratio_rows(median_seconds(timers, rounds=5), digits=2):
        yield [f"`{name}`", *cells]


def busy(scratch: Path, corpus: Path) -> Iterator[list[str]]:
    """Yield how a busy process changes the time of a budget in steps, and of one in minutes."""
    train_bpe(scratch, corpus)

    def alone(*options: object) -> float:
        pretrain(scratch, corpus, *options)
        return last_result(scratch)["seconds"]

    def beside_busy(*options: object) -> float:
        with busy_process():
            return alone(*options)

    for size, steps in (("tiny", 200), ("mini", 60), ("midi", 15)):
        options = "--size", size, "--steps", steps
        timers = {"idle": partial(alone, *options), "busy": partial(beside_busy, *options)}
        idle, slowed = median_seconds(timers, rounds=3).values()
        name = f"`--size {size} --steps {steps}`"
        yield [name, f"{idle:.1f}", f"{slowed:.1f}", f"{slowed / idle:.2f}"]
    for size in ("auto", "mini"):
        with busy_process(after_seconds=30):
            seconds = pretrain(scratch, corpus, "--size", size, "--minutes", 1)
        yield [f"`--size {size} --minutes 1`", "60", f"{seconds:.1f}", f"{seconds / 60:.2f}"]


def write_files(text: str, folder: Path, size: int) -> Path:
    """Write `size` bytes as many files. Each pass shifts the alphabet, so that no text repeats."""
    folder.mkdir()
    letters, shift = string.ascii_lowercase, 0
    while size > 0:
        shifted = text.translate(str.maketrans(letters, letters[shift:] + letters[:shift]))
        for at in range(0, len(text), _FILE_CHARACTERS):
            if size > 0:
                content = shifted[at : at + min(size, _FILE_CHARACTERS)].encode()
                size -= (folder / f"{shift}-{at:012}.txt").write_bytes(content)
        shift += 1
    return folder


def read_on_cores(scratch: Path, runs: Iterable[tuple[Path, int]], rounds: int) -> list[Usage]:
    """Return the median usage of reading each path on its number of cores, with an empty cache."""
    usages: dict[tuple[Path, int], list[Usage]] = {run: [] for run in runs}
    for path, cores in [*usages] * rounds:  # They take turns, as speeds drift.
        shutil.rmtree(scratch / "cache", ignore_errors=True)
        os.sync()  # Writing earlier files to the disk would take a core.
        usages[path, cores].append(measure(sys.executable, "-c", _READ_ON_CORES, path, cores))
    return [sorted(runs, key=lambda usage: usage.seconds)[rounds // 2] for runs in usages.values()]


def join_files(folder: Path, path: Path) -> Path:
    """Write a folder's text as one file, in the format that its suffix names."""

    def records(files: list[Path]) -> list[str]:
        text = "".join(file.read_text(encoding="utf-8") for file in files)
        return [
            text[at : at + _RECORD_CHARACTERS] for at in range(0, len(text), _RECORD_CHARACTERS)
        ]

    files, step = sorted(folder.iterdir()), _FILES_PER_ROW_GROUP
    groups = (records(files[at : at + step]) for at in range(0, len(files), step))
    if path.suffix == ".parquet":
        with pq.ParquetWriter(path, pa.schema({"text": pa.string()})) as writer:
            for texts in groups:
                writer.write_table(pa.table({"text": texts}))
        return path
    with path.open("w", encoding="utf-8") as file:
        for texts in groups:
            lines = (json.dumps({"text": text}, ensure_ascii=False) + "\n" for text in texts)
            file.writelines(texts if path.suffix == ".txt" else lines)
    return path


def one_file(scratch: Path, corpus: Path) -> Iterator[list[str]]:
    """Yield the time of reading one file of 1 GB of text on one core and on two, and the memory."""
    text = "".join(path.read_text(encoding="utf-8") for path in sorted(corpus.glob("*.txt")))
    folders = [write_files(text, scratch / str(size), size) for size in (10**8, 10**9)]
    for name, suffix in {"Text": ".txt", "JSON Lines": ".jsonl", "Parquet": ".parquet"}.items():
        small, large = (join_files(folder, folder.with_suffix(suffix)) for folder in folders)
        one, two, tenth = read_on_cores(scratch, [(large, 1), (large, 2), (small, 2)], rounds=3)
        seconds = f"{one.seconds:.1f}", f"{two.seconds:.1f}", f"{one.seconds / two.seconds:.2f}"
        yield [name, *seconds, f"{tenth.megabytes:,.0f}", f"{two.megabytes:,.0f}"]
        large.unlink()


def gigabyte(scratch: Path, corpus: Path) -> Iterator[list[str]]:
    """Yield the time and memory of reading 100 MB and 1 GB, and of pretraining on those twice."""
    text = "".join(path.read_text(encoding="utf-8") for path in sorted(corpus.glob("*.txt")))
    sizes = {"1 MB": 10**6, "100 MB": 10**8, "1 GB": 10**9}
    folders = {name: write_files(text, scratch / name, size) for name, size in sizes.items()}
    runs = [("100 MB", 2), ("1 GB", 1), ("1 GB", 2)]
    usages = read_on_cores(scratch, [(folders[name], cores) for name, cores in runs], rounds=5)
    for (name, cores), usage in zip(runs, usages, strict=True):
        task = f"Reading {name} on {pluralize(cores, 'core')}"
        yield [task, f"{usage.seconds:.1f}", f"{usage.megabytes:,.0f}"]
    shutil.rmtree(scratch / "cache")
    train_bpe(scratch, folders["1 MB"])
    for name, folder in folders.items():
        options = "-t", scratch / "tokenizer", "--out", scratch / f"first {name}", "--steps", 10
        usage = measure(*SUBWORDLAB, "pretrain", folder, *options)
        yield [f"First `pretrain` on {name}", f"{usage.seconds:.1f}", f"{usage.megabytes:,.0f}"]

    def start_training(folder: Path) -> float:
        shutil.rmtree(scratch / "model", ignore_errors=True)
        options = "-t", scratch / "tokenizer", "--out", scratch / "model", "--steps", 10
        plan = scratch / "model/.work" / PLAN_FILE  # It is written once the text is encoded.
        return measure(*SUBWORDLAB, "pretrain", folder, *options, until=plan).seconds

    timers = {name: partial(start_training, folders[name]) for name in ("1 MB", "1 GB")}
    for name, seconds in median_seconds(timers, rounds=3).items():
        yield [f"Later `pretrain` on {name}, until it trains", f"{seconds:.1f}", ""]


PARTS = {
    "start": (start, ["Command", "Seconds", "Ratio"]),
    "busy": (busy, ["Budget", "Seconds alone, or allowed", "Beside a busy process", "Ratio"]),
    "gigabyte": (gigabyte, ["Task", "Seconds", "Peak MB"]),
    "one-file": (
        one_file,
        ["Format", "Seconds on 1 core", "On 2 cores", "Ratio", "Peak MB for 100 MB", "For 1 GB"],
    ),
}


def main() -> None:
    """Print the table for one part of the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument(
        "corpus", type=Path, help="a file, or for gigabyte and one-file a folder of .txt files"
    )
    arguments = parser.parse_args()
    rows, headers = PARTS[arguments.part]
    with scratch_folder() as scratch:
        print_table(headers, rows(scratch, arguments.corpus))


if __name__ == "__main__":
    main()
