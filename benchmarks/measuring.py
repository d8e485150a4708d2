"""Whole processes timed with their peak memory, and tables as the docs print them."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import psutil

SUBWORDLAB = [sys.executable, "-m", "subwordlab"]


@dataclass(frozen=True)
class Usage:
    seconds: float
    megabytes: float
    """The peak of the resident memory of the process and its children together."""


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """With an empty cache in it, so that nothing is reused unless a benchmark means it to be."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SUBWORDLAB_CACHE"] = f"{folder}/cache"
        yield Path(folder)


def measure(*command: object, until: Path | None = None) -> Usage:
    """With `until`, the process is ended once that file exists."""
    with tempfile.TemporaryFile() as errors:
        started = time.perf_counter()
        process = psutil.Popen([*map(str, command)], stdout=subprocess.DEVNULL, stderr=errors)
        peak, family = 0, [process]
        for look in count():
            if process.poll() is not None:
                break
            # Finding children is slow enough to take time from what is being measured.
            if look % 10 == 0:
                with suppress(psutil.NoSuchProcess):
                    family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(map(_resident_bytes, family)))
            if until and until.exists():
                process.kill()
                process.wait()
                return Usage(time.perf_counter() - started, peak / 1e6)
            time.sleep(0.05)
        seconds = time.perf_counter() - started
        if process.returncode:
            errors.seek(0)
            sys.exit(errors.read().decode())
    return Usage(seconds, peak / 1e6)


def _resident_bytes(process: psutil.Process) -> int:
    try:
        return int(process.memory_info().rss)
    except psutil.NoSuchProcess:
        return 0


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print()
    for row in [headers, ["---"] * len(headers)]:
        print("|", " | ".join(row), "|")
    for row in rows:
        print("|", " | ".join(map(str, row)), "|", flush=True)
