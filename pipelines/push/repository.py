"""Read, check and commit to one model repository on the Hub, and retry transient failures."""

import json
import logging
import time
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import huggingface_hub as hub
import msgspec
from huggingface_hub import constants, utils
from huggingface_hub.errors import HfHubHTTPError, HFValidationError, RepositoryNotFoundError
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status, validate_repo_id

from pipelines.models.files import WEIGHTS_FILE
from pipelines.outputs import REPORT_FILE
from pipelines.push.card import has_only_a_license
from pipelines.push.manifest import CHAT_TEMPLATE_PATTERN, WEIGHTS_PATTERN
from pipelines.push.options import PushOptions
from pipelines.reporting.report import REPORT_MARK
from tokenizer_training.errors import UserError, is_connection_error
from tokenizer_training.formatting import join_names
from tokenizer_training.progress import Note, Progress
from tokenizer_training.store.fingerprints import CARD_FILE, has_valid_checksum
from tokenizer_training.store.folders import PROVENANCE_FILE
from tokenizer_training.store.provenance import Provenance
from tokenizer_training.training.saving import TOKENIZER_FILE

T = TypeVar("T")
# These suffixes mark weights, and the files through which `AutoTokenizer` would add tokens to ours.
_CONFLICTING_SUFFIXES = (
    *(".safetensors", ".bin", ".pt", ".pth", ".h5", ".msgpack", ".onnx", ".gguf"),
    *(".safetensors.index.json", "added_tokens.json", "special_tokens_map.json"),
)
_TIMEOUT_SECONDS = 120
_BACKOFF_SECONDS, _MAX_WAIT_SECONDS = (1, 2, 4), 60
# 412 means that someone else has committed since we looked, which the next attempt will see.
_TRANSIENT_STATUSES = (408, 412, 429, 500, 502, 503, 504)


@dataclass(frozen=True)
class RepositoryState:
    """What a repository holds at one commit."""

    is_private: bool
    commit: str | None
    files: list[str]
    pushed_files: set[str]
    """The names that belong to an earlier push, which the next push may replace or remove."""
    card: str | None


class Repository:
    """A client for one repository. `identify_user` completes a name that has no owner."""

    def __init__(self, repo_id: str) -> None:
        if hub.is_offline_mode():
            raise UserError("HF_HUB_OFFLINE is set, so nothing can be pushed. Unset it.")
        if not (token := hub.get_token()):
            raise UserError(
                "You are not logged in to the Hub. Run `hf auth login`, or set HF_TOKEN."
            )
        if not (token.isascii() and token.isprintable()):
            raise UserError("Your Hub token has characters that no token can have. Check HF_TOKEN.")
        self.repo_id, self._token, self._api = repo_id, token, hub.HfApi(token=token)

    @property
    def url(self) -> str:
        """The address of the repository's page."""
        return f"{self._api.endpoint}/{self.repo_id}"

    def identify_user(self) -> dict[str, Any]:
        """Return who is logged in. The Hub has a strict rate limit on this request."""
        user = self._api.whoami()
        if "/" not in self.repo_id:
            self.repo_id = f"{user['name']}/{self.repo_id}"
        return user

    def require_permission(self, user: Mapping[str, Any], *, exists: bool) -> None:
        """Raise if the user may not write here, as far as can be told without writing."""
        role = user.get("auth", {}).get("accessToken", {}).get("role")
        organizations = [org for org in user.get("orgs", []) if org.get("roleInOrg") != "read"]
        owners = [account["name"].lower() for account in (user, *organizations)]
        if role == "read":
            raise _permission_error(self.repo_id, " (your token is read-only)")
        if exists:
            self._api.auth_check(self.repo_id, write=True)
        # A fine-grained token need not list the organizations that it may write to.
        elif role != "fineGrained" and self.repo_id.partition("/")[0].lower() not in owners:
            raise _permission_error(self.repo_id, f" (you are logged in as {user['name']})")

    def read_state(self) -> RepositoryState | None:
        """Return the repository's state, or None if it is missing or hidden from this user."""
        try:
            info = self._api.model_info(self.repo_id, timeout=_TIMEOUT_SECONDS)
        except RepositoryNotFoundError:
            return None
        files, pushed = [sibling.rfilename for sibling in info.siblings or ()], set()
        if PROVENANCE_FILE in files:
            pushed = {TOKENIZER_FILE, WEIGHTS_FILE}
            with suppress(msgspec.DecodeError):
                provenance = self._read_file(PROVENANCE_FILE, info.sha)
                pushed.update(msgspec.json.decode(provenance, type=Provenance).files)
        card = self._read_file(CARD_FILE, info.sha) if CARD_FILE in files else None
        return RepositoryState(bool(info.private), info.sha, files, pushed, card)

    def create(self, *, is_private: bool) -> RepositoryState:
        """Create the repository and read it back. One that exists by now keeps its visibility."""
        self._api.create_repo(self.repo_id, private=is_private, exist_ok=True)
        if state := self.read_state():
            return state
        raise _permission_error(self.repo_id, " (it exists, but is hidden from you)")

    def require_replaceable(
        self, state: RepositoryState, kind: str, options: PushOptions, card: str | None
    ) -> None:
        """Refuse a push that would go public unasked, or harm another model or an edited card."""
        name = self.repo_id
        if not state.is_private and not options.public:
            raise UserError(f"{name} exists, and is public. Add --public, or choose another name.")
        weights = filter(WEIGHTS_PATTERN.fullmatch, state.files) if kind == "model" else ()
        replaceable = state.pushed_files & {TOKENIZER_FILE, *weights}
        conflicts = [
            file
            for file in state.files
            if file not in replaceable
            and (file == TOKENIZER_FILE or file.endswith(_CONFLICTING_SUFFIXES))
        ]
        if conflicts:
            raise UserError(
                f"{name} holds another model or tokenizer ({join_names(conflicts)}), which this "
                f"{kind} would replace or break. Choose another name, or delete that on the Hub."
            )
        if options.card or state.card is None or state.card == card:
            return
        if not (has_valid_checksum(state.card) or has_only_a_license(state.card)):
            raise UserError(
                f"The card of {name} has been edited, or was not made by subwordlab. Add --card "
                "keep to leave it as it is, or --card replace."
            )

    def find_stale_files(self, state: RepositoryState, new_files: Collection[str]) -> list[str]:
        """Return the weights, chat templates and report of an earlier push that this one lacks."""

        def is_ours(name: str) -> bool:
            if name == REPORT_FILE:
                return REPORT_MARK in self._read_file(name, state.commit)
            # Left behind, these would be loaded in place of the new files, or beside them.
            match = WEIGHTS_PATTERN.fullmatch(name) or CHAT_TEMPLATE_PATTERN.fullmatch(name)
            return bool(match) and name in state.pushed_files

        return [name for name in state.files if name not in new_files and is_ours(name)]

    def commit(
        self, files: Mapping[str, Path | bytes], removed: list[str], kind: str, parent: str | None
    ) -> str:
        """Commit on top of `parent`, which must be the head, and return the new or same head."""
        operations: list[hub.CommitOperation] = [*map(hub.CommitOperationDelete, removed)]
        operations += [hub.CommitOperationAdd(name, content) for name, content in files.items()]
        message = f"Upload the {kind} with subwordlab"
        return self._api.create_commit(
            self.repo_id, operations, commit_message=message, parent_commit=parent
        ).oid

    def _read_file(self, name: str, commit: str | None) -> str:
        url = hub.hf_hub_url(self.repo_id, name, revision=commit)
        response = hub.get_session().get(url, headers=build_hf_headers(token=self._token))
        hf_raise_for_status(response)
        return response.content.decode("utf-8-sig", errors="replace")


