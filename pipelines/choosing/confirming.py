"""Confirm a choice against its rivals, on text or seeds that did not select it."""

from collections.abc import Sequence
from dataclasses import replace

from pipelines.choosing.result import Confirmation
from pipelines.choosing.search import Search
from pipelines.rank.result import RankResult
from tokenizer_training.analysis.intervals import Interval
from tokenizer_training.formatting import join_all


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


def confirm_by_models(ranking: RankResult) -> Confirmation:
    """Compare the tokenizer that a ranking of two recommends with the other."""
    chosen, rival = ranking.results
    interval = rival.gap_interval
    if ranking.recommended == rival.tokenizer:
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


def describe_test(confirmations: Sequence[Confirmation]) -> str:
    """Say what the n-grams predict on the test split."""
    if not confirmations:
        return ""
    return (
        f"On the test split, n-grams predict that {describe_gaps(confirmations)}. A real model's "
        "gaps can differ from theirs by a few percent."
    )


def describe_gaps(confirmations: Sequence[Confirmation]) -> str:
    """Return a clause such as "a is 2.1% ±0.4% ahead of b and 0.2% ±0.4% behind c"."""
    gaps = []
    for row in confirmations:
        margin = f" ±{(row.interval.high - row.interval.low) / 2:.1%}" if row.interval else ""
        side = "ahead of" if row.behind >= 0 else "behind"
        is_clear = row.interval and not row.interval.low <= 0 <= row.interval.high
        doubt = "" if is_clear else " (which may be chance)"
        gaps.append(f"{abs(row.behind):.1%}{margin} {side} {row.rival}{doubt}")
    return f"{confirmations[0].tokenizer} is {join_all(gaps, 'and')}"
