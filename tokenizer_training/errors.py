"""`UserError`, the exception that callers catch, and ways to raise it."""

import errno
import os
import re
import shlex
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib.metadata import requires
from pathlib import Path


class UserError(Exception):
    """An error that the user can fix. It names the file, line or option, and a remedy."""


class HubUnreachableError(UserError):
    """The Hub cannot be reached, or offline mode forbids it."""


class FullDiskError(UserError):
    """A folder has no room. The arguments are the folder, the `errno` and a variable or None."""

    def __str__(self) -> str:
        folder, number, variable = self.args
        other = f", or set {variable} to another folder" if variable else ""
        return (
            f"{folder} is full ({os.strerror(number)}). Free some space there{other}. The same "
            "command then goes on from what was last saved."
        )


def require_one_of(option: str, value: str, choices: Collection[str]) -> None:
    """Raise unless `value` is among `choices`, and suggest the closest choice."""
    if value in choices:
        return
    close = get_close_matches(str(value).lower(), choices, n=1)
    hint = f" Did you mean {close[0]}?" if close else ""
    raise UserError(f"{option} must be one of {', '.join(choices)}, not {value!r}.{hint}")


def require_at_least(option: str, value: int | None, minimum: int) -> None:
    """Raise if `value` is given and is below `minimum`."""
    if value is not None and value < minimum:
        raise UserError(f"{option} must be {minimum} or more, not {value}.")


def require_unicode(name: str, text: str) -> None:
    """Raise if `text` holds surrogates, which is how Python keeps a shell's undecodable bytes."""
    try:
        text.encode()
    except UnicodeError as error:
        raise UserError(f"{name} is not valid Unicode ({error}). Give it as UTF-8.") from None


@contextmanager
def explain_regex_errors(subject: str) -> Iterator[None]:
    """Turn the Rust panic of a pattern that backtracks without end into a `UserError`."""
    try:
        yield
    except BaseException as error:
        if type(error).__name__ != "PanicException" or "retry-limit" not in str(error):
            raise
        message = f"{subject} backtracks too much on this text. Use a simpler --split-pattern."
        raise UserError(message) from None


def missing_extra_error(feature: str, extra: str) -> UserError:
    """Return the error for a missing extra, with a pip command that suits any installation."""
    lines = (line.partition(";") for line in requires("subwordlab") or ())
    packages = [name.strip() for name, _, marker in lines if extra in re.findall(r"\w+", marker)]
    command = shlex.join([sys.executable, "-m", "pip", "install", *packages])
    return UserError(f"{feature} needs the [{extra}] extra. Install it with: {command}")


@contextmanager
def explain_hub_errors(name: str, noun: str) -> Iterator[None]:
    """Turn the Hub client's errors into a `UserError`. `noun` is "model", "data set" or "file"."""
    from huggingface_hub import constants, errors

    try:
        with explain_full_disk(Path(constants.HF_HUB_CACHE), "HF_HUB_CACHE"):
            yield
    except errors.HFValidationError:
        raise UserError(f"{name} is not a name that a {noun} on the Hub can have.") from None
    except errors.GatedRepoError:
        message = f"{name} is gated. Accept its terms on the Hub, and log in with `hf auth login`."
        raise UserError(message) from None
    except errors.HfHubHTTPError as error:
        status = error.response.status_code
        problem = f"the Hub answered with status {status}. Try again later."
        if status in (401, 403, 404):
            remedy = "Check the name, or log in with `hf auth login`."
            problem = f"the Hub has no such {noun}, or it is private. {remedy}"
        raise UserError(f"{name}: {problem}") from None
    except Exception as error:
        if not is_connection_error(error):
            raise
        reason = (
            "HF_HUB_OFFLINE is set, and there is no stored copy. Unset it"
            if constants.HF_HUB_OFFLINE
            else f"the Hub at {constants.ENDPOINT} cannot be reached. Check the connection"
        )
        raise HubUnreachableError(f"{name}: {reason}, or give a local path.") from None


def is_connection_error(error: Exception) -> bool:
    """Return whether the error means that the Hub could not be reached."""
    from huggingface_hub.errors import LocalEntryNotFoundError

    # The client's transport errors belong to whichever HTTP library it is built on.
    is_transport = any(base.__name__ == "TransportError" for base in type(error).__mro__)
    return is_transport or isinstance(error, ConnectionError | LocalEntryNotFoundError)


def require_seed(seed: int) -> None:
    """Raise unless the seed is in the range that every library accepts."""
    if not 0 <= seed < 2**32:
        raise UserError(f"--seed must be from 0 to {2**32 - 1}, not {seed}.")


@contextmanager
def explain_full_disk(folder: Path, variable: str | None = None) -> Iterator[None]:
    """Turn any library's error for a full disk into a `FullDiskError` that names the folder.

    `variable` is the environment variable that moves the folder, if there is one.
    """
    folder = folder.absolute()
    try:
        yield
    except FullDiskError as error:
        inner, number, _ = error.args
        if not inner.is_relative_to(folder):
            raise
        raise FullDiskError(folder, number, variable) from None  # The user knows the outer one.
    except Exception as error:
        number = error.errno if isinstance(error, OSError) else None
        if rust := re.search(r"\(os error (\d+)\)", str(error)):
            number = int(rust[1])
        elif re.search(r"\d+ requested and \d+ written|Not enough free space", str(error)):
            number = errno.ENOSPC  # NumPy gives no number.
        if number not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise FullDiskError(folder, number, variable) from None
