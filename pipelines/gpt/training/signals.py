"""This module delays Ctrl-C, and a scheduler's SIGTERM, until the step has ended and is saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

STOP_SIGNALS: dict[int, Any] = {
    signal.SIGINT: signal.default_int_handler,
    signal.SIGTERM: signal.SIG_DFL,
}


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
