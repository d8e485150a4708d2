"""Load things from the Hub once in each command. Even a file that is on disk takes a request."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, TypeVar, cast

from tokenizer_training.parsing import path_exists

Loader = TypeVar("Loader", bound=Callable[..., Any])
_RESULTS = ContextVar[dict[object, Any] | None]("results", default=None)


@contextmanager
def hub_cache() -> Iterator[None]:
    """Keep results only within this block, so that a later command sees a newer push."""
    token = _RESULTS.set(_RESULTS.get() or {})
    try:
        yield
    finally:
        _RESULTS.reset(token)


def cached_for_hub(load: Loader) -> Loader:
    """Cache a function of a location, unless that is a folder, which a command may be writing."""

    @wraps(load)
    def cached(location: str | None, *arguments: object) -> Any:
        if (results := _RESULTS.get()) is None or location is None or path_exists(location):
            return load(location, *arguments)
        if (key := (load, location, *arguments)) not in results:
            results[key] = load(location, *arguments)
        return results[key]

    return cast(Loader, cached)
