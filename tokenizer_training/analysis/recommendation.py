"""Recommend one tokenizer of several, and settle a tie by what is easier to ship."""

from collections.abc import Mapping
from dataclasses import dataclass

from tokenizer_training.analysis.intervals import CONFIDENCE_LEVEL, Estimate
from tokenizer_training.analysis.standings import standings
from tokenizer_training.formatting import join_all, join_names
from tokenizer_training.loading.base import AbstractTokenizer
from tokenizer_training.loading.sentencepiece_model import SentencePieceTokenizer
from tokenizer_training.runtimes.portability import LLAMA_CPP, RUNTIMES, list_runtimes

# With little text or one seed nothing is significant, but a wider gap is still no tie.
MAX_TIED_GAP = 0.01
# An alternative is worth naming if it saves this share of the tokens, at no more than this gap.
_MIN_SAVED_TOKENS, _MAX_ALTERNATIVE_GAP = 0.02, 0.15


@dataclass(frozen=True)
class Recommendation:
    """One tokenizer, as `compare`, `rank` and `run` all recommend it."""

    tokenizer: str
    tie: str
    """A sentence on those that cannot be told apart from it. It is empty if there are none."""
    alternatives: list[str]
    """Sentences on which to use for the fewest tokens or another runtime, and at what cost."""
    lead: str | None = None
    """Its lead, as in `, 2.0% ahead of bpe`. It is None if a rival scores lower, or none exists."""

    def explain(self, measure: str) -> str:
        """Say why it was preferred, given the name of the score."""
        if self.lead is None:
            return self.tie and f"By the {measure}, {self.tokenizer}{self.tie.removeprefix('It')}"
        return f"{self.tokenizer} has the lowest {measure}{self.lead}. {self.tie}".strip()


def recommend(
    scores: Mapping[str, Estimate],
    tokenizers: Mapping[str, AbstractTokenizer],
    bytes_per_token: Mapping[str, float],
) -> Recommendation:
    """Take the lowest score. A tie goes to one that exports, to more runtimes, to fewer tokens."""
    values = {name: score.value for name, score in scores.items()}
    limit, ranked = (1 + MAX_TIED_GAP) * min(values.values()), standings(scores)
    leaders = [
        name
        for name, standing in ranked.items()
        if (standing.p_value is None or standing.p_value >= 1 - CONFIDENCE_LEVEL)
        and values[name] <= limit
    ]
    merits = {n: (_portability(tokenizers[n]), bytes_per_token[n]) for n in leaders}
    best, *tied = sorted(leaders, key=merits.__getitem__, reverse=True)
    tie = f"It cannot be told apart from {join_names(tied)}." if tied else ""
    lowest, *behind = ranked
    lead = "" if tied and best == lowest else None
    if best != lowest:
        preference = describe_preference(tokenizers[best], tokenizers[lowest])
        tie = f"It cannot be told apart from {lowest}, and {preference}."
    elif behind and not tied:
        doubt = ", though that may be chance" if ranked[behind[0]].place == 1 else ""
        lead = f", {1 - values[best] / values[behind[0]]:.1%} ahead of {behind[0]}{doubt}"
    return Recommendation(best, tie, _alternatives(best, values, tokenizers, bytes_per_token), lead)


def _portability(tokenizer: AbstractTokenizer) -> tuple[bool, int]:
    """Return whether `export` takes it, which refuses SentencePiece, and how many runtimes do."""
    runtimes, is_spm = list_runtimes(tokenizer), isinstance(tokenizer, SentencePieceTokenizer)
    return not is_spm and any(name in RUNTIMES for name in runtimes), len(runtimes)


def describe_preference(preferred: AbstractTokenizer, other: AbstractTokenizer) -> str:
    """Say why a tie between the two went to the first."""
    if (ours := _portability(preferred)) > (theirs := _portability(other)):
        return "more runtimes load it" if ours[0] == theirs[0] else "only it can be exported"
    return "it needs fewer tokens"


def _alternatives(
    recommended: str,
    scores: Mapping[str, float],
    tokenizers: Mapping[str, AbstractTokenizer],
    bytes_per_token: Mapping[str, float],
) -> list[str]:
    def cost(name: str) -> str:
        gap = scores[name] / scores[recommended] - 1
        return f"{gap:.1%} more bits per byte" if gap > 0 else "no more bits per byte"

    limit = (1 + _MAX_ALTERNATIVE_GAP) * scores[recommended]
    affordable = sorted((name for name in scores if scores[name] <= limit), key=scores.__getitem__)
    sentences, shortest = [], max(affordable, key=bytes_per_token.__getitem__)
    if (saved := 1 - bytes_per_token[recommended] / bytes_per_token[shortest]) >= _MIN_SAVED_TOKENS:
        sentences.append(
            f"If the number of tokens matters most, {shortest} needs {saved:.0%} fewer, for "
            f"{cost(shortest)}."
        )
    # llama.cpp has patterns for many published tokenizers, so it may load more than we can tell.
    supported = [*list_runtimes(tokenizers[recommended]), LLAMA_CPP]
    for name in affordable:
        if others := [r for r in list_runtimes(tokenizers[name]) if r not in supported]:
            runtimes = join_all(others, "or")
            return [*sentences, f"If it must load in {runtimes}, use {name}, for {cost(name)}."]
    return sentences
