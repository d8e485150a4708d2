"""This module names the tokenizer to use on one domain, and says what would change that."""

from collections.abc import Mapping, Sequence

from pipelines.compare.result import Measurement
from tokenizer_training.analysis.intervals import Estimate
from tokenizer_training.analysis.prediction import NgramScores, predict_each, score_ngrams
from tokenizer_training.analysis.recommendation import describe_alternatives, recommend
from tokenizer_training.analysis.standings import group_by_size
from tokenizer_training.corpus.corpus import Chunk, Corpus
from tokenizer_training.loading.base import BaseTokenizer, VocabTokenizer

# GPT-2 has a layer for each 64 of its width, and so has the size `tiny`, whose width this is.
_WIDTH_PER_LAYER, _SMALL_WIDTH = 64, 128
_MANY_EPOCHS = 10


def recommend_on_domain(
    rows: Sequence[Measurement],
    tokenizers: Mapping[str, BaseTokenizer],
    bigrams: Mapping[str, Estimate],
    fit_chunks: Sequence[Chunk],
    scored_text: Corpus,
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
        scores, best = bigrams, recommend(bigrams, tokenizers, bytes_per_token)
        advice = f"Use {best.tokenizer}."
    else:  # The bigram score favours the larger vocabulary, so it cannot compare sizes.
        ngrams = {
            name: score_ngrams(tokenizer, fit_chunks, [scored_text])[0]
            for name, tokenizer in tokenizers.items()
            if name in bigrams and isinstance(tokenizer, VocabTokenizer)
        }
        scores = _predict(ngrams, sizes, width, 1)
        best = recommend(scores, tokenizers, bytes_per_token)
        advice = (
            f"Use {best.tokenizer}: n-gram models predict that it suits a model of width "
            f"{width:,} that sees this text once."
        )
        conditions = {
            f"for {_MANY_EPOCHS} epochs over this text": (width, _MANY_EPOCHS),
            f"for a model of width {_SMALL_WIDTH}": (min(width, _SMALL_WIDTH), 1),
        }
        for condition, budget in conditions.items():
            other = recommend(_predict(ngrams, sizes, *budget), tokenizers, bytes_per_token)
            if other.tokenizer != best.tokenizer:
                changes.append(f"That changes to {other.tokenizer} {condition}.")
    values = {name: score.value for name, score in scores.items()}
    alternatives = describe_alternatives(best.tokenizer, values, tokenizers, bytes_per_token)
    check = "Training may reverse a lead of a few percent, which rank would show."
    sentences = advice, best.tie, *changes, *alternatives, check
    return best.tokenizer, " ".join(filter(None, sentences))


def _predict(
    ngrams: Mapping[str, NgramScores], vocab_sizes: Mapping[str, int], width: int, epochs: float
) -> dict[str, Estimate]:
    """Predict the scores at the FLOPs of so many epochs with the cheapest tokenizer."""
    blocks = 12 * width**2 * max(1, round(width / _WIDTH_PER_LAYER))
    bytes_per_flop = {
        name: scores.bytes_per_token / (blocks + vocab_sizes[name] * width)
        for name, scores in ngrams.items()
    }
    most = max(bytes_per_flop.values())
    return predict_each(
        ngrams, {name: epochs * rate / most for name, rate in bytes_per_flop.items()}
    )
