"""The base class of option objects, and errors that name arguments in Python and flags elsewhere.

Messages are written with flags, since that is how most people meet them.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import ClassVar

from tokenizer_training.errors import UserError

IS_COMMAND = ContextVar("is_command", default=False)
"""Whether the caller is the command line, whose errors keep their flags."""
# A flag may have a number after it. What is in backticks is a command to type, and stays.
_FLAG = re.compile(r"`[^`]*`|(?<![\w-])(?:--([a-z][a-z-]*)|-t\b)(?: \(-t\))?( \d+(?:\.\d+)?\b)?")


@dataclass(frozen=True, kw_only=True)
class Options:
    """A group of settings. Each field is also a flag, and a keyword of the public functions."""

    heading: ClassVar[str]
    """The title of its flags in `--help`."""

    def __post_init__(self) -> None:
        with errors_name_arguments(vars(self)):
            self.validate()

    def validate(self) -> None:
        """Raise a `UserError` for a bad value, and give the others their normal form."""


@contextmanager
def errors_name_arguments(defaults: Mapping[str, object]) -> Iterator[None]:
    """Reword a `UserError` so that it names these arguments in place of their flags."""

    def reword(match: re.Match[str]) -> str:
        flag, number = (match[1] or "tokenizer").replace("-", "_"), match[2]
        name = next((name for name in (flag, f"{flag}s") if name in defaults), None)
        if name is None or match[0].startswith("`"):
            return match[0]
        if isinstance(defaults[name], bool):
            return f"`{name}=True`{number or ''}"
        return f"`{name}={number.strip()}`" if number else f"`{name}`"

    try:
        yield
    except UserError as error:
        if not IS_COMMAND.get() and len(error.args) == 1:
            error.args = (_FLAG.sub(reword, error.args[0]),)
        raise
