"""Find the minimum edit distance between two texts, with its table and alignment."""

from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from pipelines import keywords
from pipelines.explain.result import MAX_ALIGNED_LENGTH, DistanceResult, Edit
from pipelines.models.arguments import load_tokenizer
from tokenizer_training.errors import UserError, require_unicode
from tokenizer_training.loading.arguments import TokenizerLike

_MAX_COST = 1_000_000


class _Costs(NamedTuple):
    insert: int
    delete: int
    substitute: int


@keywords.public
def explain_distance(
    source: str,
    target: str,
    *,
    tokenizer: TokenizerLike | None = None,
    insert_cost: int = 1,
    delete_cost: int = 1,
    substitute_cost: int = 2,
) -> DistanceResult:
    """Return the minimum edit distance, with its alignment and table for lengths up to 500.

    Args:
        source: The text to edit.
        target: The text that it should become.
        tokenizer: A tokenizer whose tokens are edited. By default characters are.
        insert_cost: The cost of an insertion.
        delete_cost: The cost of a deletion.
        substitute_cost: The cost of a substitution.

    Example:
        >>> subwordlab.explain_distance("intention", "execution").distance
    """
    costs = _Costs(insert_cost, delete_cost, substitute_cost)
    for name, cost in costs._asdict().items():
        if not 0 <= cost <= _MAX_COST:
            raise UserError(f"--{name}-cost must be from 0 to {_MAX_COST:,}, not {cost}.")
    require_unicode("The text", source + target)
    before, after, loaded = list(source), list(target), None
    if tokenizer is not None:
        loaded = load_tokenizer(tokenizer)
        before = [token.text for token in loaded.tokenize(source)]
        after = [token.text for token in loaded.tokenize(target)]
    is_short = max(len(before), len(after)) <= MAX_ALIGNED_LENGTH
    table = _distance_table(before, after, costs) if is_short else None
    return DistanceResult(
        distance=table[-1][-1] if table else Levenshtein.distance(before, after, weights=costs),
        tokenizer=loaded.name if loaded else None,
        lossy=bool(loaded and not all(map(loaded.round_trips, (source, target)))),
        source=before,
        target=after,
        steps=_align(before, after, costs, table) if table else None,
        table=table,
        note=loaded.note if loaded else None,
    )


def _distance_table(source: list[str], target: list[str], costs: _Costs) -> list[list[int]]:
    table = [[column * costs.insert for column in range(len(target) + 1)]]
    for old in source:
        above, row = table[-1], [table[-1][0] + costs.delete]
        for column, new in enumerate(target):
            diagonal = above[column] + (0 if old == new else costs.substitute)
            row.append(min(diagonal, above[column + 1] + costs.delete, row[-1] + costs.insert))
        table.append(row)
    return table


def _align(
    source: list[str], target: list[str], costs: _Costs, table: list[list[int]]
) -> list[Edit]:
    """Trace one of the cheapest alignments back through the table, preferring substitutions."""
    edits, row, column = [], len(source), len(target)
    while row or column:
        old, new = source[row - 1] if row else None, target[column - 1] if column else None
        cost = 0 if old == new else costs.substitute
        if row and column and table[row][column] == table[row - 1][column - 1] + cost:
            edits.append(Edit("keep" if old == new else "substitute", old, new, cost))
            row, column = row - 1, column - 1
        elif row and table[row][column] == table[row - 1][column] + costs.delete:
            edits.append(Edit("delete", old, None, costs.delete))
            row -= 1
        else:
            edits.append(Edit("insert", None, new, costs.insert))
            column -= 1
    return edits[::-1]
