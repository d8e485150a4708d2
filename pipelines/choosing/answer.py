"""Sum up a run's choice: what each candidate and baseline would cost, and three sentences."""

import math
from collections.abc import Mapping, Sequence

from pipelines.choosing.candidates import Candidate
from pipelines.choosing.choose import Choice
from pipelines.choosing.result import BaselineGap, SearchedTokenizer, SearchResult
from pipelines.choosing.search import NgramPredictor, TargetModel
from pipelines.training.plan import Plan
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.formatting import join_all
from tokenizer_training.loading.base import AbstractTokenizer, VocabTokenizer
from tokenizer_training.runtimes.portability import list_runtimes

CLOSE_GAP = 0.01
"""The share of the best bits per byte within which a candidate is nearly as good."""
_AXES = {
    "vocab_size": "the vocabulary size",
    "pre_tokenizer": "the pre-tokenizer",
    "algorithm": "the algorithm",
}
# A smaller difference would be shown as 0.0%.
_VISIBLE_GAP = 0.0005
# Estimates of wider gaps have been twice too large.
_ROUGH_GAP = 0.15


def summarize_choice(
    choice: Choice, plan: Plan, others: Sequence[AbstractTokenizer], unseen_text: Corpus
) -> SearchResult:
    """Return the gaps of the candidates and the `others`, what each axis gained, and the answer."""
    default, baselines = choice.default, _compare_baselines(choice, plan, others, unseen_text)
    chosen_score = choice.scores[choice.name].relative
    rows = {
        name: SearchedTokenizer(
            tokenizer=name,
            algorithm=entry.candidate.algorithm,
            vocab_size=entry.candidate.tokenizer.vocab_size,
            pre_tokenizer=entry.candidate.pre_tokenizer,
            bits_per_byte=entry.bits_per_byte,
            measured_by=entry.measured_by,
            behind=_ratio_minus_one(entry.relative, chosen_score),
            bytes_per_token=entry.bytes_per_token,
            runtimes=list_runtimes(entry.candidate.tokenizer),
        )
        for name, entry in choice.scores.items()
    }
    candidates = sorted(rows.values(), key=lambda row: (row.vocab_size, row.behind or 0))
    gains = _gains_by_axis(choice)
    is_usual = default.algorithm == "bpe" and choice.setup.options.vocab_size == ("auto",)
    return SearchResult(
        candidates=candidates,
        default=default.name,
        gains=gains,
        confirmations=list(choice.confirmations),
        baselines=baselines,
        answer=[
            _describe_chosen(choice.chosen),
            _describe_savings(choice, rows, baselines, is_usual),
            _describe_gains(gains, candidates),
        ],
    )


def _compare_baselines(
    choice: Choice, plan: Plan, baselines: Sequence[AbstractTokenizer], unseen_text: Corpus
) -> list[BaselineGap]:
    """Compare each baseline with the chosen tokenizer, on text that none of them was trained on."""
    setup, comparison = choice.setup, choice.comparison
    chosen, train = choice.chosen.tokenizer, setup.splits.train
    rows = comparison.rows_of(comparison.domains[0])[-len(baselines) :] if baselines else []
    lossless = {
        row.tokenizer: baseline
        for baseline, row in zip(baselines, rows, strict=True)
        if isinstance(baseline, VocabTokenizer) and not row.lossy
    }
    gaps = {}
    if lossless and not chosen.is_lossy_by_design:
        target = TargetModel(plan, chosen.vocab_size, setup.config.budget, train.bytes)
        # With the candidates' own reference, one baseline's prediction cannot move another's.
        most_epochs = max(
            target.epochs(entry.candidate.tokenizer.vocab_size, entry.bytes_per_token or 1)
            for entry in choice.scores.values()
        )
        work = setup.output.work / "baselines"
        predictor = NgramPredictor(target, train, [unseen_text], setup.config.seed, work)
        tokenizers = {chosen.name: chosen, **lossless}
        scores = predictor.predict(tokenizers, setup.progress, most_epochs)[0].scores
        gaps = {name: scores[name].value / scores[chosen.name].value - 1 for name in lossless}
    return [
        BaselineGap(
            tokenizer=row.tokenizer,
            behind=gaps.get(row.tokenizer),
            bytes_per_token=row.bytes_per_token,
            lossy=row.lossy,
        )
        for row in rows
    ]


