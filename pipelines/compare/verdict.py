"""Say which tokenizer wins on one domain, which one to use, and what would change that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from pipelines.compare.result import Measurement
from pipelines.reporting.text import describe_size_groups
from tokenizer_training.analysis.intervals import Estimate
from tokenizer_training.analysis.prediction import NgramScores, predict_each
from tokenizer_training.analysis.recommendation import recommend
from tokenizer_training.analysis.standings import SizeGroup, group_by_size
from tokenizer_training.formatting import abbreviate, join_all, join_names
from tokenizer_training.loading.base import AbstractTokenizer

# GPT-2 has a layer for each 64 of its width, and so has the size `tiny`, whose width this is.
_WIDTH_PER_LAYER, _SMALL_WIDTH = 64, 128
_MANY_EPOCHS, _MORE_TEXT = 10, 100


def winner_and_verdict(rows: list[Measurement], sizes: list[SizeGroup]) -> tuple[str | None, str]:
    """Name the winner, if there is one, and say no more than the measurements support."""
    lossless = {row.tokenizer: row for row in rows if not row.lossy and row.vocab_size}
    if not lossless:
        return None, "Each tokenizer can lose text or has no vocabulary, so none is recommended."
    if len(lossless) == 1:
        (name,) = lossless
        reason = "measured" if len(rows) == 1 else "that has a vocabulary and loses no text"
        return name, f"{name} is the only tokenizer {reason}."
    most_bytes = max(row.bytes_per_token or 0 for row in lossless.values())
    shortest = [name for name, row in lossless.items() if row.bytes_per_token == most_bytes]
    compression = f"{join_names(shortest)} {'compress' if shortest[1:] else 'compresses'} best."
    if not sizes:
        return None, f"{compression} The text is too short to fit a bigram model."
    if len(sizes) > 1:
        return None, " ".join([*describe_size_groups(sizes), _describe_trade_off(lossless, sizes)])

    best, second = (lossless[name] for name in sizes[0].tokenizers[:2])
    claim = f"{best.tokenizer} is easiest for a bigram model to predict"
    if second.p_value is None:
        return None, f"{claim}, but on so little text that may be chance. {compression}"
    if len(leaders := sizes[0].leaders) > 1:
        tie = "share first place: their bigram scores are too close to tell apart"
        return None, f"{join_names(leaders, 4)} {tie}. {compression}"
    lead = (second.gap or 0) / (second.bigram_bits_per_byte or 1)
    compression = "It also compresses best." if shortest == [best.tokenizer] else compression
    return best.tokenizer, f"{claim}, {lead:.1%} ahead of {second.tokenizer}. {compression}"


def _describe_trade_off(lossless: dict[str, Measurement], sizes: list[SizeGroup]) -> str:
    small, large = (lossless[group.tokenizers[0]] for group in (sizes[0], sizes[-1]))
    small_cost, large_cost = (abbreviate(row.embedding_parameters or 0) for row in (small, large))
    lowest = min(lossless.values(), key=lambda row: row.bigram_bits_per_byte or 0)
    return (
        f"{lowest.tokenizer} has the lowest bigram score, but that favours a large vocabulary. "
        f"{large.tokenizer} gives {large.bytes_per_token:.2f} bytes per token for "
        f"{large_cost} embedding parameters, and {small.tokenizer} gives "
        f"{small.bytes_per_token:.2f} for {small_cost}."
    )


@dataclass(frozen=True)
class _Training:
    """A model and a budget to recommend a tokenizer for."""

    width: int
    epochs: float
    """The epochs with the cheapest tokenizer. The others get the same FLOPs."""
    text_bytes: int

    def predict(self, ngrams: Mapping[str, NgramScores]) -> dict[str, Estimate]:
        blocks = 12 * self.width**2 * max(1, round(self.width / _WIDTH_PER_LAYER))
        bytes_per_flop = {
            name: scores.bytes_per_token / (blocks + scores.vocab_size * self.width)
            for name, scores in ngrams.items()
        }
        fastest = max(bytes_per_flop.values())
        epochs = {name: self.epochs * rate / fastest for name, rate in bytes_per_flop.items()}
        return predict_each(ngrams, epochs, self.text_bytes)


def recommend_on_domain(
    rows: Sequence[Measurement],
    tokenizers: Mapping[str, AbstractTokenizer],
    bigrams: Mapping[str, Estimate],
    ngrams: Mapping[str, NgramScores],
    text_bytes: int,
    width: int,
) -> tuple[str | None, str]:
    """Return the tokenizer to use and a few sentences, or None if each one can lose text."""
    lossless = {row.tokenizer: row for row in rows if not row.lossy and row.vocab_size}
    bytes_per_token = {name: row.bytes_per_token or 0 for name, row in lossless.items()}
    if len(lossless) < 2:
        return next(iter(lossless), None), ""
    if not bigrams:
        name = max(lossless, key=bytes_per_token.__getitem__)
        return name, f"Use {name}, which needs the fewest tokens. More text may change that."

    sizes, changes = {name: lossless[name].vocab_size or 0 for name in bigrams}, []
    if len(group_by_size(sizes)) == 1:
        best, purpose = recommend(bigrams, tokenizers, bytes_per_token), ""
    else:
        usual = _Training(width, 1, text_bytes)
        best = recommend(usual.predict(ngrams), tokenizers, bytes_per_token)
        purpose = (
            f": n-gram models predict that it suits a new model of width {width:,} that sees this "
            "text once"
        )
        conditions_by_name: dict[str, list[str]] = {}
        variations = {
            f"with {_MORE_TEXT} times the text": replace(usual, text_bytes=_MORE_TEXT * text_bytes),
            f"for {_MANY_EPOCHS} epochs": replace(usual, epochs=_MANY_EPOCHS),
            f"at width {_SMALL_WIDTH}": replace(usual, width=min(width, _SMALL_WIDTH)),
        }
        for condition, training in variations.items():
            other = recommend(training.predict(ngrams), tokenizers, bytes_per_token).tokenizer
            conditions_by_name.setdefault(other, []).append(condition)
        changes = [
            f"The choice changes to {name} {join_all(conditions, 'or')}."
            for name, conditions in conditions_by_name.items()
            if name != best.tokenizer
        ]
        changes.append("For a model that you already have, ask `extend --dry-run` instead.")
    check = "Training may reverse a lead of a few percent, which rank would show."
    return best.tokenizer, f"{best.describe(purpose, *changes)} {check}"
