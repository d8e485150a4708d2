"""The one exception that callers are meant to catch."""

import re
import shlex
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib.metadata import requires


class UserError(Exception):
    """A fault that the user can mend. The message names the file, line or option, and a remedy."""


def require_one_of(option: str, value: str, choices: Collection[str]) -> None:
    if value in choices:
        return
    close = get_close_matches(value.lower(), choices, n=1)
    hint = f" Did you mean {close[0]}?" if close else ""
    raise UserError(f"{option} must be one of {', '.join(choices)}, not {value!r}.{hint}")


def require_at_least(option: str, value: int | None, least: int) -> None:
    if value is not None and value < least:
        raise UserError(f"{option} must be {least} or more, not {value}.")


def require_unicode(name: str, text: str) -> None:
    """A shell passes on whatever bytes it is given, and Python keeps the bad ones as surrogates."""
    try:
        text.encode()
    except UnicodeError as error:
        raise UserError(f"{name} is not valid Unicode ({error}). Give it as UTF-8.") from None


@contextmanager
def runaway_pattern_explained(whose: str) -> Iterator[None]:
    """`tokenizers` gives up on a pattern that backtracks without end, by a Rust panic."""
    try:
        yield
    except BaseException as error:
        if type(error).__name__ != "PanicException" or "retry-limit" not in str(error):
            raise
        raise UserError(
            f"{whose} backtracks too much on this text. Use a simpler --split-pattern."
        ) from None


def missing_extra(feature: str, extra: str) -> UserError:
    """The command names the extra's own packages, and so works however subwordlab was installed."""
    lines = (line.partition(";") for line in requires("subwordlab") or ())
    packages = [name.strip() for name, _, marker in lines if extra in re.findall(r"\w+", marker)]
    command = shlex.join([sys.executable, "-m", "pip", "install", *packages])
    return UserError(f"{feature} needs the [{extra}] extra. Install it with: {command}")
