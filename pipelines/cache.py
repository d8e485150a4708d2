"""`subwordlab cache` says what the cache holds, and can empty it."""

import gc
from collections.abc import Iterator
from dataclasses import dataclass

from pipelines import cli
from pipelines.app import run_as_module
from pipelines.reporting.blocks import Block, Heading
from pipelines.reporting.results import TabularResult
from pipelines.reporting.tables import Cell, Table, number_cell
from tokenizer_training.formatting import format_bytes
from tokenizer_training.store.cache import SECTIONS, cache_limit, cache_root, evict, list_entries


@dataclass(frozen=True, kw_only=True)
class CacheSection:
    """The cache's entries of one kind."""

    name: str
    entries: int
    bytes: int


@dataclass(frozen=True, kw_only=True, repr=False)
class CacheResult(TabularResult):
    """What the cache holds, after any clearing."""

    _report = "pipelines.cache:describe_cache"
    _rows = "sections"

    folder: str
    bytes: int
    limit_bytes: int
    in_use_bytes: int
    """The size of the entries that a running command or notebook is using."""
    freed_bytes: int | None
    """None unless the cache was cleared."""
    sections: list[CacheSection]


def cache(*, clear: bool = False) -> CacheResult:
    """Return the size of the cache and of each of its sections.

    Args:
        clear: First delete every entry that no running command is using.

    Example:
        >>> subwordlab.cache().bytes
    """
    limit = cache_limit()
    gc.collect()  # A corpus that is only garbage still holds its entry.
    freed = evict(0) if clear else None
    entries = list_entries()
    sizes = {name: [e.bytes for e in entries if e.folder.parent.name == name] for name in SECTIONS}
    return CacheResult(
        folder=str(cache_root()),
        bytes=sum(entry.bytes for entry in entries),
        limit_bytes=limit,
        in_use_bytes=sum(entry.bytes for entry in entries if entry.is_in_use),
        freed_bytes=freed,
        sections=[CacheSection(name=n, entries=len(s), bytes=sum(s)) for n, s in sizes.items()],
    )


def describe_cache(result: CacheResult) -> Iterator[Block]:
    """Yield the cache's size, and a row for each section that holds something."""
    yield Heading(result.folder)
    if result.freed_bytes is not None:
        yield f"Freed {format_bytes(result.freed_bytes)}."
    if rows := [
        [Cell(SECTIONS[s.name]), number_cell(s.entries), number_cell(s.bytes, format_bytes)]
        for s in result.sections
        if s.entries
    ]:
        yield Table("", ["Holds", "Entries", "Size"], rows)
    yield (
        f"The cache holds {format_bytes(result.bytes)}. Above {format_bytes(result.limit_bytes)} "
        "(SUBWORDLAB_CACHE_LIMIT), the least recently used entries are deleted."
    )
    if result.in_use_bytes:
        yield f"Running commands are using {format_bytes(result.in_use_bytes)}, which stays."


@cli.command(cache)
def main(call: cli.Call) -> None:
    """Show what the cache holds, or empty it. This is safe while other commands run."""
    call.run()


if __name__ == "__main__":
    run_as_module(main)
