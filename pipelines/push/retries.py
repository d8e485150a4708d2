"""A few attempts at the Hub, and then one clear message."""

import json
import logging
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import TypeVar

from huggingface_hub import constants, get_session
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.utils import (
    are_progress_bars_disabled,
    disable_progress_bars,
    parse_ratelimit_headers,
)

from tokenizer_training.errors import UserError, is_connection_error
from tokenizer_training.progress import Note, Progress

Result = TypeVar("Result")

TIMEOUT_SECONDS = 120
_WAITS, _LONGEST_WAIT = (1, 2, 4), 60
# 412 is a commit by someone else since we looked, which the next attempt will see.
_PASSING_STATUSES = (408, 412, 429, 500, 502, 503, 504)


def with_retries(attempt: Callable[[], Result], repo_id: str, progress: Progress) -> Result:
    """`attempt` must be safe to repeat, since an answer may be lost after the work was done."""
    waits = iter(_WAITS)
    while True:
        try:
            with _client_tamed(progress):
                return attempt()
        except UserError:
            raise
        except Exception as error:
            trouble, asked = _passing_trouble(error, repo_id)
        wait = next(waits, None)
        if wait is None or asked > _LONGEST_WAIT:
            when = f"in {asked:,} s" if asked else "later"
            raise UserError(f"{repo_id}: {trouble}. Try again {when}; pushing twice does no harm.")
        progress(Note(f"Trying again in {max(wait, asked)} s: {trouble}."))
        time.sleep(max(wait, asked))


def _passing_trouble(error: Exception, repo_id: str) -> tuple[str, int]:
    """What went wrong, and the seconds that the Hub asks for. Raises if waiting will not help."""
    if isinstance(error, RuntimeError) and isinstance(error.__cause__, Exception):
        error = error.__cause__  # The upload of a large file wraps its own.
    if is_connection_error(error) or isinstance(error, TimeoutError):
        return f"the connection to the Hub at {constants.ENDPOINT} failed", 0
    if isinstance(error, json.JSONDecodeError):
        return f"the answer from {constants.ENDPOINT} is not the Hub's", 0
    if not isinstance(error, HfHubHTTPError):
        # Xet's errors are kinds of OSError, which unlike a file's have no number.
        is_xet = isinstance(error, OSError) and error.errno is None
        if is_xet and isinstance(error, PermissionError):
            raise no_permission(repo_id, "") from None
        if is_xet or isinstance(error, RuntimeError | ValueError):
            raise UserError(f"{repo_id}: the upload failed: {in_a_line(str(error))}.") from None
        raise error
    status, headers = error.response.status_code, error.response.headers
    if status not in _PASSING_STATUSES:
        raise _refusal(repo_id, status, in_a_line(error.server_message or "")) from None
    if status != 429:
        return f"the Hub answered with status {status}", 0
    limit, after = parse_ratelimit_headers(headers), headers.get("Retry-After", "")
    asked = limit.reset_in_seconds if limit and not limit.remaining else 0
    return "the Hub's rate limit was reached", asked or (int(after) if after.isdecimal() else 0)


def _refusal(repo_id: str, status: int, reason: str) -> UserError:
    said = f" ({reason})" if reason else ""
    if status == 401:
        return UserError(
            f"The Hub does not accept your login{said}. Log in again with `hf auth login`, or set "
            "HF_TOKEN, which comes first."
        )
    if status in (403, 404):
        return no_permission(repo_id, said)
    return UserError(f"{repo_id}: the Hub refused the push with status {status}{said}.")


def no_permission(repo_id: str, reason: str) -> UserError:
    return UserError(
        f"You have no permission to write to {repo_id}{reason}. Check the name before the slash, "
        "and log in with a token that has write access."
    )


def in_a_line(message: str) -> str:
    return " ".join(message.split())[:300].rstrip(".")


class _RetriesAsNotes(logging.Handler):
    def __init__(self, progress: Progress) -> None:
        super().__init__(logging.WARNING)
        self.progress = progress

    def emit(self, record: logging.LogRecord) -> None:
        if "[Retry" in record.getMessage():
            self.progress(Note(record.getMessage()))


@contextmanager
def _client_tamed(progress: Progress) -> Iterator[None]:
    """By itself it prints bars and warnings, and waits for ever on a connection that is dead."""
    logger, session = logging.getLogger("huggingface_hub"), get_session()
    before = logger.handlers, logger.propagate, session.timeout
    logger.handlers, logger.propagate = [_RetriesAsNotes(progress)], False
    session.timeout = TIMEOUT_SECONDS
    try:
        with (
            nullcontext() if are_progress_bars_disabled() else disable_progress_bars(),
            warnings.catch_warnings(),
        ):
            warnings.showwarning = lambda said, *_, **__: progress(Note(in_a_line(str(said))))
            yield
    finally:
        logger.handlers, logger.propagate, session.timeout = before
