"""Confirm a choice against its rivals, on text or seeds that did not select it."""

from collections.abc import Sequence
from dataclasses import replace

from pipelines.choosing.result import Confirmation
from pipelines.choosing.search import Search
from pipelines.rank.result import RankResult
from tokenizer_training.analysis.intervals import Interval


def confirm_on_test(found: Search, name: str, rivals: Sequence[str]) -> list[Confirmation]:
    """Compare a tokenizer with each rival by n-grams on the test split, if there is one."""
    if found.test is None:
        return []
    scores = found.test.scores
    gaps = {rival: scores[rival] - scores[name] for rival in rivals if rival != name}
    return [
        _as_share(name, rival, gap.value, gap.interval, scores[name].value, "ngram")
        for rival, gap in gaps.items()
    ]


def confirm_by_models(ranking: RankResult, name: str | None = None) -> Confirmation:
    """Compare one tokenizer of a ranking of two, by default the recommended, with the other."""
    chosen, rival = ranking.results
    interval = rival.gap_interval
    if (name or ranking.recommended) == rival.tokenizer:
        chosen, rival = rival, chosen
        interval = interval and replace(interval, low=-interval.high, high=-interval.low)
    gap = rival.bits_per_byte - chosen.bits_per_byte
    return _as_share(chosen.tokenizer, rival.tokenizer, gap, interval, chosen.bits_per_byte, "rank")


def _as_share(
    name: str, rival: str, gap: float, interval: Interval | None, score: float, measured_by: str
) -> Confirmation:
    """Turn a gap in bits per byte into a share of `score`."""
    if interval:
        interval = replace(interval, low=interval.low / score, high=interval.high / score)
    return Confirmation(
        tokenizer=name, rival=rival, behind=gap / score, interval=interval, measured_by=measured_by
    )


def describe_lead(row: Confirmation) -> str:
    """Return a clause such as "it is 2.1% ±0.4% ahead of b", or say that there is no clear lead."""
    if row.interval is None or not row.is_significant:
        return f"it cannot be told apart from {row.rival}"
    margin = (row.interval.high - row.interval.low) / 2
    return f"it is {row.behind:.1%} ±{margin:.1%} ahead of {row.rival}"
