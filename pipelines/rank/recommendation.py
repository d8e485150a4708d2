"""This module names the tokenizer to use after a ranking, and says what would change that."""

from collections.abc import Mapping
from dataclasses import replace

from pipelines.rank.result import Ranked, RankResult
from tokenizer_training.analysis.intervals import Estimate
from tokenizer_training.analysis.recommendation import describe_alternatives, recommend
from tokenizer_training.loading.base import BaseTokenizer


def with_recommendation(
    result: RankResult, scores: Mapping[str, Estimate], tokenizers: Mapping[str, BaseTokenizer]
) -> RankResult:
    """Recommend one of the ranked tokenizers, even if the ranking has no clear winner."""
    rows = {row.tokenizer: row for row in result.results}
    bytes_per_token = {name: row.bytes_per_token for name, row in rows.items()}
    best = recommend(scores, tokenizers, bytes_per_token)
    name = best.tokenizer
    sentences = [f"Use {name} for a model of about this size and budget.", best.tie]

    # The groups run from the smallest size to the largest, each with its best tokenizer first.
    leaders = [rows[group.tokenizers[0]] for group in result.sizes]
    index = next(i for i, group in enumerate(result.sizes) if name in group.tokenizers)
    if index + 1 < len(leaders):
        gap = _describe_gap(leaders[index + 1], rows[name])
        sentences.append(f"A larger model with more text favours a larger vocabulary: {gap}.")
    if index > 0:
        gap = _describe_gap(leaders[index - 1], rows[name])
        sentences.append(f"More epochs over this text favour a smaller vocabulary: {gap}.")
    values = {name: score.value for name, score in scores.items()}
    sentences += describe_alternatives(name, values, tokenizers, bytes_per_token)
    return replace(result, recommended=name, recommendation=" ".join(filter(None, sentences)))


def _describe_gap(rival: Ranked, recommended: Ranked) -> str:
    gap = rival.bits_per_byte / recommended.bits_per_byte - 1
    return f"{rival.tokenizer} is {abs(gap):.1%} {'behind' if gap >= 0 else 'ahead'} here"
