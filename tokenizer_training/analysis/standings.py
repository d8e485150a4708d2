"""Who is ahead, where lower is better, and who cannot be told from the leader."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

from tokenizer_training.analysis.intervals import LEVEL, Estimate, Interval
from tokenizer_training.formatting import join_names

# A trainer may stop a little short of the size asked for, or add a few special tokens.
_SAME_SIZE = 1.1


@dataclass(frozen=True, kw_only=True)
class Standing:
    place: int
    """Shared by those that are not distinguished, as in 1, 1, 3."""
    gap: float | None = None
    """To the leader. It and the rest are None for the leader itself."""
    gap_interval: Interval | None = None
    p_value: float | None = None
    """Of the gap, Holm-corrected."""


@dataclass(frozen=True, kw_only=True)
class SizeGroup:
    """Tokenizers whose vocabularies are within a tenth of one another."""

    vocab_size: int
    """The largest of them."""
    tokenizers: list[str]
    """The best first."""
    leaders: list[str]
    """Those that share first place."""


def standings(
    estimates: Mapping[str, Estimate], among: Collection[str] | None = None
) -> dict[str, Standing]:
    """The best first. Below first place, each place is found as the first is, among the rest.

    Given `among`, only those are placed, though the correction still counts all.
    """
    order = sorted(estimates, key=lambda name: estimates[name].value)
    # The data picked the leader, so the correction is for every pair that it might have been in.
    gaps = {(a, b): estimates[b] - estimates[a] for a, b in combinations(order, 2)}
    p_values = dict(zip(gaps, holm([gap.p_value for gap in gaps.values()]), strict=True))
    equals = {pair for pair, p in p_values.items() if p is None or p >= 1 - LEVEL}
    order, places = [name for name in order if among is None or name in among], list[int]()
    while rest := order[len(places) :]:
        # Whoever is ahead of one that shares the place shares it too.
        tied = max((n for n, name in enumerate(rest) if (rest[0], name) in equals), default=0)
        places += [len(places) + 1] * (1 + tied)
    found = {name: Standing(place=1) for name in order[:1]}
    for name, place in zip(order[1:], places[1:], strict=True):
        gap, p_value = gaps[order[0], name], p_values[order[0], name]
        found[name] = Standing(
            place=place, gap=gap.value, gap_interval=gap.interval, p_value=p_value
        )
    return found


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """`holm([0.01, 0.04, 0.03])` is `[0.03, 0.06, 0.06]`."""
    known = sorted((p, number) for number, p in enumerate(p_values) if p is not None)
    corrected: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for done, (p, number) in enumerate(known):
        corrected[number] = highest = min(1.0, max(highest, (len(known) - done) * p))
    return corrected


def by_size(vocab_sizes: Mapping[str, int]) -> list[list[str]]:
    """Names in groups of about one vocabulary size, the smallest first."""
    groups: list[list[str]] = []
    for name in sorted(vocab_sizes, key=vocab_sizes.__getitem__):
        if not groups or vocab_sizes[name] > _SAME_SIZE * vocab_sizes[groups[-1][0]]:
            groups.append([])
        groups[-1].append(name)
    return groups


def standings_by_size(
    estimates: Mapping[str, Estimate], vocab_sizes: Mapping[str, int], *, jointly: bool = False
) -> tuple[list[SizeGroup], dict[str, Standing]]:
    """Each tokenizer stands among those of its own size. `jointly`, the tests are those of all."""
    groups, found = [], dict[str, Standing]()
    for names in by_size({name: vocab_sizes[name] for name in estimates}):
        own = standings(estimates if jointly else {name: estimates[name] for name in names}, names)
        leaders = [name for name, standing in own.items() if standing.place == 1]
        groups.append(
            SizeGroup(vocab_size=vocab_sizes[names[-1]], tokenizers=list(own), leaders=leaders)
        )
        found |= own
    return groups, found


def describe_size_groups(groups: Sequence[SizeGroup]) -> list[str]:
    """A sentence for each size at which there was a contest."""
    return [
        f"At {group.vocab_size:,} tokens, {join_names(group.leaders, 4)} "
        + ("leads." if len(group.leaders) == 1 else "share first place.")
        for group in groups
        if len(group.tokenizers) > 1
    ]
