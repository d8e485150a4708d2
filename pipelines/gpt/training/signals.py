"""Ctrl-C, and the SIGTERM of a scheduler, put off until the step has ended and been saved."""

import signal
import threading
from types import TracebackType

STOP_SIGNALS = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: signal.SIG_DFL}


class SavedInterrupt(KeyboardInterrupt):
    """Raised between steps."""


class StopRequest:
    """A second signal does not wait. A signal that the caller handles in its own way is left so."""

    def __init__(self) -> None:
        self.is_made = False
        is_main = threading.current_thread() is threading.main_thread()
        self._usual = {
            number: handler
            for number, handler in STOP_SIGNALS.items()
            if is_main and signal.getsignal(number) is handler
        }

    def __enter__(self) -> None:
        for number in self._usual:
            signal.signal(number, self._note)

    def __exit__(self, kind: type | None, error: object, trace: TracebackType | None) -> None:
        self._restore()

    def _note(self, *_: object) -> None:
        self.is_made = True
        self._restore()

    def _restore(self) -> None:
        for number, handler in self._usual.items():
            signal.signal(number, handler)
