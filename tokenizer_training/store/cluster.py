"""Run shards on the workers of a Dask cluster, which share this machine's file system."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Any

from tokenizer_training.errors import UserError, missing_extra_error
from tokenizer_training.formatting import pluralize
from tokenizer_training.processes import Result
from tokenizer_training.progress import Note, Progress
from tokenizer_training.store.cache import cache_limit, cache_root

_CONNECTING_SECONDS, _POLLING_SECONDS = 10, 0.05
# Each task carries its tokenizer, so the scheduler gets only enough to keep the workers busy.
_TASKS_PER_WORKER = 3
CLUSTER = ContextVar["Cluster | None"]("cluster", default=None)
_one_task_at_a_time = threading.Lock()


@dataclass(frozen=True)
class Cluster:
    """A connection to a scheduler, which runs a task again if its worker is lost."""

    address: str
    client: Any
    progress: Progress

    def run(self, tasks: Sequence[Callable[[], Result]]) -> Iterator[tuple[int, Result]]:
        """Yield each task's index and result as it finishes."""
        waiting, running = enumerate(tasks), set[Any]()
        settings = {"SUBWORDLAB_CACHE": str(cache_root())}
        settings["SUBWORDLAB_CACHE_LIMIT"] = str(cache_limit())
        shared, left = (Path.cwd(), settings, version("subwordlab")), len(tasks)
        while left:
            with self._explain_errors():
                room = _TASKS_PER_WORKER * self.count_workers() - len(running)
                for index, task in islice(waiting, max(0, room)):
                    running.add(self.client.submit(_run, index, task, *shared, pure=False))
                time.sleep(_POLLING_SECONDS)
                finished = {future for future in running if future.done()}
                results = [future.result() for future in finished]
            running, left = running - finished, left - len(finished)
            yield from results

    def count_workers(self) -> int:
        """Return the number of workers, after waiting for one if there is none."""
        if not self.client.nthreads():
            self.progress(Note(f"The cluster at {self.address} has no worker. Waiting for one."))
            self.client.wait_for_workers(1)
        return len(self.client.nthreads())

    @contextmanager
    def _explain_errors(self) -> Iterator[None]:
        try:
            yield
        except UserError:
            raise
        except Exception as error:  # Dask has many of its own, and passes on the workers'.
            cause = "Each worker needs subwordlab, and this folder"
            if isinstance(error, ConnectionError) or self.client.status != "running":
                cause = "Its scheduler is gone"
            raise UserError(
                f"The cluster at {self.address} failed ({type(error).__name__}: {error}). {cause}. "
                "The same command goes on from the shards that are finished."
            ) from None


@contextmanager
def use_cluster(address: str | None, progress: Progress) -> Iterator[None]:
    """Within this block, build shards on the cluster whose scheduler has this address, if any."""
    if address is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise missing_extra_error("--cluster", "cluster") from None
    try:
        client = Client(address, timeout=_CONNECTING_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise UserError(
            f"No Dask scheduler answers at {address}. Give the address that `dask scheduler` "
            "printed, such as tcp://127.0.0.1:8786."
        ) from None
    with client:
        cluster = Cluster(address, client, progress)
        progress(Note(f"The cluster has {pluralize(cluster.count_workers(), 'worker')}."))
        token = CLUSTER.set(cluster)
        try:
            yield
        finally:
            CLUSTER.reset(token)


def _run(
    index: int, task: Callable[[], Result], folder: Path, settings: dict[str, str], expected: str
) -> tuple[int, Result]:
    """Run a task as its command would. The folder and the environment are the whole process's."""
    if (found := version("subwordlab")) != expected:
        raise UserError(
            f"A worker has subwordlab {found}, and this is {expected}. Install the same."
        )
    with _one_task_at_a_time, chdir(folder):
        os.environ.update(settings)
        return index, task()
