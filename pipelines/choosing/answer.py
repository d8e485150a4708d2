"""Sum up a run's choice: what each candidate and baseline would cost, and three sentences."""

import math
from collections.abc import Mapping, Sequence

from pipelines.choosing.candidates import Candidate
from pipelines.choosing.choose import CandidateScore, Choice
from pipelines.choosing.result import (
    BaselineGap,
    SearchedTokenizer,
    SearchResult,
    SizeEstimate,
    SizePlan,
)
from pipelines.choosing.search import NgramPredictor, TargetModel
from pipelines.training.plan import Plan
from pipelines.training.result import PretrainResult
from tokenizer_training.analysis.prediction import GAP_MARGIN, gap_range
from tokenizer_training.analysis.standings import is_same_size
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.formatting import abbreviate, format_bytes
from tokenizer_training.loading.base import AbstractTokenizer, VocabTokenizer
from tokenizer_training.runtimes.portability import list_runtimes

CLOSE_GAP = 0.01
"""A candidate that needs at most this share more bits per byte is nearly as good."""
_MIN_SAVED_BY_PHRASES = 0.05
_AXES = {
    "vocab_size": "vocabulary size",
    "pre_tokenizer": "pre-tokenizer",
    "algorithm": "algorithm",
}


def summarize_choice(
    choice: Choice, model: PretrainResult, others: Sequence[AbstractTokenizer], text: Corpus
) -> SearchResult:
    """Return the gaps of the candidates and the `others`, what each axis gained, and the answer.

    `text` is that of the comparison, so that every table counts the same tokens.
    """
    default, baselines = choice.default, _compare_baselines(choice, model.plan, others, text)
    chosen_score, chunks = choice.scores[choice.name].relative, list(text.chunks())
    rows, unscored = {}, {c.name: CandidateScore(c) for c in choice.unscored}
    for name, entry in (choice.scores | unscored).items():
        tokenizer = entry.candidate.tokenizer
        tokens = sum(map(len, tokenizer.chunk_ids(chunks)))
        rows[name] = SearchedTokenizer(
            tokenizer=name,
            algorithm=entry.candidate.algorithm,
            vocab_size=tokenizer.vocab_size,
            pre_tokenizer=entry.candidate.pre_tokenizer,
            bits_per_byte=entry.bits_per_byte,
            measured_by=entry.measured_by,
            behind=(gap := _ratio_minus_one(entry.relative, chosen_score)),
            behind_range=None if gap is None or name == choice.name else gap_range(gap),
            bytes_per_token=text.bytes / tokens if tokens else None,
            runtimes=list_runtimes(tokenizer),
        )
    saved = None
    for name in unscored:
        saved = 1 - (rows[choice.name].bytes_per_token or 1) / (rows[name].bytes_per_token or 1)
        if saved < _MIN_SAVED_BY_PHRASES:
            saved = None
            del rows[name]
    candidates = sorted(rows.values(), key=lambda row: (row.vocab_size, row.behind or 0))
    gains, savings = _gains_by_axis(choice), _describe_savings(choice, rows, baselines)
    if plan := choice.setup.plan_for:
        answer = [
            _describe_chosen(choice.chosen, plan.parameters, plan.train_bytes),
            f"{_describe_size(plan)} {savings}".rstrip(),
            _describe_text(plan, choice),
        ]
    else:
        answer = [
            _describe_chosen(
                choice.chosen, model.plan.parameters(0), model.epochs * model.corpus.train_bytes
            ),
            savings or "To compare it with a tokenizer that you have, add --baseline.",
            _describe_gains(gains, candidates, choice.chosen.algorithm),
        ]
    return SearchResult(
        candidates=candidates,
        default=default.name,
        gains=gains,
        confirmations=list(choice.confirmations),
        baselines=baselines,
        answer=answer,
        saved_by_superbpe=saved,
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
        # N-grams on so little text would misjudge another size for a planned model.
        if not setup.plan_for or is_same_size(chosen.vocab_size, baseline.vocab_size)
    }
    gaps = {}
    if lossless and not chosen.is_lossy_by_design:
        own = TargetModel(plan, chosen.vocab_size, setup.config.budget, train.bytes)
        target = setup.plan_for or own
        # With the candidates' own reference, one baseline's prediction cannot move another's.
        most_epochs = max(
            target.epochs(entry.candidate.tokenizer.vocab_size, entry.bytes_per_token or 1)
            for entry in choice.scores.values()
        )
        tokenizers = {chosen.name: chosen, **lossless}
        predictor = NgramPredictor(setup, [unseen_text])
        scores = predictor.predict(tokenizers, target, most_epochs)[0].scores
        gaps = {name: scores[name].value / scores[chosen.name].value - 1 for name in lossless}
    return [
        BaselineGap(
            tokenizer=row.tokenizer,
            behind=(gap := gaps.get(row.tokenizer)),
            behind_range=None if gap is None else gap_range(gap),
            bytes_per_token=row.bytes_per_token,
            lossy=row.lossy,
        )
        for row in rows
    ]


