"""This module turns a search's measurements into its choice, and says how sure that is."""

from collections.abc import Sequence
from dataclasses import replace

from pipelines.run.candidates import Candidate, Choice, Measured
from pipelines.run.result import Confirmation
from pipelines.run.search.finalists import Rounds
from pipelines.run.search.screening import Predictions
from tokenizer_training.analysis.intervals import Interval
from tokenizer_training.analysis.recommendation import describe_preference, recommend


def choose_by_ngrams(
    candidates: Sequence[Candidate], predictions: Sequence[Predictions], remark: str
) -> Choice:
    """Choose on the validation split, and confirm the choice on the test split if there is one."""
    validation, *test = predictions
    measured, tokenizers = (
        _screened(candidates, validation),
        {c.name: c.tokenizer for c in candidates},
    )
    best = recommend(validation.scores, tokenizers, validation.bytes_per_token)
    if not (rivals := [name for name in tokenizers if name != best.tokenizer]):
        reason = "It is the only candidate that loses no text."
        return Choice(
            tokenizer=best.tokenizer, method="only_candidate", reason=reason, measured=measured
        )
    sentences = [f"N-gram models chose it from {len(candidates)} tokenizers.", best.tie]
    confirmation = None
    if test:
        rival = min(rivals, key=lambda name: validation.scores[name].value)
        chosen_score = test[0].scores[best.tokenizer]
        gap = test[0].scores[rival] - chosen_score
        confirmation = _confirm(rival, gap.value, gap.interval, chosen_score.value, "ngram")
        sentences.append(f"On the test split, they put {_describe(confirmation)}.")
    return Choice(
        tokenizer=best.tokenizer,
        method="ngram",
        reason=" ".join(filter(None, [*sentences, remark])),
        measured=measured,
        confirmation=confirmation,
    )


def choose_by_models(
    candidates: Sequence[Candidate], reference: Candidate, predicted: Predictions, rounds: Rounds
) -> Choice:
    """Take the recommendation of the confirming round, and put all the scores on one scale."""
    measured, ranking = _screened(candidates, predicted), rounds.confirming
    # Each round is tied to the one before it by a tokenizer that is in both.
    for results in (ranking.results, rounds.first.results if rounds.first else []):
        known = [row for row in results if measured[row.tokenizer].measured_by == "rank"]
        for anchor in known[:1] or [row for row in results if row.tokenizer == reference.name]:
            scale = (measured[anchor.tokenizer].relative_score or 0) / anchor.bits_per_byte
            for row in (row for row in results if row not in known):
                measured[row.tokenizer] = measured[row.tokenizer].with_rank(
                    row, scale * row.bits_per_byte
                )

    leader, second = ranking.results
    chosen, rival = (
        (leader, second) if ranking.recommended == leader.tokenizer else (second, leader)
    )
    interval = second.gap_interval
    if interval and chosen is second:
        interval = replace(interval, low=-interval.high, high=-interval.low)
    gap = rival.bits_per_byte - chosen.bits_per_byte
    confirmation = _confirm(rival.tokenizer, gap, interval, chosen.bits_per_byte, "rank")
    finalists = len((rounds.first or ranking).results)
    reason = (
        f"N-gram models screened {len(candidates)} tokenizers, and small models ranked {finalists} "
        f"of them. {len(chosen.runs)} new seeds each put {_describe(confirmation)}"
    )
    if chosen is second:
        tokenizers = (measured[row.tokenizer].candidate.tokenizer for row in (chosen, rival))
        reason += f", and {describe_preference(*tokenizers)}"
    return Choice(
        tokenizer=chosen.tokenizer,
        method="rank",
        reason=f"{reason}.",
        measured=measured,
        ranking=ranking,
        confirmation=confirmation,
    )


def _screened(candidates: Sequence[Candidate], predicted: Predictions) -> dict[str, Measured]:
    scores = {name: score.value for name, score in predicted.scores.items()}
    return {
        c.name: Measured(
            c, predicted.bytes_per_token[c.name], "ngram", scores[c.name], scores[c.name]
        )
        for c in candidates
    }


def _confirm(
    rival: str, gap: float, interval: Interval | None, chosen_score: float, measured_by: str
) -> Confirmation:
    """Turn a gap in bits per byte into a share of the chosen tokenizer's."""
    if interval:
        interval = replace(
            interval, low=interval.low / chosen_score, high=interval.high / chosen_score
        )
    return Confirmation(
        rival=rival, behind=gap / chosen_score, interval=interval, measured_by=measured_by
    )


def _describe(confirmation: Confirmation) -> str:
    behind, interval = confirmation.behind, confirmation.interval
    gap = f"{confirmation.rival} {abs(behind):.1%} {'behind' if behind >= 0 else 'ahead of'} it"
    if interval is None:
        return f"{gap}, on too little text to rule out chance"
    margin = f"{gap} (±{(interval.high - interval.low) / 2:.1%} at {interval.level:.0%} confidence)"
    return f"{margin}, which may be chance" if interval.low < 0 < interval.high else margin
