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
    """This is raised between steps, once a checkpoint has been saved."""


@contextmanager
def delayed_signals() -> Iterator[threading.Event]:
    """Yield an event that the first signal sets. A second signal takes effect at once."""
    received, is_main = threading.Event(), threading.current_thread() is threading.main_thread()
    # A signal that the caller handles in its own way is left alone.
    numbers = [
        n for n, default in STOP_SIGNALS.items() if is_main and signal.getsignal(n) is default
    ]

    def stop_delaying(*_: object) -> None:
        received.set()
        for number in numbers:
            signal.signal(number, STOP_SIGNALS[number])

    for number in numbers:
        signal.signal(number, stop_delaying)
    try:
        yield received
    finally:
        stop_delaying()
