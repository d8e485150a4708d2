"""The metrics of `compare`: how each is measured, defined and shown.

To add a metric, add an entry to one of the `GROUPS` with its `measure` from `sample.py`, and
a field of the same name to `Measurement`. Its confidence interval, its columns and its entry in the
glossary follow. A metric of the whole text has no `measure`: compute it in `TokenCounts.metrics`.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial

from rapidfuzz.distance import Levenshtein

from pipelines.compare import sample
from pipelines.compare.options import MetricOptions
from pipelines.compare.result import Measurement
from pipelines.compare.sample import IDENTIFIERS, WORDS, Ratio, TextSample, TokenizedSample
from pipelines.compare.token_counts import RARE_BELOW_COUNT
from pipelines.reporting.glossary import BYTES_PER_TOKEN, VOCABULARY, Better, Term
from pipelines.reporting.text import format_number, format_percent, three_decimals
from tokenizer_training.formatting import abbreviate

_two_decimals = partial(format_number, digits=2)


@dataclass(frozen=True)
class Metric:
    """How one field of `Measurement` is measured and shown."""

    key: str
    title: str
    format: Callable[[float], str]
    definition: str
    """Its entry in the report's glossary, which may name a field of `MetricOptions` in braces."""
    measure: Callable[[TokenizedSample], Ratio] | None = None
    applies_to: Callable[[TextSample], bool] = lambda sample: True
    better: Better = None

    def term(self, options: MetricOptions) -> Term:
        """Return its entry in the glossary of a comparison with these options."""
        return Term(self.title, self.definition.format(**vars(options)), self.better)


def measure_sample(tokenized: TokenizedSample) -> dict[str, Ratio | None]:
    """Run every `measure`, in the order of the JSON keys. A metric that does not apply is None."""
    metrics = [METRICS[field.name] for field in fields(Measurement) if field.name in METRICS]
    return {
        metric.key: metric.measure(tokenized) if metric.applies_to(tokenized.sample) else None
        for metric in metrics
        if metric.measure
    }


