"""Let several processes train one model, under `accelerate launch` or on their own.

The main process reads the corpus, broadcasts each step's batch, and writes every file. So other
machines need no copy of the text, and no shared disk. Ctrl-C and a scheduler's SIGTERM wait until
all have ended the step, and it is saved.
"""

import os
import signal
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import psutil
import torch
from accelerate.utils import patch_environment
from torch import distributed
from transformers import TrainingArguments

from pipelines.models.device import OutOfMemoryError, best_device, is_cpu_forced
from pipelines.training.hardware import share_cores
from tokenizer_training.errors import UserError
from tokenizer_training.processes import process_pool
from tokenizer_training.progress import Note, Progress

# The other processes wait while the main one reads and encodes the corpus, however large that is.
_MAX_WAIT = timedelta(days=1)
_SECONDS_TO_REPORT = 5  # A worker's error arrives a little after its connection has closed.
STOP_SIGNALS: dict[int, Any] = {
    signal.SIGINT: signal.default_int_handler,
    signal.SIGTERM: signal.SIG_DFL,
}


@dataclass(frozen=True)
class ProcessGroup:
    """The processes that train one model. By default there is only one."""

    rank: int = 0
    size: int = 1
    gloo_group: distributed.ProcessGroup | None = None

    def broadcast(self, message: object = None) -> Any:
        """Send the main process's `message` to all. The others raise it if it is an exception."""
        messages: list[Any] = [message]
        if self.size > 1:
            distributed.broadcast_object_list(messages, 0, self.gloo_group)
        if self.rank and isinstance(messages[0], BaseException):
            raise messages[0]
        return messages[0]

    def serve(self) -> Any:
        """Call each function that the main process sends, and return the first other message."""
        # A launcher passes these to every process, and the main one needs the rest to end its step.
        handlers = {number: signal.signal(number, signal.SIG_IGN) for number in STOP_SIGNALS}
        try:
            while callable(message := self.broadcast()):
                message(self)
            return message
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)


@contextmanager
def join_launched_group() -> Iterator[ProcessGroup]:
    """Join the processes that a launcher has started. The main one's errors reach the others."""
    with _join_group() as group:
        try:
            yield group
        except OutOfMemoryError:
            raise  # The others are in the middle of a step, and would never receive a message.
        except (UserError, SavedInterrupt) as error:
            if not group.rank:  # These come between steps, when the others are listening.
                with suppress(RuntimeError):
                    group.broadcast(
                        UserError(str(error)) if isinstance(error, UserError) else error
                    )
            raise


@contextmanager
def start_process_group(size: int) -> Iterator[ProcessGroup]:
    """Start a group on this machine, with this process as its main one. The others end with it."""
    if size == 1:
        yield ProcessGroup()
        return
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        # Making new arguments is how transformers clears Accelerate's record of the group.
        stack.callback(TrainingArguments, folder, use_cpu=best_device().type == "cpu")
        stack.enter_context(share_cores(size))
        # Accelerate reads the group from these variables. Only loopback is open, not the network.
        variables = patch_environment(
            rank=0,
            local_rank=0,
            world_size=size,
            local_world_size=size,
            master_port=29500,  # It is unused, but Accelerate would set it and leave it set.
            omp_num_threads=torch.get_num_threads(),
            gloo_socket_ifname=loopback_interface(),
            nccl_socket_ifname=loopback_interface(),
        )
        stack.enter_context(variables)
        rendezvous = {"init_method": (Path(folder) / "rendezvous").as_uri(), "world_size": size}
        ranks = [{"RANK": str(rank), "LOCAL_RANK": str(rank)} for rank in range(1, size)]
        watcher = stack.enter_context(ThreadPoolExecutor(1))
        pool = stack.enter_context(process_pool(ranks, "Try fewer --processes."))
        events = pool.stream([partial(_join_and_serve, rendezvous)] * len(ranks))
        for _ in ranks:  # One that died while starting would leave the rest waiting for ever.
            next(events)
        with _join_group(rank=0, **rendezvous) as group:
            workers = watcher.submit(_abort_on_failure, events, distributed.group.WORLD)
            try:
                yield group
            except RuntimeError:
                has_ended = wait([workers], _SECONDS_TO_REPORT).done
                if has_ended and isinstance(cause := workers.exception(), OutOfMemoryError):
                    raise cause from None
                raise
            group.broadcast()  # This ends the workers, since NCCL needs all to leave together.


def loopback_interface() -> str:
    """Return this machine's name for its loopback interface, which each system spells its way."""
    names = {a.address: name for name, found in psutil.net_if_addrs().items() for a in found}
    return names.get("127.0.0.1", "lo")


def _abort_on_failure(events: Iterator[object], world: Any) -> None:
    """NCCL does not notice that a worker has failed, and would wait for it."""
    try:
        list(events)
    except Exception:
        world.abort()
        raise


@contextmanager
def _join_group(**rendezvous: Any) -> Iterator[ProcessGroup]:
    """Without `rendezvous`, the launcher's environment variables say where to meet."""
    has_gpus = torch.cuda.is_available() and not is_cpu_forced()
    backend = "nccl" if has_gpus and distributed.is_nccl_available() else "gloo"
    distributed.init_process_group(backend, **rendezvous)
    world: Any = distributed.group.WORLD
    try:
        gloo_group = distributed.new_group(backend="gloo", timeout=_MAX_WAIT)
        yield ProcessGroup(distributed.get_rank(), distributed.get_world_size(), gloo_group)
    except BaseException as error:
        world.abort()  # Without this, leaving would wait for processes that are not leaving.
        is_lost = isinstance(error, RuntimeError) and "gloo" in str(error).lower()
        if not (is_lost or isinstance(error, distributed.DistError)):
            raise
        raise UserError(
            "Another training process has stopped, or cannot be reached. The same command resumes "
            "from the last checkpoint."
        ) from None
    finally:
        distributed.destroy_process_group()


def _join_and_serve(rendezvous: dict[str, Any], progress: Progress) -> None:
    progress(Note("Ready"))
    with _join_group(rank=int(os.environ["RANK"]), **rendezvous) as group:
        group.serve()


class SavedInterrupt(KeyboardInterrupt):
    """An interrupt between steps, from which the same command resumes."""


@contextmanager
def delayed_signals() -> Iterator[threading.Event]:
    """Yield an event that the first signal sets. A second signal takes effect at once.

    If the block ends without acting on the event, `SavedInterrupt` is raised then.
    """
    received, is_main = threading.Event(), threading.current_thread() is threading.main_thread()
    # A signal that the caller handles in its own way is left alone.
    numbers = [
        n for n, default in STOP_SIGNALS.items() if is_main and signal.getsignal(n) is default
    ]

    def stop_delaying() -> None:
        for number in numbers:
            signal.signal(number, STOP_SIGNALS[number])

    def receive(*_: object) -> None:
        received.set()
        stop_delaying()

    for number in numbers:
        signal.signal(number, receive)
    try:
        yield received
    finally:
        stop_delaying()
    if received.is_set():
        raise SavedInterrupt
