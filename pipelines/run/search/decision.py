"""This module turns a search's measurements into its choice, and says how sure that is."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from pipelines.rank.result import RankResult
from pipelines.run.candidates import Candidate, Choice, Measured
from pipelines.run.result import Confirmation
from pipelines.run.search.finalists import Rounds
from pipelines.run.search.screening import Screened
from tokenizer_training.analysis.intervals import Interval
from tokenizer_training.analysis.recommendation import describe_preference
from tokenizer_training.formatting import join_all


def choose_by_ngrams(screened: Screened, remark: str) -> Choice:
    """Choose on the validation split, and confirm the choice on the test split."""
    measured, best = _measured_by_ngrams(screened), screened.recommend(screened.candidates)
    if not (others := [name for name in measured if name != best.tokenizer]):
        reason = "No other lossless tokenizer fits the options."
        return Choice(
            tokenizer=best.tokenizer, method="only_candidate", reason=reason, measured=measured
        )
    runner_up = min(others, key=lambda name: screened.validation.scores[name].value)
    confirmations = _confirm_on_test(screened, best.tokenizer, [runner_up, screened.default.name])
    sentences = [
        f"N-gram models chose it from {len(measured)} tokenizers.",
        best.tie,
        _describe_test(confirmations) or "There is no test split to confirm that on.",
        remark,
    ]
    return Choice(
        tokenizer=best.tokenizer,
        method="ngram",
        reason=" ".join(filter(None, sentences)),
        measured=measured,
        confirmations=confirmations,
    )


def choose_by_models(screened: Screened, rounds: Rounds) -> Choice:
    """Take the recommendation of the confirming round, and put all the scores on one scale."""
    ranking, resized = rounds.confirming, screened.resized.name
    measured = _measured_by_ngrams(screened)
    measured |= _rescale(ranking, resized, measured)
    if rounds.first:  # The confirming round's scores stand, since they selected nothing.
        leader = rounds.first.results[0].tokenizer
        confirmed = {row.tokenizer: measured[row.tokenizer] for row in ranking.results}
        measured |= _rescale(rounds.first, leader, measured) | confirmed

    by_models = _confirm_by_models(ranking)
    by_ngrams = _confirm_on_test(screened, resized, [screened.default.name])
    chosen, rival = (measured[name].candidate for name in (by_models.tokenizer, by_models.rival))
    sentences = [
        f"N-gram models screened {len(measured)} tokenizers, and small models ranked "
        f"{len((rounds.first or ranking).results)} of them.",
        f"Over {len(ranking.results[0].runs)} new seeds, {_describe([by_models])}.",
    ]
    if by_models.behind < 0:
        preference = describe_preference(chosen.tokenizer, rival.tokenizer)
        sentences.append(f"That is a tie, and it was chosen because {preference}.")
    return Choice(
        tokenizer=chosen.name,
        method="rank",
        reason=" ".join(filter(None, [*sentences, _describe_test(by_ngrams)])),
        measured=measured,
        ranking=ranking,
        confirmations=[by_models, *by_ngrams],
    )


def _measured_by_ngrams(screened: Screened) -> dict[str, Measured]:
    def measure(candidate: Candidate) -> Measured:
        score = screened.validation.scores[candidate.name].value
        bytes_per_token = screened.validation.bytes_per_token[candidate.name]
        return Measured(candidate, bytes_per_token, "ngram", score, score)

    return {candidate.name: measure(candidate) for candidate in screened.candidates}


def _rescale(
    ranking: RankResult, anchor: str, measured: Mapping[str, Measured]
) -> dict[str, Measured]:
    """Return a ranking's scores, scaled so that `anchor` keeps the relative score that it has."""
    rows = {row.tokenizer: row for row in ranking.results}
    scale = (measured[anchor].relative_score or 0) / rows[anchor].bits_per_byte
    return {n: measured[n].with_rank(row, scale * row.bits_per_byte) for n, row in rows.items()}


def _confirm_on_test(screened: Screened, name: str, rivals: Sequence[str]) -> list[Confirmation]:
    if screened.test is None:
        return []
    scores = screened.test.scores
    gaps = {rival: scores[rival] - scores[name] for rival in rivals if rival != name}
    return [
        _as_share(name, rival, gap.value, gap.interval, scores[name].value, "ngram")
        for rival, gap in gaps.items()
    ]


def _confirm_by_models(ranking: RankResult) -> Confirmation:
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


def _describe_test(confirmations: Sequence[Confirmation]) -> str:
    if not confirmations:
        return ""
    return (
        f"On the test split, n-grams predict that {_describe(confirmations)}. A real model's gaps "
        "can differ from theirs by a few percent."
    )


def _describe(confirmations: Sequence[Confirmation]) -> str:
    """Return a clause such as "a is 2.1% ±0.4% ahead of b and 0.2% ±0.4% behind c"."""
    gaps = []
    for row in confirmations:
        margin = f" ±{(row.interval.high - row.interval.low) / 2:.1%}" if row.interval else ""
        side = "ahead of" if row.behind >= 0 else "behind"
        is_clear = row.interval and not row.interval.low <= 0 <= row.interval.high
        doubt = "" if is_clear else " (which may be chance)"
        gaps.append(f"{abs(row.behind):.1%}{margin} {side} {row.rival}{doubt}")
    return f"{confirmations[0].tokenizer} is {join_all(gaps, 'and')}"
