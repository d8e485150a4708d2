"""This module names the tokenizer to use on one domain, and says what would change that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from pipelines.compare.result import Measurement
from tokenizer_training.analysis.intervals import Estimate
from tokenizer_training.analysis.prediction import NgramScores, predict_each, score_ngrams
from tokenizer_training.analysis.recommendation import recommend
from tokenizer_training.analysis.standings import group_by_size
from tokenizer_training.corpus.corpus import Chunk, Corpus
from tokenizer_training.formatting import join_all
from tokenizer_training.loading.base import AbstractTokenizer, VocabTokenizer

# GPT-2 has a layer for each 64 of its width, and so has the size `tiny`, whose width this is.
_WIDTH_PER_LAYER, _SMALL_WIDTH = 64, 128
_MANY_EPOCHS, _MORE_TEXT = 10, 100


@dataclass(frozen=True)
class _Training:
    """This is a model and a budget to recommend a tokenizer for."""

    width: int
    epochs: float
    """The epochs with the cheapest tokenizer. The others get the same FLOPs."""
    text_bytes: int

    def variations(self) -> dict[str, "_Training"]:
        return {
            f"with {_MORE_TEXT} times the text": replace(
                self, text_bytes=_MORE_TEXT * self.text_bytes
            ),
            f"for {_MANY_EPOCHS} epochs": replace(self, epochs=_MANY_EPOCHS),
            f"at width {_SMALL_WIDTH}": replace(self, width=min(self.width, _SMALL_WIDTH)),
        }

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
    fit_chunks: Sequence[Chunk],
    scored_text: Corpus,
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
    else:  # The bigram score favours the larger vocabulary, so it cannot compare sizes.
        ngrams = {
            name: score_ngrams(tokenizer, fit_chunks, [scored_text])[0]
            for name, tokenizer in tokenizers.items()
            if name in bigrams and isinstance(tokenizer, VocabTokenizer)
        }
        usual = _Training(width, 1, text_bytes)
        best = recommend(usual.predict(ngrams), tokenizers, bytes_per_token)
        purpose = (
            f": n-gram models predict that it suits a new model of width {width:,} that sees this "
            "text once"
        )
        conditions_by_name: dict[str, list[str]] = {}
        for condition, training in usual.variations().items():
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