def require_repo_id(repo_id: str) -> None:
    """Raise unless the Hub allows this name."""
    with suppress(HFValidationError):
        validate_repo_id(repo_id)
        if repo_id.isascii():  # The client's own pattern takes letters of any script.
            return
    raise UserError(
        f"{repo_id!r} is not a name that a repository can have. Write OWNER/NAME, with up to "
        "96 ASCII letters, digits, _, and single - or . between them."
    )


def validate_card(card: str) -> None:
    """Have the Hub check the card's metadata."""
    # A commit checks it too, but only once the repository exists, and it misreads a rate limit.
    try:
        hub.RepoCard(card).validate()
    except ValueError as error:
        reason = _shorten_message(str(error))
        raise UserError(
            f"The Hub refuses the card's metadata: {reason}. Check --license and {CARD_FILE}."
        ) from None


def with_retries(attempt: Callable[[], T], repo_id: str, progress: Progress) -> T:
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
            raise _permission_error(repo_id, "") from None
        if is_xet or isinstance(error, RuntimeError | ValueError):
            reason = _shorten_message(str(error))
            raise UserError(f"{repo_id}: the upload failed: {reason}.") from None
        raise error
    status, headers = error.response.status_code, error.response.headers
    if status not in _TRANSIENT_STATUSES:
        raise _refusal_error(repo_id, status, error.server_message or "") from None
    if status != 429:
        return f"the Hub answered with status {status}", 0
    limit, header = utils.parse_ratelimit_headers(headers), headers.get("Retry-After", "")
    reset = limit.reset_in_seconds if limit and not limit.remaining else 0
    return "the Hub's rate limit was reached", reset or (int(header) if header.isdecimal() else 0)


def _refusal_error(repo_id: str, status: int, message: str) -> UserError:
    detail = f" ({reason})" if (reason := _shorten_message(message)) else ""
    if status == 401:
        return UserError(
            f"The Hub does not accept your login{detail}. Log in again with `hf auth login`, or "
            "set HF_TOKEN, which takes precedence."
        )
    if status in (403, 404):
        return _permission_error(repo_id, detail)
    return UserError(f"{repo_id}: the Hub refused the push with status {status}{detail}.")


def _permission_error(repo_id: str, detail: str) -> UserError:
    """Return the error for a repository that the user may not write to."""
    return UserError(
        f"You have no permission to write to {repo_id}{detail}. Check the name before the slash, "
        "and log in with a token that has write access."
    )


def _shorten_message(message: str) -> str:
    """Return a library's or a server's message as one short line, without a final full stop."""
    return " ".join(message.split())[:300].rstrip(".")


@contextmanager
def _configure_hub_client(progress: Progress) -> Iterator[None]:
    """Hide the client's bars, send its warnings as notes, and time out on a dead connection."""

    class RetriesAsNotes(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if "[Retry" in record.getMessage():
                progress(Note(record.getMessage()))

    logger, session = logging.getLogger("huggingface_hub"), hub.get_session()
    original = logger.handlers, logger.propagate, session.timeout
    logger.handlers, logger.propagate = [RetriesAsNotes(logging.WARNING)], False
    session.timeout = _TIMEOUT_SECONDS
    no_bars = nullcontext if utils.are_progress_bars_disabled() else utils.disable_progress_bars
    try:
        with no_bars(), warnings.catch_warnings():
            warnings.showwarning = lambda text, *_, **__: progress(
                Note(_shorten_message(str(text)))
            )
            yield
    finally:
        logger.handlers, logger.propagate, session.timeout = original
