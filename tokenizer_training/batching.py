"""This module groups a stream of items by their size."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")


def batch_by_size(
    items: Iterable[Item], size_of: Callable[[Item], int], min_size: int
) -> Iterator[list[Item]]:
    """Group `items` into lists, each of which ends once its sizes add up to `min_size`."""
    batch, size = [], 0
    for item in items:
        batch.append(item)
        if (size := size + size_of(item)) >= min_size:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