_LEARNABILITY = [
    Metric(
        "bigram_bits_per_byte",
        "Bigram bits per byte",
        three_decimals,
        "The loss of a bigram model, which predicts each token from the one before it and is "
        "fitted on other text of the domain. A lossy tokenizer gets no score.",
        better="lower",
    ),
]
_SIZE = [
    Metric(
        "bytes_per_token",
        BYTES_PER_TOKEN.title,
        three_decimals,
        BYTES_PER_TOKEN.definition,
        better="higher",
    ),
    Metric(
        "characters_per_token",
        "Characters per token",
        three_decimals,
        "The Unicode code points of the text, divided by its tokens.",
        better="higher",
    ),
    Metric(
        "context_characters",
        "Characters in a context",
        format_number,
        "How much text fits in a context of {context:,} tokens.",
        better="higher",
    ),
    Metric(
        "fertility",
        "Tokens per word",
        three_decimals,
        "The mean number of tokens that overlap a word, also called fertility.",
        measure=partial(sample.tokens_per_match, WORDS),
        applies_to=lambda sample: sample.has_words,
        better="lower",
    ),
    Metric(
        "split_word_rate",
        "Words split",
        format_percent,
        "The share of words that are split into several tokens.",
        measure=sample.split_word_rate,
        applies_to=lambda sample: sample.has_words,
        better="lower",
    ),
    Metric(
        "parity",
        "Parity",
        _two_decimals,
        "The tokens of this language, divided by those of the same lines in the first language.",
        better="lower",
    ),
]
_VOCABULARY = [
    Metric("vocab_size", VOCABULARY.title, format_number, VOCABULARY.definition),
    Metric(
        "embedding_parameters",
        "Embedding parameters",
        abbreviate,
        "The vocabulary size times a model width of {width:,}.",
        better="lower",
    ),
    Metric(
        "used_rate",
        "Used",
        format_percent,
        "The share of the vocabulary that occurs.",
        better="higher",
    ),
    Metric(
        "rare_rate",
        "Rare",
        format_percent,
        f"The share of the used tokens that occur fewer than {RARE_BELOW_COUNT} times. Both Used "
        "and Rare depend on the size of the text.",
        better="lower",
    ),
    Metric(
        "shannon_efficiency",
        "Shannon efficiency",
        three_decimals,
        "The entropy of the token counts, divided by the maximum for the {efficiency_over} "
        "vocabulary. It is 1 if all tokens are equally frequent.",
        better="higher",
    ),
    Metric(
        "renyi_efficiency",
        "Rényi efficiency",
        three_decimals,
        "The same ratio, with Rényi entropy of order {renyi_order:g}.",
        better="higher",
    ),
]
_FIDELITY = [
    Metric(
        "round_trip_rate",
        "Round trips",
        format_percent,
        "The share of texts that are unchanged after encoding and decoding.",
        better="higher",
    ),
    Metric(
        "lost_rate",
        "Text lost",
        format_percent,
        "The share of the text's characters that decoding drops or replaces.",
        measure=partial(sample.distance_rate, sample.lost_characters),
        better="lower",
    ),
    Metric(
        "unknown_rate",
        "Unknown",
        format_percent,
        "The share of tokens that are unknown.",
        better="lower",
    ),
    Metric(
        "character_error_rate",
        "Character errors",
        format_percent,
        "The edit distance between the text and its decoding, divided by the text's length. It "
        "passes 100% if the decoding is longer than the text, as when <unk> stands for one "
        "character.",
        measure=partial(sample.distance_rate, Levenshtein.distance),
        better="lower",
    ),
    Metric(
        "split_character_rate",
        "Characters split",
        format_percent,
        "The share of characters whose bytes are split over several tokens.",
        measure=sample.split_character_rate,
        better="lower",
    ),
    Metric(
        "typo_distance",
        "Typo distance",
        _two_decimals,
        "The edit distance, in tokens, between a word and the same word with one letter dropped, "
        "added or replaced.",
        measure=sample.typo_distance,
        applies_to=lambda sample: sample.has_words,
        better="lower",
    ),
]
_DOMAIN = [
    Metric(
        "whole_atom_rate",
        "Atoms whole",
        format_percent,
        "The share of multi-character atoms, such as Cl and [N+], that stay in one token.",
        measure=sample.whole_atom_rate,
        applies_to=lambda sample: sample.is_molecules,
        better="higher",
    ),
    Metric(
        "digits_per_token",
        "Digits per token",
        _two_decimals,
        "The mean number of digits in a token, within numbers of two or more digits.",
        measure=sample.digits_per_token,
        applies_to=lambda sample: not sample.is_molecules,  # There, digits label rings.
    ),
    Metric(
        "aligned_number_rate",
        "Thousands aligned",
        format_percent,
        "The share of integers of four or more digits that are split at every thousands boundary.",
        measure=sample.aligned_number_rate,
        applies_to=lambda sample: not sample.is_molecules,
        better="higher",
    ),
    Metric(
        "tokens_per_identifier",
        "Tokens per identifier",
        _two_decimals,
        "The mean number of tokens that overlap an identifier or keyword.",
        measure=partial(sample.tokens_per_match, IDENTIFIERS),
        applies_to=lambda sample: sample.profile == "code",
        better="lower",
    ),
    Metric(
        "identifier_joint_rate",
        "Splits at word parts",
        format_percent,
        "The share of splits inside identifiers that fall at an underscore, case change or digit.",
        measure=sample.identifier_joint_rate,
        applies_to=lambda sample: sample.profile == "code",
        better="higher",
    ),
    Metric(
        "tokens_per_indent",
        "Tokens per indent",
        _two_decimals,
        "The mean number of tokens that overlap a line's indentation.",
        measure=partial(sample.tokens_per_match, sample.INDENTS),
        applies_to=lambda sample: sample.profile == "code",
        better="lower",
    ),
]
GROUPS = {
    "Learnability": _LEARNABILITY,
    "Size": _SIZE,
    "Vocabulary": _VOCABULARY,
    "Fidelity": _FIDELITY,
    "Domain": _DOMAIN,
}
"""The metrics, by the title of the report's table that shows them."""
METRICS = {metric.key: metric for group in GROUPS.values() for metric in group}
