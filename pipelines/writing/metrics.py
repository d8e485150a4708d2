"""How each figure of `compare` is titled, written and explained, wherever it is shown."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from pipelines.writing.text import figure, percent, three_digits
from tokenizer_training.analysis.vocabulary import RARE_COUNT
from tokenizer_training.wording import in_short


@dataclass(frozen=True)
class Metric:
    key: str
    title: str
    written: Callable[[float], str]
    definition: str
    """May name a field of `MetricOptions` in braces."""


_two = partial(figure, digits=2)

GROUPS = {
    "Learnability": [
        Metric(
            "bigram_bits_per_byte",
            "Bigram bits per byte",
            three_digits,
            "How well each token is predicted from the one before it, by counts from other text of "
            "the domain. Lower is better. A lossy tokenizer gets no figure.",
        ),
    ],
    "Size": [
        Metric(
            "bytes_per_token",
            "Bytes a token",
            three_digits,
            "UTF-8 bytes of text for each token. Higher means shorter sequences.",
        ),
        Metric(
            "characters_per_token", "Characters a token", three_digits, "The same, in code points."
        ),
        Metric(
            "context_characters",
            "Characters in a context",
            figure,
            "The text that fits a window of {context:,} tokens.",
        ),
        Metric(
            "fertility", "Tokens a word", three_digits, "Fertility: the tokens that touch a word."
        ),
        Metric("split_word_rate", "Words split", percent, "Words that several tokens touch."),
        Metric(
            "parity",
            "Parity",
            _two,
            "Tokens for this language, divided by tokens for the same lines in the first.",
        ),
    ],
    "Vocabulary": [
        Metric("vocab_size", "Vocabulary", figure, "Its tokens, special ones included."),
        Metric(
            "embedding_parameters",
            "Embedding parameters",
            in_short,
            "The vocabulary times a width of {width:,}.",
        ),
        Metric(
            "used_rate", "Used", percent, "Of the vocabulary, the tokens that occur in the text."
        ),
        Metric(
            "rare_rate",
            "Rare",
            percent,
            f"Of those, the ones that occur under {RARE_COUNT} times. Both follow the text's size.",
        ),
        Metric(
            "shannon_efficiency",
            "Shannon efficiency",
            three_digits,
            "The entropy of the token counts, divided by the most that the {efficiency_over} "
            "vocabulary allows. 1 is even use.",
        ),
        Metric(
            "renyi_efficiency",
            "Rényi efficiency",
            three_digits,
            "The same with Rényi entropy of order {renyi_order:g}.",
        ),
    ],
    "Fidelity": [
        Metric("round_trip_rate", "Round trips", percent, "Texts that decode back exactly."),
        Metric("unknown_rate", "Unknown", percent, "Tokens that are the unknown token."),
        Metric(
            "character_error_rate",
            "Character errors",
            percent,
            "The edit distance from the text to its decoding, divided by its characters.",
        ),
        Metric(
            "split_character_rate",
            "Characters split",
            percent,
            "Characters whose bytes lie in several tokens.",
        ),
        Metric(
            "typo_distance",
            "Typo distance",
            _two,
            "The edit distance, in tokens, from a word to the same word with one letter dropped, "
            "added or replaced. Lower is more robust.",
        ),
    ],
    "Domain": [
        Metric(
            "whole_atom_rate",
            "Atoms whole",
            percent,
            "SMILES atoms of several characters, such as Cl and [N+], that lie in one token.",
        ),
        Metric("digits_per_token", "Digits a token", _two, "In numbers of two digits or more."),
        Metric(
            "aligned_number_rate",
            "Thousands aligned",
            percent,
            "Whole numbers of four digits or more that are cut wherever a thousands separator "
            "would stand.",
        ),
        Metric("tokens_per_identifier", "Tokens a name", _two, "For each identifier or keyword."),
        Metric(
            "identifier_joint_rate",
            "Cuts at joints",
            percent,
            "Of the cuts inside names, those at an underscore, a change of case or a digit.",
        ),
        Metric("tokens_per_indent", "Tokens an indent", _two, "Those that touch a line's indent."),
    ],
}
METRICS = {metric.key: metric for group in GROUPS.values() for metric in group}
