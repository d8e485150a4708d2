"""The one exception that callers are meant to catch."""

import re
import shlex
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib.metadata import requires
from pathlib import Path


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
def explain_regex_errors(whose: str) -> Iterator[None]:
    """`tokenizers` gives up on a pattern that backtracks without end, by a Rust panic."""
    try:
        yield
    except BaseException as error:
        if type(error).__name__ != "PanicException" or "retry-limit" not in str(error):
            raise
        raise UserError(
            f"{whose} backtracks too much on this text. Use a simpler --split-pattern."
        ) from None


def missing_extra_error(feature: str, extra: str) -> UserError:
    """The command names the extra's own packages, and so works however subwordlab was installed."""
    lines = (line.partition(";") for line in requires("subwordlab") or ())
    packages = [name.strip() for name, _, marker in lines if extra in re.findall(r"\w+", marker)]
    command = shlex.join([sys.executable, "-m", "pip", "install", *packages])
    return UserError(f"{feature} needs the [{extra}] extra. Install it with: {command}")


@contextmanager
def explain_hub_errors(name: str, kind: str) -> Iterator[None]:
    from huggingface_hub import constants, errors

    try:
        yield
    except errors.HFValidationError:
        raise UserError(f"{name} is not a name that a {kind} on the Hub can have.") from None
    except errors.GatedRepoError:
        raise UserError(
            f"{name} is gated. Accept its terms on the Hub, and log in with `hf auth login`."
        ) from None
    except errors.HfHubHTTPError as error:
        status = error.response.status_code
        if status in (401, 403, 404):
            raise UserError(
                f"{name}: the Hub has no such {kind}, or it is private. "
                "Check the name, or log in with `hf auth login`."
            ) from None
        raise UserError(
            f"{name}: the Hub answered with status {status}. Try again later."
        ) from None
    except Exception as error:
        if not is_connection_error(error):
            raise
        reason = (
            "HF_HUB_OFFLINE is set, and there is no stored copy. Unset it"
            if constants.HF_HUB_OFFLINE
            else f"the Hub at {constants.ENDPOINT} cannot be reached. Check the connection"
        )
        raise UserError(f"{name}: {reason}, or give a local path.") from None


def is_connection_error(error: Exception) -> bool:
    from huggingface_hub.errors import LocalEntryNotFoundError

    # The client's transport errors belong to whichever HTTP library it is built on.
    is_transport = any(kind.__name__ == "TransportError" for kind in type(error).__mro__)
    return is_transport or isinstance(error, ConnectionError | LocalEntryNotFoundError)


def require_seed(seed: int) -> None:
    if not 0 <= seed < 2**32:
        raise UserError(f"--seed must be from 0 to {2**32 - 1}, not {seed}.")


def write_error(path: Path, error: Exception) -> UserError:
    cause = getattr(error, "strerror", None) or str(error).rpartition("error: ")[2]
    return UserError(
        f"{path} cannot be written: {cause}. Make room, and the same command goes on from the "
        "last complete checkpoint."
    )
