"""Recommend one tokenizer of several, and settle a tie by what is easier to ship."""

from collections.abc import Mapping
from dataclasses import dataclass

from tokenizer_training.analysis.intervals import CONFIDENCE_LEVEL, Estimate
from tokenizer_training.analysis.standings import standings
from tokenizer_training.formatting import join_all, join_names
from tokenizer_training.loading.base import AbstractTokenizer
from tokenizer_training.runtimes.portability import LLAMA_CPP, list_runtimes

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

    def describe(self, purpose: str, *changes: str) -> str:
        """Say to use it for that purpose, and what would change the choice."""
        sentences = f"Use {self.tokenizer}{purpose}.", self.tie, *changes, *self.alternatives
        return " ".join(filter(None, sentences))


def recommend(
    scores: Mapping[str, Estimate],
    tokenizers: Mapping[str, AbstractTokenizer],
    bytes_per_token: Mapping[str, float],
) -> Recommendation:
    """Take the lowest score. Among ties, prefer more runtimes, and then fewer tokens."""
    limit = (1 + MAX_TIED_GAP) * min(score.value for score in scores.values())
    leaders = [
        name
        for name, standing in standings(scores).items()
        if (standing.p_value is None or standing.p_value >= 1 - CONFIDENCE_LEVEL)
        and scores[name].value <= limit
    ]
    merits = {n: (len(list_runtimes(tokenizers[n])), bytes_per_token[n]) for n in leaders}
    best, *tied = sorted(leaders, key=merits.__getitem__, reverse=True)
    tie = f"It cannot be told apart from {join_names(tied)}." if tied else ""
    if best != (lowest := leaders[0]):
        preference = describe_preference(tokenizers[best], tokenizers[lowest])
        tie = f"It cannot be told apart from {lowest}, and {preference}."
    values = {name: score.value for name, score in scores.items()}
    return Recommendation(best, tie, _alternatives(best, values, tokenizers, bytes_per_token))


def describe_preference(preferred: AbstractTokenizer, other: AbstractTokenizer) -> str:
    """Say why a tie between the two went to the first."""
    if len(list_runtimes(preferred)) > len(list_runtimes(other)):
        return "more runtimes load it"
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
