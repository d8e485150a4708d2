"""Divide work into batches, and run it in threads or in worker processes.

Workers report progress and never outlive the parent. The pool is loky's: unlike `multiprocessing`,
it does not run the user's script again in each worker, and it can kill a worker that is busy.
"""

import gc
import multiprocessing
import os
import signal
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from multiprocessing import resource_tracker
from pathlib import Path
from threading import Thread
from typing import Any, TypeVar

import psutil

from tokenizer_training.errors import UserError
from tokenizer_training.progress import Note, Progress, Step

Item = TypeVar("Item")
Result = TypeVar("Result")
_WORKER_BYTES, _CGROUP = 500_000_000, Path("/sys/fs/cgroup")
_MAX_THREADS = 8  # More would only wait for the GIL.
_worker_events: Any = None
"""In a worker, the queue that carries progress to the parent."""


def count_cores() -> int:
    """Return the cores that this process may use, within its affinity and a container's quota."""
    import loky

    return int(loky.cpu_count())


def count_workers(tasks: int) -> int:
    """Return how many processes should share these tasks on text: one per core, memory allowing."""
    if tasks < 2:
        return 1
    return max(1, min(tasks, count_cores(), free_memory_bytes() // _WORKER_BYTES))


def free_memory_bytes() -> int:
    """Return the memory that is free, within a container's limit."""
    free = int(psutil.virtual_memory().available)
    with suppress(OSError, ValueError, KeyError):  # Not in a container, or it has no limit.
        used = dict(line.split() for line in (_CGROUP / "memory.stat").read_text().splitlines())
        free = min(free, int((_CGROUP / "memory.max").read_text()) - int(used["anon"]))
    return free


def batch_by_size(
    items: Iterable[Item], size_of: Callable[[Item], int], min_size: int
) -> Iterator[list[Item]]:
    """Group `items` into lists, each of which ends once its sizes add up to `min_size`."""
    batch, size = [], 0
    for item in items:
        batch.append(item)
        if (size := size + size_of(item)) >= min_size:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def map_in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Do what `map` does, in a few threads. Unlike an executor's, it reads only a little ahead."""
    threads, pending = min(count_cores(), _MAX_THREADS), deque[Future[Result]]()
    with ThreadPoolExecutor(threads) as executor:
        for item in items:
            pending.append(executor.submit(function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


@dataclass(frozen=True)
class ProcessPool:
    """A pool for tasks, which are functions that take a `Progress`. `process_pool` makes one."""

    size: int
    executor: Any
    events: Any
    remedy: str

    def run(self, tasks: Iterable[Callable[[Progress], Result]]) -> Iterator[tuple[int, Result]]:
        """Start the tasks in order, and yield each one's index and result as it finishes."""
        events: Iterator[tuple[int, Any]] = self.stream(tasks)
        return (event for event in events if not isinstance(event[1], Note | Step))

    def stream(
        self, tasks: Iterable[Callable[[Progress], Result]]
    ) -> Iterator[tuple[int, Note | Step | Result]]:
        """Do the same as `run`, but also yield the progress that each task reports."""
        with self._explain_death(), _starting_processes():
            pending = {self.executor.submit(_run_task, *task): task[0] for task in enumerate(tasks)}
        return self._wait_for(pending)

    def _wait_for(self, pending: dict[Future[Any], int]) -> Iterator[tuple[int, Any]]:
        with self._explain_death():
            while pending:
                finished, _ = wait(pending, 0.1, FIRST_COMPLETED)
                while not self.events.empty():
                    yield self.events.get()
                for future in finished:
                    yield pending.pop(future), future.result()

    @contextmanager
    def _explain_death(self) -> Iterator[None]:
        try:
            yield
        except BrokenExecutor:
            raise UserError(
                f"A worker process has stopped, most likely for lack of memory. {self.remedy}"
            ) from None


@contextmanager
def process_pool(environments: Sequence[Mapping[str, str]], remedy: str) -> Iterator[ProcessPool]:
    """Yield a pool with a worker for each set of environment variables, and kill them afterwards.

    The workers start with the first task. `remedy` ends the error that says that one has died.
    """
    import loky

    with _starting_processes():
        context = loky.backend.get_context("loky")
        events, unassigned = context.SimpleQueue(), context.SimpleQueue()
        for environment in environments:
            unassigned.put(dict(environment))
        executor = loky.ProcessPoolExecutor(
            len(environments), initializer=_start_worker, initargs=(os.getpid(), unassigned, events)
        )
    try:
        yield ProcessPool(len(environments), executor, events, remedy)
    finally:
        executor.shutdown(kill_workers=True)


@contextmanager
def _starting_processes() -> Iterator[None]:
    """Set what new processes inherit, and put it back afterwards."""
    variables = {
        # Python would import, say, the user's `tokenize.py` in place of its own.
        "PYTHONSAFEPATH": "1",
        # After a kill, loky's tracker would warn about the semaphores that it cleans up.
        "PYTHONWARNINGS": f"{os.getenv('PYTHONWARNINGS', '')},ignore:resource_tracker".lstrip(","),
        # loky would replace a worker that grows, and the new one would have no environment.
        "LOKY_MAX_MEMORY_LEAK_SIZE": str(2**62),
    }
    with ExitStack() as undo:
        for name, value in variables.items():
            if name in os.environ:
                undo.callback(os.environ.update, {name: os.environ[name]})
            else:
                undo.callback(os.environ.pop, name, None)
            os.environ[name] = value
        # A worker of the user's own pool is a daemon, which may not start processes.
        if (process := multiprocessing.current_process()).daemon:
            undo.callback(setattr, process, "daemon", True)
            process.daemon = False
        # Ctrl-C would make a worker that is starting print a traceback.
        if sys.platform != "win32":
            resource_tracker.ensure_running()  # Starting it later would unblock the signal.
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            undo.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        yield


def _start_worker(parent: int, environments: Any, events: Any) -> None:
    global _worker_events
    _worker_events = events
    gc.set_threshold(100_000)  # Counts and models are many objects that live until the task ends.
    os.environ.update(environments.get())
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent knows what to save on Ctrl-C.
    os.dup2(2, 1)  # What a library prints must stay out of the parent's `--json` output.
    Thread(target=_exit_with_parent, args=(parent,), daemon=True).start()


def _exit_with_parent(parent: int) -> None:
    """Exit when the parent does, since one that is killed outright cannot stop its workers.

    `os.getppid` would not do: in a virtual environment on Windows, it names a launcher.
    """
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.3)
    os._exit(1)


def _run_task(index: int, task: Callable[[Progress], Result]) -> Result:
    return task(lambda event: _worker_events.put((index, event)))
