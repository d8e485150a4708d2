"""The base class of option objects, and errors that name arguments in Python and flags elsewhere.

Messages are written with flags, since that is how most people meet them.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

from tokenizer_training.errors import UserError

IS_COMMAND = ContextVar("is_command", default=False)
"""Whether the caller is the command line, whose errors keep their flags."""
# What is in backticks is a command to type, and stays.
_FLAG = r"`[^`]*`|(?<![\w-])(?P<flag>--[a-z][a-z-]*|-t\b)(?: \(-t\))?"


@dataclass(frozen=True, kw_only=True)
class Options:
    """A group of settings. Each field is also a flag, and a keyword of the public functions."""

    heading: ClassVar[str]
    """The title of its flags in `--help`."""

    def __post_init__(self) -> None:
        with errors_name_arguments(vars(self), vars(self).values()):
            self.validate()

    def with_changes(self, **changes: Any) -> Self:
        """Return a copy in which these fields have other values."""
        return replace(self, **changes)

    def validate(self) -> None:
        """Raise a `UserError` for a bad value, and give the others their normal form."""


@contextmanager
def errors_name_arguments(
    defaults: Mapping[str, object], given: Iterable[object]
) -> Iterator[None]:
    """Reword a `UserError` so that it names these arguments in place of their flags.

    What the caller has `given`, such as a file's name, stays as it is.
    """
    texts = [re.escape(str(value)) for value in given if isinstance(value, str | Path) and value]

    def reword(match: re.Match[str]) -> str:
        flag = "tokenizer" if match["flag"] == "-t" else str(match["flag"])[2:].replace("-", "_")
        name, value = next((n for n in (flag, f"{flag}s") if n in defaults), None), match["value"]
        if name is None:
            return match[0]
        if isinstance(defaults[name], bool):
            return f"`{name}=True` {value}" if value else f"`{name}=True`"
        if value is None:
            return f"`{name}`"
        return f"`{name}={value}`" if re.fullmatch(r"[\d.]+", value) else f'`{name}="{value}"`'

    try:
        yield
    except UserError as error:
        if not IS_COMMAND.get() and len(error.args) == 1:
            kept = [text for text in texts if re.search(r"(^| )\\-", text)]
            values = "|".join([r"\d+(?:\.\d+)?[kMG]?B?", *texts])
            pattern = "|".join([*kept, rf"{_FLAG}(?: (?P<value>{values})(?![\w-]))?"])
            error.args = (re.sub(pattern, reword, error.args[0]),)
        raise