def close_sizes(candidates: Sequence[SearchedTokenizer]) -> tuple[int, int]:
    """Return the smallest and the largest size at which a candidate is within 1% of the best."""
    gaps = [(row.vocab_size, 1 + row.behind) for row in candidates if row.behind is not None]
    limit = (1 + CLOSE_GAP) * min(gap for _, gap in gaps)
    sizes = [size for size, gap in gaps if gap <= limit]
    return min(sizes), max(sizes)


def _ratio_minus_one(value: float | None, reference: float | None) -> float | None:
    return value / reference - 1 if value and reference else None


def _gains_by_axis(choice: Choice) -> dict[str, float]:
    """Go from the default to the chosen tokenizer one axis at a time, and note what each saves."""
    scores = {e.candidate: e.relative for e in choice.scores.values() if e.relative}
    chosen, default = choice.chosen, choice.default
    if chosen not in scores or default not in scores:
        return {}
    sizes = [c for c in scores if c.differs_only_in_size(default)]
    if chosen.is_domain_baseline and chosen not in sizes:  # Its size is part of its algorithm.
        resized = min(sizes, key=scores.__getitem__)
    else:
        size = chosen.tokenizer.vocab_size
        resized = min(sizes, key=lambda c: abs(math.log(c.tokenizer.vocab_size / size)))
    wanted = default.algorithm, resized.requested_size, chosen.pre_tokenizer
    with_profile = next(
        (c for c in scores if (c.algorithm, c.requested_size, c.pre_tokenizer) == wanted), resized
    )
    path = [scores[candidate] for candidate in (default, resized, with_profile, chosen)]
    steps = zip(_AXES, path[:-1], path[1:], strict=True)
    return {axis: (before - after) / path[0] for axis, before, after in steps}


def _describe_chosen(chosen: Candidate) -> str:
    return (
        f"Use {chosen.name}: {chosen.title} with {chosen.tokenizer.vocab_size:,} tokens "
        f"(pre-tokenizer: {chosen.pre_tokenizer})."
    )


def _describe_savings(
    choice: Choice,
    rows: Mapping[str, SearchedTokenizer],
    baselines: Sequence[BaselineGap],
    has_usual_default: bool,
) -> str:
    """Compare the chosen tokenizer with the default, or else the next best, and the baselines."""
    chosen, default = rows[choice.name], rows[choice.default.name]
    others = [row for row in rows.values() if row is not chosen and row.behind is not None]
    start, needs = "It", []
    if chosen is not default:
        label = ", the usual default" if has_usual_default else ""
        needs.append(_describe_needs(default, chosen.bytes_per_token) + label)
    elif others:
        start = "It is the usual default, and it" if has_usual_default else "It"
        next_best = min(others, key=lambda row: row.behind or 0)
        needs.append(f"{_describe_needs(next_best, chosen.bytes_per_token)}, the next best")
    # The baselines were measured on the comparison's text.
    compared = next(r for r in choice.comparison.results if r.tokenizer == chosen.tokenizer)
    needs += [_describe_needs(baseline, compared.bytes_per_token) for baseline in baselines]
    if not needs:
        return "To compare it with a tokenizer that you have, add --baseline."
    return f"{start} needs {'; '.join(needs)}."


def _describe_needs(other: SearchedTokenizer | BaselineGap, bytes_per_token: float | None) -> str:
    """Return a phrase such as "about 2% fewer bits per byte and 20% more tokens than gpt2"."""
    needs = []
    if other.behind is not None:
        change, hedge = 1 / (1 + other.behind) - 1, "about "
        if abs(change) > _ROUGH_GAP:
            change, hedge = round(change, 1), "very roughly "
        needs.append(f"{_more_or_fewer(change, hedge)} bits per byte")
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
    if sum(row.behind is not None for row in candidates) < 2:
        return "No other candidate has a score that can be compared with its own."
    ordered = sorted(gains, key=gains.__getitem__, reverse=True)
    if ordered and gains[ordered[0]] >= _VISIBLE_GAP:
        first, *others = (axis for axis in ordered if abs(gains[axis]) >= _VISIBLE_GAP)
        effects = [f"it saved {gains[first]:.1%}"]
        effects += [
            f"{_AXES[axis]} {'saved' if gains[axis] > 0 else 'cost'} {abs(gains[axis]):.1%}"
            for axis in others
        ]
        return f"{_AXES[first].capitalize()} mattered most: {join_all(effects, 'and')}."
    smallest, largest = close_sizes(candidates)
    sizes = f", and sizes from {smallest:,} to {largest:,} are within {CLOSE_GAP:.0%} of the best"
    return f"No other choice did clearly better{sizes if smallest < largest else ''}."
