"""Worker processes that each take a core or a GPU, and do one piece of work at a time.

A second thread gives one small model almost nothing, so each core gets a model of its own.
"""

import os
import pickle
import subprocess
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeAlias, TypeVar

from tokenizer_training.errors import UserError
from tokenizer_training.processes import end_with_parent, start_child
from tokenizer_training.progress import Note, Progress, Step

Result = TypeVar("Result")
Work: TypeAlias = Callable[[Progress], Result]
"""It must pickle, and so must its result."""
Heard: TypeAlias = Callable[[int, Note | Step], None]
"""Gets the progress of each piece of work, with that piece's number."""


class Workers:
    """With a single environment, this process does the work. Others start when first needed."""

    def __init__(self, environments: Sequence[Mapping[str, str]], stack: ExitStack) -> None:
        self.count, self._environments, self._stack = len(environments), environments, stack
        self._children: list[subprocess.Popen[bytes]] = []
        self._messages: SimpleQueue[tuple[subprocess.Popen[bytes], Any]] = SimpleQueue()

    def do(self, pieces: Sequence[Work[Result]], heard: Heard) -> Iterator[tuple[int, Result]]:
        """Each piece's number and result, as it ends. They are begun in order."""
        if self.count == 1:
            for number, piece in enumerate(pieces):
                yield number, piece(partial(heard, number))
            return
        self._start(len(pieces))
        waiting, busy = list(enumerate(pieces))[::-1], dict[subprocess.Popen[bytes], int]()
        while waiting or busy:
            for child in self._children:
                if waiting and child not in busy:
                    busy[child], piece = waiting.pop()
                    _send(child, piece)
            child, message = self._messages.get()
            if isinstance(message, BaseException):
                raise message
            if isinstance(message, Note | Step):
                heard(busy[child], message)
            else:
                yield busy.pop(child), message

    def _start(self, count: int) -> None:
        for environment in self._environments[len(self._children) : count]:
            child = self._stack.enter_context(start_child(__name__, environment=environment))
            listener = Thread(target=self._listen, args=(child,), daemon=True)
            listener.start()
            self._stack.callback(_stop, child, listener)
            self._children.append(child)

    def _listen(self, child: subprocess.Popen[bytes]) -> None:
        assert child.stdout
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                self._messages.put((child, pickle.load(child.stdout)))
        lost = UserError(
            "A training process has stopped, most likely for lack of memory. The same command goes "
            "on from what was saved; fewer --processes need less."
        )
        self._messages.put((child, lost))


@contextmanager
def side_by_side(environments: Sequence[Mapping[str, str]]) -> Iterator[Workers]:
    """A worker for each environment. All are ended on the way out, whatever they are doing."""
    with ExitStack() as stack:
        yield Workers(environments, stack)


def _send(child: subprocess.Popen[bytes], piece: Work[Any]) -> None:
    assert child.stdin
    with suppress(BrokenPipeError):  # Its listener reports a child that has died.
        pickle.dump(piece, child.stdin)
        child.stdin.flush()


def _stop(child: subprocess.Popen[bytes], listener: Thread) -> None:
    assert child.stdin
    child.kill()
    listener.join()
    with suppress(BrokenPipeError):
        child.stdin.close()


def _serve() -> None:
    end_with_parent()
    # Whatever a library prints must stay out of the messages.
    messages = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    import pipelines.gpt.training.train  # noqa: F401

    def tell(message: object) -> None:
        messages.write(pickle.dumps(message))
        messages.flush()

    with suppress(EOFError, BrokenPipeError):
        while True:
            piece = pickle.load(sys.stdin.buffer)
            try:
                tell(piece(tell))
            except UserError as error:
                tell(UserError(str(error)))
            except Exception as error:
                error.add_note(traceback.format_exc())
                tell(error)


if __name__ == "__main__":
    _serve()
