"""This module measures a command's time and peak memory, and prints Markdown tables."""

import compileall
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import astuple, dataclass
from itertools import count
from pathlib import Path

import psutil

SUBWORDLAB = [sys.executable, "-m", "subwordlab"]


@dataclass(frozen=True)
class Usage:
    """A `Usage` is the wall-clock time and the memory that a command took."""

    seconds: float
    megabytes: float
    """The peak resident memory of the process and all its descendants together."""


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yield a temporary folder with an empty cache, so that no earlier work is reused."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SUBWORDLAB_CACHE"] = f"{folder}/cache"
        yield Path(folder)


def check_out(commit: str, scratch: Path) -> Path:
    """Return a folder with the source at a commit. Python imports it from there, if run there."""
    if not (folder := scratch / f"source-{commit}").exists():
        subprocess.run(["git", "archive", "--output", f"{folder}.tar", commit], check=True)
        shutil.unpack_archive(f"{folder}.tar", folder)
        compileall.compile_dir(folder, quiet=2)
    return folder


def measure(*command: object, until: Path | None = None, cwd: Path | None = None) -> Usage:
    """Run a command and return its usage. With `until`, kill it as soon as that file exists."""
    with tempfile.TemporaryFile() as stderr:
        started = time.perf_counter()
        process = psutil.Popen(
            [*map(str, command)], stdout=subprocess.DEVNULL, stderr=stderr, cwd=cwd
        )
        peak_bytes, process_tree = 0, [process]
        for poll_index in count():
            if process.poll() is not None:
                break
            # Finding children is slow enough to take time from what is being measured.
            if poll_index % 10 == 0:
                with suppress(psutil.NoSuchProcess):
                    process_tree = [process, *process.children(recursive=True)]
            peak_bytes = max(peak_bytes, sum(map(_resident_bytes, process_tree)))
            if until and until.exists():
                process.kill()
                process.wait()
                return Usage(time.perf_counter() - started, peak_bytes / 1e6)
            with suppress(psutil.TimeoutExpired):
                process.wait(0.05)
        seconds = time.perf_counter() - started
        if process.returncode:
            stderr.seek(0)
            sys.exit(stderr.read().decode())
    return Usage(seconds, peak_bytes / 1e6)


def median_seconds(timers: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """Call the timers in turns, and return the median of each."""
    times = [[timer() for timer in timers.values()] for _ in range(rounds)]
    return dict(zip(timers, map(statistics.median, zip(*times, strict=True)), strict=True))


def median_usage(runs: Mapping[str, Callable[[], Usage]], rounds: int) -> dict[str, Usage]:
    """Do what `median_seconds` does, for both time and memory."""
    turns = [[astuple(run()) for run in runs.values()] for _ in range(rounds)]
    return {
        name: Usage(*map(statistics.median, zip(*usages, strict=True)))
        for name, usages in zip(runs, zip(*turns, strict=True), strict=True)
    }


def ratio_rows(seconds: Mapping[str, float], digits: int = 1) -> Iterator[list[str]]:
    """Yield each name with its seconds and their ratio to the first, which gets one more digit."""
    baseline = next(iter(seconds.values()))
    for name, value in seconds.items():
        yield [name, f"{value:.{digits}f}", f"{value / baseline:.{digits + 1}f}"]


def _resident_bytes(process: psutil.Process) -> int:
    try:
        return int(process.memory_info().rss)
    except psutil.NoSuchProcess:
        return 0


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as it is ready."""
    print()
    for row in [headers, ["---"] * len(headers)]:
        print("|", " | ".join(row), "|")
    for row in rows:
        print("|", " | ".join(map(str, row)), "|", flush=True)
