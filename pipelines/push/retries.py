"""This module retries a push after transient failures, and turns the rest into clear messages.

`huggingface_hub`'s `http_backoff` cannot do this. It repeats one raw request, whereas a retry here
must read the repository again, and it waits for as long as a rate limit asks.
"""

import json
import logging
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import TypeVar

from huggingface_hub import constants, get_session, utils
from huggingface_hub.errors import HfHubHTTPError

from tokenizer_training.errors import UserError, is_connection_error
from tokenizer_training.progress import Note, Progress

Result = TypeVar("Result")

TIMEOUT_SECONDS = 120
_BACKOFF_SECONDS, _MAX_WAIT_SECONDS = (1, 2, 4), 60
# 412 means that someone else has committed since we looked, which the next attempt will see.
_TRANSIENT_STATUSES = (408, 412, 429, 500, 502, 503, 504)


def with_retries(attempt: Callable[[], Result], repo_id: str, progress: Progress) -> Result:
    """Call `attempt` until it succeeds. It must be safe to repeat, as a response may be lost."""
    backoffs = iter(_BACKOFF_SECONDS)
    while True:
        try:
            with _configure_hub_client(progress):
                return attempt()
        except UserError:
            raise
        except Exception as error:
            cause, retry_after = _diagnose(error, repo_id)
        backoff = next(backoffs, None)
        if backoff is None or retry_after > _MAX_WAIT_SECONDS:
            when = f"in {retry_after:,} s" if retry_after else "later"
            raise UserError(f"{repo_id}: {cause}. Try again {when}; pushing twice does no harm.")
        progress(Note(f"Trying again in {max(backoff, retry_after)} s: {cause}."))
        time.sleep(max(backoff, retry_after))


def _diagnose(error: Exception, repo_id: str) -> tuple[str, int]:
    """Return a transient failure's cause and the seconds to wait. Raise for any other failure."""
    if isinstance(error, RuntimeError) and isinstance(error.__cause__, Exception):
        error = error.__cause__  # The upload of a large file wraps its error.
    if is_connection_error(error) or isinstance(error, TimeoutError):
        return f"the connection to the Hub at {constants.ENDPOINT} failed", 0
    if isinstance(error, json.JSONDecodeError):
        return f"the answer from {constants.ENDPOINT} is not the Hub's", 0
    if not isinstance(error, HfHubHTTPError):
        # Xet raises subclasses of OSError, which have no errno, unlike those of local files.
        is_xet = isinstance(error, OSError) and error.errno is None
        if is_xet and isinstance(error, PermissionError):
            raise permission_error(repo_id, "") from None
        if is_xet or isinstance(error, RuntimeError | ValueError):
            reason = shorten_message(str(error))
            raise UserError(f"{repo_id}: the upload failed: {reason}.") from None
        raise error
    status, headers = error.response.status_code, error.response.headers
    if status not in _TRANSIENT_STATUSES:
        raise _refusal_error(repo_id, status, shorten_message(error.server_message or "")) from None
    if status != 429:
        return f"the Hub answered with status {status}", 0
    limit, header = utils.parse_ratelimit_headers(headers), headers.get("Retry-After", "")
    reset = limit.reset_in_seconds if limit and not limit.remaining else 0
    return "the Hub's rate limit was reached", reset or (int(header) if header.isdecimal() else 0)


def _refusal_error(repo_id: str, status: int, reason: str) -> UserError:
    detail = f" ({reason})" if reason else ""
    if status == 401:
        return UserError(
            f"The Hub does not accept your login{detail}. Log in again with `hf auth login`, or "
            "set HF_TOKEN, which takes precedence."
        )
    if status in (403, 404):
        return permission_error(repo_id, detail)
    return UserError(f"{repo_id}: the Hub refused the push with status {status}{detail}.")


def permission_error(repo_id: str, detail: str) -> UserError:
    """Return the error for a repository that the user may not write to."""
    return UserError(
        f"You have no permission to write to {repo_id}{detail}. Check the name before the slash, "
        "and log in with a token that has write access."
    )


def shorten_message(message: str) -> str:
    """Return a library's or a server's message as one short line, without a final full stop."""
    return " ".join(message.split())[:300].rstrip(".")


@contextmanager
def _configure_hub_client(progress: Progress) -> Iterator[None]:
    """Hide the client's bars, send its warnings as notes, and time out on a dead connection."""

    class RetriesAsNotes(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if "[Retry" in record.getMessage():
                progress(Note(record.getMessage()))

    logger, session = logging.getLogger("huggingface_hub"), get_session()
    original = logger.handlers, logger.propagate, session.timeout
    logger.handlers, logger.propagate = [RetriesAsNotes(logging.WARNING)], False
    session.timeout = TIMEOUT_SECONDS
    no_bars = nullcontext if utils.are_progress_bars_disabled() else utils.disable_progress_bars
    try:
        with no_bars(), warnings.catch_warnings():
            warnings.showwarning = lambda text, *_, **__: progress(Note(shorten_message(str(text))))
            yield
    finally:
        logger.handlers, logger.propagate, session.timeout = original
