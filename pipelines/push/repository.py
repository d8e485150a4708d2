"""One model repository on the Hub, through `huggingface_hub`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import huggingface_hub as hub
from huggingface_hub.errors import RepositoryNotFoundError
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status

from pipelines.push.retries import TIMEOUT_SECONDS, in_a_line, no_permission
from tokenizer_training.errors import UserError
from tokenizer_training.store.card_checksum import CARD_FILE


@dataclass(frozen=True)
class RepositoryState:
    is_private: bool
    commit: str | None
    files: Sequence[str]
    card: str | None


class Repository:
    def __init__(self, repo_id: str) -> None:
        """A name without its owner is the user's own, once `identify` has been called."""
        if hub.is_offline_mode():
            raise UserError("HF_HUB_OFFLINE is set, so nothing can be pushed. Unset it.")
        token = hub.get_token()
        if not token:
            raise UserError(
                "You are not logged in to the Hub. Run `hf auth login`, or set HF_TOKEN."
            )
        if not (token.isascii() and token.isprintable()):
            raise UserError("Your Hub token has characters that none can have. Check HF_TOKEN.")
        self.repo_id, self._token, self._api = repo_id, token, hub.HfApi(token=token)

    @property
    def url(self) -> str:
        return f"{self._api.endpoint}/{self.repo_id}"

    def identify(self) -> dict[str, Any]:
        """The Hub rations this question strictly."""
        user = self._api.whoami()
        if "/" not in self.repo_id:
            self.repo_id = f"{user['name']}/{self.repo_id}"
        return user

    def require_permission(self, user: Mapping[str, Any], *, exists: bool) -> None:
        """As far as can be told without writing anything."""
        role = user.get("auth", {}).get("accessToken", {}).get("role")
        owner = self.repo_id.partition("/")[0].lower()
        own = [user, *(org for org in user.get("orgs", []) if org.get("roleInOrg") != "read")]
        if role == "read":
            raise no_permission(self.repo_id, " (your token is read-only)")
        if exists:
            self._api.auth_check(self.repo_id, write=True)
        # A fine-grained token need not list the organizations that it may write to.
        elif role != "fineGrained" and owner not in [one["name"].lower() for one in own]:
            raise no_permission(self.repo_id, f" (you are logged in as {user['name']})")

    def state(self) -> RepositoryState | None:
        """None if there is no such repository, or none that this user may see."""
        try:
            info = self._api.model_info(self.repo_id, timeout=TIMEOUT_SECONDS)
        except RepositoryNotFoundError:
            return None
        files = [one.rfilename for one in info.siblings or ()]
        card = self.read(CARD_FILE, info.sha) if CARD_FILE in files else None
        return RepositoryState(bool(info.private), info.sha, files, card)

    def read(self, name: str, commit: str | None) -> str:
        answer = hub.get_session().get(
            hub.hf_hub_url(self.repo_id, name, revision=commit),
            headers=build_hf_headers(token=self._token),
        )
        hf_raise_for_status(answer)
        return answer.content.decode("utf-8-sig", errors="replace")

    def create(self, *, is_private: bool) -> RepositoryState:
        """With the state as it really is: one that exists by now keeps its own visibility."""
        self._api.create_repo(self.repo_id, private=is_private, exist_ok=True)
        if state := self.state():
            return state
        raise no_permission(self.repo_id, " (it exists, but is hidden from you)")

    def commit(
        self,
        files: Mapping[str, Path | bytes],
        removed: Sequence[str],
        message: str,
        after: RepositoryState,
    ) -> str:
        """Fails if the repository has moved on from `after`. With no change, it stays at that."""
        operations: list[hub.CommitOperation] = [*map(hub.CommitOperationDelete, removed)]
        operations += [hub.CommitOperationAdd(name, content) for name, content in files.items()]
        return self._api.create_commit(
            self.repo_id, operations, commit_message=message, parent_commit=after.commit
        ).oid


def validate_card(card: str) -> None:
    """By the Hub's own rules. A commit asks too, but only once the repository is made, and it
    misreads a rate limit there."""
    try:
        hub.RepoCard(card).validate()
    except ValueError as error:
        reason = in_a_line(str(error))
        raise UserError(
            f"The Hub refuses the card's metadata: {reason}. Check --license and {CARD_FILE}."
        ) from None
