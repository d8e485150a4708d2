"""`explain distance`"""

from rapidfuzz.distance import Levenshtein

from pipelines.results.explanations import DistanceResult
from tokenizer_training.analysis.alignment import Costs, alignment, distance_table
from tokenizer_training.errors import UserError, require_unicode
from tokenizer_training.loading.arguments import Location, load_tokenizers

LONGEST_ALIGNED = 500
_HIGHEST_COST = 1_000_000


def explain_distance(
    source: str,
    target: str,
    *,
    tokenizer: Location | None = None,
    insert_cost: int = 1,
    delete_cost: int = 1,
    substitute_cost: int = 2,
) -> DistanceResult:
    """The minimum edit distance, over characters or tokens. Past 500 of them, only the distance."""
    costs = Costs(insert_cost, delete_cost, substitute_cost)
    for name, cost in costs._asdict().items():
        if not 0 <= cost <= _HIGHEST_COST:
            raise UserError(f"--{name}-cost must be from 0 to {_HIGHEST_COST:,}, not {cost}.")
    require_unicode("The text", source + target)
    sides, splitter = [list(source), list(target)], None
    if tokenizer is not None:
        splitter, *others = load_tokenizers(tokenizer)
        if others:
            raise UserError(f"{tokenizer} holds several tokenizers. Give the folder of one.")
        sides = [[piece.text for piece in splitter.pieces(text)] for text in (source, target)]
    own, other = sides
    table = distance_table(own, other, costs) if max(map(len, sides)) <= LONGEST_ALIGNED else None
    return DistanceResult(
        distance=table[-1][-1] if table else Levenshtein.distance(own, other, weights=costs),
        tokenizer=splitter.name if splitter else None,
        lossy=bool(splitter and not all(map(splitter.round_trips, (source, target)))),
        source=own,
        target=other,
        steps=alignment(own, other, costs, table) if table else None,
        table=table,
    )
