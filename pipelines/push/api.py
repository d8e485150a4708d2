"""Publish a tokenizer or a model to the Hub in one commit."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from pipelines import keywords
from pipelines.push.card import card_for_repository, card_to_send
from pipelines.push.manifest import UploadManifest, build_manifest
from pipelines.push.options import PushOptions
from pipelines.push.result import PushedFile, PushResult
from tokenizer_training.formatting import join_names
from tokenizer_training.progress import Note, Progress, Step, silent


@keywords.public
def push(
    folder: str | os.PathLike[str],
    repo_id: str,
    *,
    options: PushOptions | None = None,
    dry_run: bool = False,
    progress: Progress = silent,
    **settings: Unpack[keywords.Pushing],
) -> PushResult:
    """Publish a tokenizer or a model with its card, and return what was sent.

    Args:
        folder: The folder of a tokenizer, a model or a run. A run stands for its model.
        repo_id: `OWNER/NAME`, or just `NAME` for your own account.
        dry_run: Only list the files and show the card. This needs no login and no network.
        progress: A callback that receives each `Note` and `Step`.
        settings: Fields of `options`, such as `public=True`.

    Example:
        >>> subwordlab.push("runs/molecules", "your-name/molecules", dry_run=True).files
    """
    from huggingface_hub import get_token

    from pipelines.push.repository import Repository, require_repo_id, validate_card, with_retries

    options = options or PushOptions()
    require_repo_id(repo_id)
    token = None if dry_run else get_token()
    manifest = build_manifest(Path(folder).expanduser(), options.with_report, token, progress)
    if dry_run:
        card = card_to_send(manifest.card, None, repo_id, options)
        return replace(_dry_result(manifest, repo_id, card), private=not options.public)
    repository = Repository(repo_id)
    # A retry may find our own commit if its answer was lost, so the first head is what counts.
    heads: list[str | None] = []

    def attempt() -> PushResult:
        if "/" not in repository.repo_id:
            repository.identify_user()
        full_id, state = repository.repo_id, repository.read_state()
        card = card_to_send(manifest.card, state.card if state else None, full_id, options)
        if card:
            validate_card(card)
        if state is None:
            state = repository.create(is_private=not options.public)
            card = card_to_send(manifest.card, state.card, full_id, options)
        heads.append(state.commit)
        repository.require_replaceable(state, manifest.kind, options, card)

        stale = repository.find_stale_files(state, manifest.files)
        commit = repository.commit(manifest.with_card(card), stale, manifest.kind, state.commit)
        if stale:
            progress(Note(f"Removed the earlier {join_names(stale)}. The history has a copy."))
        if options.public and state.is_private:
            progress(Note(f"{full_id} stays private. Its settings on the Hub can make it public."))
        return replace(
            _dry_result(manifest, full_id, card),
            dry_run=False,
            private=state.is_private,
            url=repository.url,
            commit=None if commit == heads[0] else commit,
        )

    progress(Step(f"Pushing to {repo_id}"))
    return with_retries(attempt, repo_id, progress)


def check_push(repo_id: str, options: PushOptions, progress: Progress) -> None:
    """Raise what pushing a model would raise, before hours of training and without writing."""
    from pipelines.push.repository import Repository, require_repo_id, validate_card, with_retries

    require_repo_id(repo_id)
    repository = Repository(repo_id)

    def attempt() -> None:
        user, state = repository.identify_user(), repository.read_state()
        repository.require_permission(user, exists=state is not None)
        if state:
            repository.require_replaceable(state, "model", options, None)
        if options.license:
            validate_card(card_for_repository("", repo_id, {"license": options.license}))

    with_retries(attempt, repo_id, progress)


def _dry_result(manifest: UploadManifest, repo_id: str, card: str | None) -> PushResult:
    files = [
        PushedFile(name=name, bytes=len(file) if isinstance(file, bytes) else file.stat().st_size)
        for name, file in manifest.with_card(card).items()
    ]
    return PushResult(repo_id=repo_id, kind=manifest.kind, dry_run=True, files=files, card=card)
