"""Rank estimates, lowest first. Those that do not differ significantly are tied."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

from tokenizer_training.analysis.intervals import CONFIDENCE_LEVEL, Estimate, Interval

# A trainer may stop a little short of the requested size, or add a few special tokens.
_MAX_SAME_SIZE_RATIO = 1.1


@dataclass(frozen=True, kw_only=True)
class Standing:
    """A place in a ranking, and the gap to the leader (None for the leader)."""

    place: int
    """Ties share a place, as in 1, 1, 3."""
    gap: float | None = None
    gap_interval: Interval | None = None
    p_value: float | None = None
    """The p-value of the gap, after Holm's correction."""


@dataclass(frozen=True, kw_only=True)
class SizeGroup:
    """Tokenizers whose vocabulary sizes are within a tenth of one another."""

    vocab_size: int
    """The largest size in the group."""
    tokenizers: list[str]
    """Their names, best first."""
    leaders: list[str]
    """The names that share first place."""
    min_vocab_size: int | None = None

    def format_sizes(self) -> str:
        """Format the group's size, or its range, as in `49,152 to 50,257`."""
        sizes = {self.min_vocab_size or self.vocab_size, self.vocab_size}
        return " to ".join(f"{size:,}" for size in sorted(sizes))


def standings(
    estimates: Mapping[str, Estimate], among: Collection[str] | None = None
) -> dict[str, Standing]:
    """Rank the estimates, best first. Those tied with the best remaining one share its place.

    With `among`, only those names are ranked, but the correction still counts every pair.
    """
    order = sorted(estimates, key=lambda name: estimates[name].value)
    # The data picked the leader, so the correction is for every pair that it might have been in.
    gaps = {(a, b): estimates[b] - estimates[a] for a, b in combinations(order, 2)}
    p_values = dict(zip(gaps, holm([gap.p_value for gap in gaps.values()]), strict=True))
    ties = {pair for pair, p in p_values.items() if p is None or p >= 1 - CONFIDENCE_LEVEL}
    order, places = [name for name in order if among is None or name in among], list[int]()
    while rest := order[len(places) :]:
        # Everything ahead of the last tied estimate shares the place too.
        last_tied = max((i for i, name in enumerate(rest) if (rest[0], name) in ties), default=0)
        places += [len(places) + 1] * (1 + last_tied)
    result = {name: Standing(place=1) for name in order[:1]}
    for name, place in zip(order[1:], places[1:], strict=True):
        gap, p = gaps[order[0], name], p_values[order[0], name]
        result[name] = Standing(place=place, gap=gap.value, gap_interval=gap.interval, p_value=p)
    return result


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Apply Holm's correction: `holm([0.01, 0.04, 0.03])` is `[0.03, 0.06, 0.06]`."""
    ascending = sorted((p, index) for index, p in enumerate(p_values) if p is not None)
    corrected: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for rank, (p, index) in enumerate(ascending):
        corrected[index] = highest = min(1.0, max(highest, (len(ascending) - rank) * p))
    return corrected


def is_same_size(*vocab_sizes: int) -> bool:
    """Return whether vocabularies are close enough in size to be compared by any measure."""
    return max(vocab_sizes) <= _MAX_SAME_SIZE_RATIO * min(vocab_sizes)


def group_by_size(vocab_sizes: Mapping[str, int]) -> list[list[str]]:
    """Group the names by about equal vocabulary size, smallest first."""
    groups: list[list[str]] = []
    for name in sorted(vocab_sizes, key=vocab_sizes.__getitem__):
        if not groups or not is_same_size(vocab_sizes[name], vocab_sizes[groups[-1][0]]):
            groups.append([])
        groups[-1].append(name)
    return groups


def standings_by_size(
    estimates: Mapping[str, Estimate], vocab_sizes: Mapping[str, int], *, jointly: bool = False
) -> tuple[list[SizeGroup], dict[str, Standing]]:
    """Rank each tokenizer among those of its size. `jointly` corrects for pairs of all sizes."""
    groups, all_standings = [], dict[str, Standing]()
    for names in group_by_size({name: vocab_sizes[name] for name in estimates}):
        compared = estimates if jointly else {name: estimates[name] for name in names}
        ranked = standings(compared, among=names)
        leaders = [name for name, standing in ranked.items() if standing.place == 1]
        sizes = {"min_vocab_size": vocab_sizes[names[0]], "vocab_size": vocab_sizes[names[-1]]}
        groups.append(SizeGroup(**sizes, tokenizers=list(ranked), leaders=leaders))
        all_standings |= ranked
    return groups, all_standings
