"""This module sums up a run's choice: what each candidate would cost, and three sentences."""

from collections.abc import Mapping, Sequence

from pipelines.compare.result import Measurement
from pipelines.run.candidates import Candidate, Choice, default_candidate
from pipelines.run.result import BaselineGap, SearchedTokenizer, SearchResult
from pipelines.run.search.screening import Screen
from tokenizer_training.analysis.portability import list_runtimes
from tokenizer_training.formatting import join_all
from tokenizer_training.loading.base import BaseTokenizer, VocabTokenizer
from tokenizer_training.progress import Progress

CLOSE_GAP = 0.01
"""A candidate within this share of the best bits per byte is nearly as good."""
_AXES = {
    "vocab_size": "the vocabulary size",
    "pre_tokenizer": "the pre-tokenizer",
    "algorithm": "the algorithm",
}
# A smaller difference would be shown as 0.0%.
_VISIBLE_GAP = 0.0005


def compare_baselines(
    chosen: VocabTokenizer,
    baselines: Sequence[BaseTokenizer],
    measurements: Sequence[Measurement],
    screen: Screen,
    progress: Progress,
) -> list[BaselineGap]:
    """Predict how the run's model would have scored with each baseline that loses no text."""
    rows = {row.tokenizer: row for row in measurements}
    lossless = {
        baseline.name: baseline
        for baseline in baselines
        if isinstance(baseline, VocabTokenizer) and not rows[baseline.name].lossy
    }
    gaps = {}
    if lossless and not rows[chosen.name].lossy:
        scores = screen.predict({chosen.name: chosen, **lossless}, progress)[0].scores
        gaps = {name: scores[name].value / scores[chosen.name].value - 1 for name in lossless}
    return [
        BaselineGap(
            tokenizer=name,
            behind=gaps.get(name),
            bytes_per_token=rows[name].bytes_per_token,
            lossy=rows[name].lossy,
        )
        for name in (baseline.name for baseline in baselines)
    ]


def summarize_choice(
    choice: Choice,
    asked: Sequence[Candidate],
    baselines: list[BaselineGap],
    chosen_row: Measurement,
) -> SearchResult:
    """Return each candidate's gap to the chosen one, what each axis gained, and the answer."""
    default = default_candidate(asked)
    chosen_score = choice.measured[choice.tokenizer].relative_score
    rows = {
        name: SearchedTokenizer(
            tokenizer=name,
            algorithm=entry.candidate.algorithm,
            vocab_size=entry.candidate.tokenizer.vocab_size,
            pre_tokenizer=entry.candidate.pre_tokenizer,
            bits_per_byte=entry.bits_per_byte,
            measured_by=entry.measured_by,
            behind=_ratio_minus_one(entry.relative_score, chosen_score),
            bytes_per_token=entry.bytes_per_token,
            runtimes=list_runtimes(entry.candidate.tokenizer),
        )
        for name, entry in choice.measured.items()
    }
    chosen, gains = rows[choice.tokenizer], _gains_by_axis(choice, default)
    candidates = sorted(rows.values(), key=lambda row: (row.vocab_size, row.behind or 0))
    needs = [_describe_needs(baseline, chosen_row.bytes_per_token) for baseline in baselines]
    if chosen.tokenizer == default.name:
        comparison = "It is the default"
        comparison += f", and it needs {'; '.join(needs)}." if needs else "."
    else:
        needs.insert(
            0, f"{_describe_needs(rows[default.name], chosen.bytes_per_token)}, the default"
        )
        comparison = f"It needs {'; '.join(needs)}."
    return SearchResult(
        candidates=candidates,
        default=default.name,
        gains=gains,
        confirmation=choice.confirmation,
        baselines=baselines,
        answer=[
            _describe_chosen(choice.measured[choice.tokenizer].candidate),
            comparison,
            _describe_gains(gains, candidates),
        ],
    )


