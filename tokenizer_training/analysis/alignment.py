"""Minimum edit distance with its table and its alignment, which no library gives under costs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple


class Costs(NamedTuple):
    insert: int
    delete: int
    substitute: int


@dataclass(frozen=True)
class Edit:
    operation: str
    """`keep`, `substitute`, `delete` or `insert`."""
    source: str | None
    target: str | None
    cost: int


def distance_table(source: Sequence[str], target: Sequence[str], costs: Costs) -> list[list[int]]:
    table = [[column * costs.insert for column in range(len(target) + 1)]]
    for own in source:
        above, row = table[-1], [table[-1][0] + costs.delete]
        for column, other in enumerate(target):
            across = above[column] + costs.substitute * (own != other)
            row.append(min(across, above[column + 1] + costs.delete, row[-1] + costs.insert))
        table.append(row)
    return table


def alignment(
    source: Sequence[str], target: Sequence[str], costs: Costs, table: Sequence[Sequence[int]]
) -> list[Edit]:
    """One of the cheapest, found from the end. Where there is a choice, it substitutes."""
    edits, row, column = [], len(source), len(target)
    while row or column:
        own, other = source[row - 1] if row else None, target[column - 1] if column else None
        cost = costs.substitute * (own != other)
        if row and column and table[row][column] == table[row - 1][column - 1] + cost:
            edits.append(Edit("keep" if own == other else "substitute", own, other, cost))
            row, column = row - 1, column - 1
        elif row and table[row][column] == table[row - 1][column] + costs.delete:
            edits.append(Edit("delete", own, None, costs.delete))
            row -= 1
        else:
            edits.append(Edit("insert", None, other, costs.insert))
            column -= 1
    return edits[::-1]
