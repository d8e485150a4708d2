"""`explain distance`"""

from collections.abc import Sequence
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from pipelines.explain.result import MAX_ALIGNED_LENGTH, DistanceResult, Edit
from tokenizer_training.errors import UserError, require_unicode
from tokenizer_training.loading.arguments import PathOrId, load_tokenizers

_HIGHEST_COST = 1_000_000


def explain_distance(
    source: str,
    target: str,
    *,
    tokenizer: PathOrId | None = None,
    insert_cost: int = 1,
    delete_cost: int = 1,
    substitute_cost: int = 2,
) -> DistanceResult:
    """The minimum edit distance, over characters or tokens. Past 500 of them, only the distance."""
    costs = EditCosts(insert_cost, delete_cost, substitute_cost)
    for name, cost in costs._asdict().items():
        if not 0 <= cost <= _HIGHEST_COST:
            raise UserError(f"--{name}-cost must be from 0 to {_HIGHEST_COST:,}, not {cost}.")
    require_unicode("The text", source + target)
    sequences, splitter = [list(source), list(target)], None
    if tokenizer is not None:
        splitter, *others = load_tokenizers(tokenizer)
        if others:
            raise UserError(f"{tokenizer} holds several tokenizers. Give the folder of one.")
        sequences = [[piece.text for piece in splitter.tokenize(text)] for text in (source, target)]
    own, other = sequences
    table = (
        distance_table(own, other, costs)
        if max(map(len, sequences)) <= MAX_ALIGNED_LENGTH
        else None
    )
    return DistanceResult(
        distance=table[-1][-1] if table else Levenshtein.distance(own, other, weights=costs),
        tokenizer=splitter.name if splitter else None,
        lossy=bool(splitter and not all(map(splitter.round_trips, (source, target)))),
        source=own,
        target=other,
        steps=alignment(own, other, costs, table) if table else None,
        table=table,
    )


class EditCosts(NamedTuple):
    insert: int
    delete: int
    substitute: int


def distance_table(
    source: Sequence[str], target: Sequence[str], costs: EditCosts
) -> list[list[int]]:
    table = [[column * costs.insert for column in range(len(target) + 1)]]
    for own in source:
        above, row = table[-1], [table[-1][0] + costs.delete]
        for column, other in enumerate(target):
            across = above[column] + costs.substitute * (own != other)
            row.append(min(across, above[column + 1] + costs.delete, row[-1] + costs.insert))
        table.append(row)
    return table


def alignment(
    source: Sequence[str], target: Sequence[str], costs: EditCosts, table: Sequence[Sequence[int]]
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
