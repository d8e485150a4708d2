"""Apply --max-bytes, to the start of a corpus or to a sample from all of it."""

import heapq
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from tokenizer_training.corpus.passages import PASSAGE_BYTES
from tokenizer_training.formatting import format_bytes, join_names

MAX_LISTED_FILES = 100


@dataclass(frozen=True, kw_only=True)
class CorpusCut:
    """A record of how --max-bytes shortened one corpus."""

    name: str
    bytes: int
    """The size of the text that was kept."""
    sampled_from_bytes: int | None = None
    """With `--spread`, the size of the whole corpus. Otherwise only its start was read."""
    unread_file_count: int = 0
    unread_files: tuple[str, ...] = ()
    """The first 100 of the files that were never reached. What may be published lists none."""

    def __str__(self) -> str:
        start, size = f"With --max-bytes, {self.name} was cut to", format_bytes(self.bytes)
        if self.sampled_from_bytes:
            return f"{start} a random {size} of its {format_bytes(self.sampled_from_bytes)}."
        unlisted = [""] * (self.unread_file_count - len(self.unread_files))
        unread = join_names([*self.unread_files, *unlisted])
        if unlisted and not self.unread_files:
            unread = f"{self.unread_file_count:,} of its files"
        return f"{start} its first {size}." + (f" That never reached {unread}." if unread else "")


class Passage(NamedTuple):
    """A piece of a document, on its way from a reader into the cache."""

    text: bytes
    is_first: bool
    document_number: int
    """Its document's number in its file."""
    precedes_gap: bool = False
    """Whether its document goes on in a passage that a sample left out."""
    messages: bytes = b""
    """The JSON of its messages, if it is a whole conversation."""


@dataclass
class ByteQuota:
    """A limit that ends the reading. A long document is cut short, and a short one left out."""

    limit: float
    used: int = 0
    is_spent: bool = False
    ends_mid_document: bool = False

    def take(self, blocks: Iterable[bytes]) -> Iterator[bytes]:
        """Yield as much of one document as the limit allows."""
        used_before = self.used
        for block in blocks:
            if self.used + len(block) > self.limit:
                self.is_spent = True
                if self.used > used_before or len(block) > PASSAGE_BYTES or not self.used:
                    start = block[: int(self.limit) - self.used].decode(errors="ignore").encode()
                    self.used += len(start)
                    yield start
                self.ends_mid_document = self.used > used_before
                return
            self.used += len(block)
            yield block


def sample_passages(
    passages: Iterable[Passage], max_bytes: int, is_parallel: bool
) -> list[Passage]:
    """Return random passages that fit in `max_bytes`, in order. Only those are held in memory.

    A passage that follows a gap counts as a first one, so that it is not joined to the one before.
    """
    heap: list[tuple[int, int, Passage]] = []
    size, dropped_priority = 0, -1
    with_next = pairwise(chain(passages, [Passage(b"", True, 0)]))
    for position, (passage, following) in enumerate(with_next):
        # Translations of one line must be drawn together.
        number = passage.document_number if is_parallel else position
        priority = xxh3_64_intdigest(b"%d" % number, seed=1)
        # Without this test, short passages would fill the room that a long one left.
        if priority > dropped_priority:
            entry = priority, position, passage._replace(precedes_gap=not following.is_first)
            heapq.heappush(heap, entry)
            size += len(passage.text)
        while size > max_bytes and len(heap) > 1:
            dropped_priority, _, dropped = heapq.heappop(heap)
            size -= len(dropped.text)
    kept = {position: passage for _, position, passage in heap}
    return [
        passage._replace(
            is_first=passage.is_first or position - 1 not in kept,
            precedes_gap=passage.precedes_gap and position + 1 not in kept,
        )
        for position, passage in sorted(kept.items())
    ]