def close_sizes(candidates: Sequence[SearchedTokenizer | SizeEstimate]) -> str:
    """Name the sizes that are estimated within 1% of the chosen one, as in `2,048 to 8,192`."""
    sizes = [r.vocab_size for r in candidates if r.behind is not None and r.behind <= CLOSE_GAP]
    return " to ".join(f"{size:,}" for size in sorted({min(sizes), max(sizes)})) if sizes else ""


def format_parameters(count: int) -> str:
    """Write a model's size as people do, such as `125M` or `7B`."""
    return abbreviate(count).replace("G", "B")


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


def _describe_chosen(chosen: Candidate, parameters: int, train_bytes: float) -> str:
    return (
        f"Use {chosen.name}: {chosen.title} with {chosen.tokenizer.vocab_size:,} tokens "
        f"(pre-tokenizer: {chosen.pre_tokenizer}), for a model of {format_parameters(parameters)} "
        f"parameters that trains on {format_roughly(train_bytes)}."
    )


def format_roughly(size: float) -> str:
    """Write an estimated amount of text to two digits."""
    return format_bytes(float(f"{size:.2g}"))


def _describe_size(plan: SizePlan) -> str:
    """Say how far the size was measured, and which others would do."""
    close = close_sizes(plan.sizes)
    others = f", and sizes from {close} should do nearly as well" if " to " in close else ""
    return (
        f"This text was measured up to {plan.measured_vocab_size:,} tokens. What that means for "
        f"such a model is extrapolated{others}."
    )


def _describe_text(plan: SizePlan, choice: Choice) -> str:
    """Say whether the tokenizer had enough text for its size, and if not, how much would do."""
    size, options = choice.chosen.tokenizer.vocab_size, choice.setup.options
    corpus_bytes = choice.setup.splits.train.bytes
    if plan.needed_bytes <= min(corpus_bytes, int(options.sample_bytes)) or (
        choice.chosen.is_domain_baseline
    ):
        return "The corpus has enough text to train a tokenizer of that size."
    needed = format_roughly(plan.needed_bytes)
    if plan.needed_bytes <= corpus_bytes:
        return (
            f"Its sample is thin for that size. --sample-bytes {needed.replace(' ', '')} would do."
        )
    fault = f"too thin for the {plan.vocab_size:,} tokens that were planned"
    if size >= plan.vocab_size:
        fault = "thin for that size, so many tokens are rare in it"
    return f"The corpus of {format_roughly(corpus_bytes)} is {fault}. About {needed} would do."


def _describe_savings(
    choice: Choice, rows: Mapping[str, SearchedTokenizer], baselines: Sequence[BaselineGap]
) -> str:
    """Compare the chosen tokenizer with the default, or else its main rival, and the baselines."""
    chosen, default = rows[choice.name], rows[choice.default.name]
    others = [row for row in rows.values() if row is not chosen and row.behind is not None]
    is_usual = default.algorithm == "bpe" and choice.setup.options.vocab_size == ("auto",)
    start, needs = "It", []
    if chosen is not default:
        needs.append(_describe_needs(default, chosen, "the usual default" if is_usual else ""))
    elif others and not choice.setup.plan_for:
        start = "It is the usual default, and it" if is_usual else "It"
        rival = min(others, key=lambda row: row.behind or 0)
        needs.append(_describe_needs(rival, chosen, "its closest rival"))
    needs += [_describe_needs(b, chosen, "which loses text" if b.lossy else "") for b in baselines]
    return f"{start} needs {'; '.join(needs)}." if needs else ""


def _describe_needs(
    other: SearchedTokenizer | BaselineGap, chosen: SearchedTokenizer, remark: str
) -> str:
    """Return a phrase such as "20% more tokens than gpt2, and about the same bits per byte"."""
    tokens = _ratio_minus_one(other.bytes_per_token, chosen.bytes_per_token)
    more = "more" if tokens is None else _more_or_fewer(tokens)
    parts = [f"{more} tokens than {other.tokenizer}", remark]
    if other.behind is not None and (span := other.behind_range):
        usual, low, high = (1 / (1 + gap) - 1 for gap in (other.behind, span.high, span.low))
        bits = f"about {_more_or_fewer(usual, 0)} bits per byte ({low:+z.0%} to {high:+z.0%})"
        is_close = abs(other.behind) <= GAP_MARGIN
        parts.append(f"and {'about the same bits per byte' if is_close else bits}")
    return ", ".join(filter(None, parts))


def _more_or_fewer(change: float, decimals: int = 1) -> str:
    percent = round(100 * abs(change), decimals if abs(change) < 0.095 else 0)
    return f"{percent:g}% {'more' if change > 0 else 'fewer'}" if percent else "no more"


def _describe_gains(
    gains: Mapping[str, float], candidates: Sequence[SearchedTokenizer], algorithm: str
) -> str:
    if sum(row.behind is not None for row in candidates) < 2:
        return "No other candidate has a score that can be compared with its own."
    start = "No other choice did clearly better"
    if gains and gains[axis := max(gains, key=gains.__getitem__)] > GAP_MARGIN:
        start = f"The {_AXES[axis]} mattered most"
    close = close_sizes([row for row in candidates if row.algorithm == algorithm])
    return f"{start}, and sizes from {close} do nearly as well." if " to " in close else f"{start}."
