"""Download a model's files from the Hub. Even a cached file takes a request, so ask only once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path

from tokenizer_training.errors import explain_hub_errors


def _download(repository: str, name: str) -> Path | None:
    from huggingface_hub import errors, hf_hub_download

    with explain_hub_errors(repository, "model"), suppress(errors.EntryNotFoundError):
        return Path(hf_hub_download(repository, name))
    return None


_DOWNLOAD = ContextVar[Callable[[str, str], Path | None]]("download", default=_download)


def download_file(repository: str, name: str) -> Path | None:
    """Return a repository's file, if it has one of that name."""
    return _DOWNLOAD.get()(repository, name)


@contextmanager
def remembering_hub_files() -> Iterator[None]:
    """Remember the Hub's answers within this block. A later command must see a newer push."""
    token = _DOWNLOAD.set(cache(_DOWNLOAD.get()))
    try:
        yield
    finally:
        _DOWNLOAD.reset(token)
