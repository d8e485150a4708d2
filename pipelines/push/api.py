"""`push`: a tokenizer or a model to the Hub, in one commit."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipelines.outputs import REPORT_FILE
from pipelines.push.card import card_for_repository, license_of
from pipelines.push.checks import check_existing_repository
from pipelines.push.manifest import UploadManifest, build_manifest
from pipelines.push.options import PushOptions
from pipelines.push.result import PushedFile, PushResult
from pipelines.reporting.report import REPORT_MARK
from tokenizer_training.errors import UserError
from tokenizer_training.progress import Note, Progress, Step, silent
from tokenizer_training.store.card_checksum import CARD_FILE

if TYPE_CHECKING:
    from pipelines.push.repository import Repository, RepositoryState


def push(
    folder: str | os.PathLike[str],
    repo_id: str,
    *,
    options: PushOptions | None = None,
    dry_run: bool = False,
    progress: Progress = silent,
) -> PushResult:
    """Publish the folder of a tokenizer or a model, or a run's model, with its card.

    A dry run needs neither a login nor the network.
    """
    from huggingface_hub import get_token

    from pipelines.push.repository import Repository
    from pipelines.push.retries import with_retries

    options = options or PushOptions()
    _require_name(repo_id)
    parcel = build_manifest(
        Path(folder).expanduser(),
        with_report=options.with_report,
        token=None if dry_run else get_token(),
        progress=progress,
    )
    if dry_run:
        card = _card_to_send(parcel, repo_id, options, None)
        return _dry_result(parcel, repo_id, card)
    repository, commits = Repository(repo_id), list[str | None]()
    progress(Step(f"Pushing to {repo_id}"))
    return with_retries(
        lambda: _attempt(parcel, repository, options, commits, progress), repo_id, progress
    )


def check_push(repo_id: str, options: PushOptions, progress: Progress) -> None:
    """Before hours of training, refuse what a push of the model would refuse. Writes nothing."""
    from pipelines.push.repository import Repository, validate_card
    from pipelines.push.retries import with_retries

    _require_name(repo_id)
    repository = Repository(repo_id)

    def attempt() -> None:
        user = repository.identify()
        state = repository.state()
        repository.require_permission(user, exists=state is not None)
        if state:
            check_existing_repository(repository.repo_id, state, "model", options, None)
        if options.license:
            validate_card(card_for_repository("", repo_id, {"license": options.license}))

    with_retries(attempt, repo_id, progress)


def _attempt(
    parcel: UploadManifest,
    repository: "Repository",
    options: PushOptions,
    commits: list[str | None],
    progress: Progress,
) -> PushResult:
    """`commits` gains the one that each attempt finds, since the last may find our own."""
    from pipelines.push.repository import validate_card

    if "/" not in repository.repo_id:
        repository.identify()
    repo_id, state = repository.repo_id, repository.state()
    card = _card_to_send(parcel, repo_id, options, state.card if state else None)
    if card:
        validate_card(card)
    if state is None:
        state = repository.create(is_private=not options.public)
        card = _card_to_send(parcel, repo_id, options, state.card)
    commits.append(state.commit)
    check_existing_repository(repo_id, state, parcel.kind, options, card)
    has_old_report = REPORT_FILE not in parcel.files and _has_our_report(repository, state)
    files = dict[str, Path | bytes](parcel.files) | ({CARD_FILE: card.encode()} if card else {})
    message = f"Upload the {parcel.kind} with subwordlab"
    commit = repository.commit(files, [REPORT_FILE] * has_old_report, message, state)
    if has_old_report:
        progress(Note(f"Removed the earlier {REPORT_FILE}, which stays in the history."))
    if options.public and state.is_private:
        progress(Note(f"{repo_id} stays private. Its settings on the Hub can make it public."))
    return replace(
        _dry_result(parcel, repo_id, card),
        dry_run=False,
        private=state.is_private,
        url=repository.url,
        commit=None if commit == commits[0] else commit,
    )


def _has_our_report(repository: "Repository", state: "RepositoryState") -> bool:
    return REPORT_FILE in state.files and REPORT_MARK in repository.read(REPORT_FILE, state.commit)


def _require_name(repo_id: str) -> None:
    from huggingface_hub.errors import HFValidationError
    from huggingface_hub.utils import validate_repo_id

    try:
        validate_repo_id(repo_id)
        is_valid = repo_id.isascii()  # The client's own pattern takes letters of any script.
    except HFValidationError:
        is_valid = False
    if not is_valid:
        raise UserError(
            f"{repo_id!r} is not a name that a repository can have. Write OWNER/NAME, with up to "
            "96 ASCII letters, digits, _, and single - or . between them."
        )


def _card_to_send(
    parcel: UploadManifest, repo_id: str, options: PushOptions, earlier: str | None
) -> str | None:
    if earlier is not None and options.card == "keep":
        return None
    return card_for_repository(parcel.card, repo_id, _license(parcel, options, earlier))


def _license(parcel: UploadManifest, options: PushOptions, earlier: str | None) -> dict[str, Any]:
    """One that the user has given, now or before."""
    known = license_of(parcel.card) or license_of(earlier or "")
    is_new = options.license not in (None, known.get("license"))
    return {"license": options.license} if is_new else known


def _dry_result(parcel: UploadManifest, repo_id: str, card: str | None) -> PushResult:
    sizes = {name: path.stat().st_size for name, path in parcel.files.items()}
    sizes |= {CARD_FILE: len(card.encode())} if card else {}
    files = [PushedFile(name=name, bytes=size) for name, size in sizes.items()]
    return PushResult(repo_id=repo_id, kind=parcel.kind, dry_run=True, files=files, card=card)