def close_sizes(candidates: Sequence[SearchedTokenizer]) -> tuple[int, int]:
    """Return the smallest and the largest size at which a candidate is within 1% of the best."""
    gaps = [(row.vocab_size, 1 + row.behind) for row in candidates if row.behind is not None]
    limit = (1 + CLOSE_GAP) * min(gap for _, gap in gaps)
    sizes = [size for size, gap in gaps if gap <= limit]
    return min(sizes), max(sizes)


def _ratio_minus_one(value: float | None, reference: float | None) -> float | None:
    return value / reference - 1 if value and reference else None


def _gains_by_axis(choice: Choice, default: Candidate) -> dict[str, float]:
    """Go from the default to the chosen tokenizer one axis at a time, and note what each saves."""
    scores = {e.candidate: e.relative_score for e in choice.measured.values() if e.relative_score}
    chosen = choice.measured[choice.tokenizer].candidate
    if chosen not in scores or default not in scores:
        return {}
    sizes = [c for c in scores if c.differs_only_in_size(default)]
    same_size = [c for c in sizes if c.requested_size == chosen.requested_size]
    if chosen.is_domain_baseline and not chosen.differs_only_in_size(default):
        same_size = []  # Its size follows from its algorithm.
    resized = min(same_size or sizes, key=scores.__getitem__)
    wanted = default.algorithm, resized.requested_size, chosen.pre_tokenizer
    recut = next(
        (c for c in scores if (c.algorithm, c.requested_size, c.pre_tokenizer) == wanted), resized
    )
    path = [scores[candidate] for candidate in (default, resized, recut, chosen)]
    steps = zip(_AXES, path[:-1], path[1:], strict=True)
    return {axis: (before - after) / path[0] for axis, before, after in steps}


def _describe_chosen(chosen: Candidate) -> str:
    return (
        f"Use {chosen.name}: {chosen.title} with {chosen.tokenizer.vocab_size:,} tokens "
        f"(pre-tokenizer: {chosen.pre_tokenizer})."
    )


def _describe_needs(other: SearchedTokenizer | BaselineGap, bytes_per_token: float | None) -> str:
    """Return a phrase such as "about 2% fewer bits per byte and 20% more tokens than gpt2"."""
    needs = []
    if other.behind is not None:
        needs.append(f"{_more_or_fewer(1 / (1 + other.behind) - 1, 'about ')} bits per byte")
    if (tokens := _ratio_minus_one(other.bytes_per_token, bytes_per_token)) is not None:
        needs.append(f"{_more_or_fewer(tokens)} tokens")
    remark = " (which loses text)" if isinstance(other, BaselineGap) and other.lossy else ""
    return f"{join_all(needs, 'and') or 'more tokens'} than {other.tokenizer}{remark}"


def _more_or_fewer(change: float, hedge: str = "") -> str:
    if abs(change) < _VISIBLE_GAP:
        return "no more"
    digits = 0 if abs(change) >= 0.095 else 1
    return f"{hedge}{abs(change):.{digits}%} {'more' if change > 0 else 'fewer'}"


def _describe_gains(gains: Mapping[str, float], candidates: Sequence[SearchedTokenizer]) -> str:
    if not gains or sum(row.behind is not None for row in candidates) < 2:
        return "No other candidate has a score to compare it with."
    ordered = sorted(gains, key=gains.__getitem__, reverse=True)
    if axes := [axis for axis in ordered if gains[axis] >= _VISIBLE_GAP]:
        others = join_all([f"{_AXES[axis]} {gains[axis]:.1%}" for axis in axes[1:]], "and")
        most = f"{_AXES[axes[0]].capitalize()} mattered most: it saved {gains[axes[0]]:.1%}"
        return f"{most}, and {others}." if others else f"{most}."
    smallest, largest = close_sizes(candidates)
    sizes = f", and sizes from {smallest:,} to {largest:,} are within {CLOSE_GAP:.0%} of the best"
    return f"No other choice did clearly better{sizes if smallest < largest else ''}."
