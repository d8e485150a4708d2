"""How a tokenizer treats the units of a domain: words, characters, atoms, numbers and code.

Each metric is a ratio of sums over a sample. It gives both sums for each part of the text, or None
where it does not apply.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein

from pipelines.compare.sample import IDENTIFIERS, WORDS, Spans, TokenizedSample
from pipelines.compare.vocabulary import RARE_COUNT
from pipelines.reporting.text import format_number, percent, three_decimals
from tokenizer_training.corpus.corpus import Chunk
from tokenizer_training.formatting import abbreviate
from tokenizer_training.training.profiles import SMILES_ATOMS

Sums = tuple[NDArray[Any], NDArray[Any]]
# Beside an underscore, before a capital that starts a word, and between letters and digits.
_JOINTS = r"(?<=_)|(?=_)|(?<=\p{Ll})(?=\p{Lu})|(?=\p{Lu}\p{Ll})|(?<=\D)(?=\d)|(?<=\d)(?=\D)"
_INDENTS = r"(?m)^[ \t]+(?=\S)"
_NUMBERS, _LONG_NUMBERS = r"\d{2,}", r"(?<![\d.])\d{4,}"
_THOUSANDS = r"(?<=\d)(?=(?:\d{3}){1,10}(?!\d))"

_LONG_WORDS = r"\b\p{L}[\p{L}\p{M}]{3,29}\b"
_MAX_WORDS = 500


_two = partial(format_number, digits=2)


def fertility(found: TokenizedSample) -> Sums | None:
    words = found.sample.find(WORDS)
    return _sums(found, words, found.tokens_in(words)) if found.sample.has_words else None


def split_word_rate(found: TokenizedSample) -> Sums | None:
    words = found.sample.find(WORDS)
    return _sums(found, words, found.tokens_in(words) > 1) if found.sample.has_words else None


def character_error_rate(found: TokenizedSample) -> Sums:
    texts = [one.text for one in found.sample.chunks]
    errors = [
        0 if one.is_exact else Levenshtein.distance(text, one.decoded)
        for text, one in zip(texts, found.encoded, strict=True)
    ]
    return np.array(errors), np.array([*map(len, texts)])


def split_character_rate(found: TokenizedSample) -> Sums:
    sample = found.sample
    # Only these have several bytes. A token for a space that was added shares a character too.
    wide = sample.find(r"[^\x00-\x7f]")
    starts = np.array(sample.offsets)
    everything = np.delete(np.arange(len(sample.text)), starts[1:] - 1)
    return sample.by_part(wide[:, 0], found.tokens_in(wide) > 1), sample.by_part(everything, None)


def whole_atom_rate(found: TokenizedSample) -> Sums | None:
    if found.sample.profile != "smiles":
        return None
    atoms = found.sample.find(SMILES_ATOMS)
    return _sums(found, atoms, found.tokens_in(atoms) == 1)


def digits_per_token(found: TokenizedSample) -> Sums | None:
    if found.sample.profile == "smiles":  # Its digits label rings.
        return None
    numbers = found.sample.find(_NUMBERS)
    return _sums(found, numbers, numbers[:, 1] - numbers[:, 0], found.tokens_in(numbers))


def aligned_number_rate(found: TokenizedSample) -> Sums | None:
    if found.sample.profile == "smiles":
        return None
    numbers, marks = found.sample.find(_LONG_NUMBERS), found.sample.find(_THOUSANDS)[:, 0]
    wanted = (numbers[:, 1] - numbers[:, 0] - 1) // 3
    return _sums(found, numbers, found.cuts_in(numbers, marks) == wanted)


def tokens_per_identifier(found: TokenizedSample) -> Sums | None:
    if found.sample.profile != "code":
        return None
    names = found.sample.find(IDENTIFIERS)
    return _sums(found, names, found.tokens_in(names))


def identifier_joint_rate(found: TokenizedSample) -> Sums | None:
    if found.sample.profile != "code":
        return None
    names, joints = found.sample.find(IDENTIFIERS), found.sample.find(_JOINTS)[:, 0]
    return _sums(found, names, found.cuts_in(names, joints), found.cuts_in(names))


def tokens_per_indent(found: TokenizedSample) -> Sums | None:
    if found.sample.profile != "code":
        return None
    indents = found.sample.find(_INDENTS)
    return _sums(found, indents, found.tokens_in(indents))


def typo_distance(found: TokenizedSample) -> Sums | None:
    if not found.sample.has_words:
        return None
    distances = typo_distances(found)
    return distances, np.ones_like(distances)


SAMPLED_METRICS: dict[str, Callable[[TokenizedSample], Sums | None]] = {
    metric.__name__: metric
    for metric in (
        fertility,
        split_word_rate,
        character_error_rate,
        split_character_rate,
        whole_atom_rate,
        digits_per_token,
        aligned_number_rate,
        tokens_per_identifier,
        identifier_joint_rate,
        tokens_per_indent,
        typo_distance,
    )
}


def _sums(
    found: TokenizedSample, units: Spans, tops: NDArray[Any], bottoms: NDArray[Any] | None = None
) -> Sums:
    """Without `bottoms`, the ratio is the mean of `tops` over the units.

    A unit that is dropped or unknown is left out: it would count as perfectly split.
    """
    kept, sums = found.keeps(units), found.sample.by_part
    return sums(units[:, 0], tops * kept), sums(
        units[:, 0], kept * (1 if bottoms is None else bottoms)
    )


def typo_distances(found: TokenizedSample) -> NDArray[np.int64]:
    """For words drawn as often as they occur. Every tokenizer gets the same typos."""
    sample, tokenizer = found.sample, found.tokenizer
    rng, spans = random.Random(sample.seed), sample.find(_LONG_WORDS)
    spans = spans[sorted(rng.sample(range(len(spans)), min(len(spans), _MAX_WORDS)))]
    words = sample.strings(spans)
    letters = "".join(words).lower()
    texts = [*words, *(with_typo(word, letters, rng) for word in words)]
    # After a space, as they are in running text.
    chunks = [Chunk(f" {text}", False, False, False) for text in texts]
    ids = [one.ids for one in tokenizer.encode_chunks(chunks, with_spans=False)]
    distances = map(Levenshtein.distance, ids[: len(words)], ids[len(words) :])
    # A word that is unknown would be just as unknown with a typo.
    return np.fromiter(distances, np.int64)[found.keeps(spans)]


def with_typo(word: str, letters: str, rng: random.Random) -> str:
    """One letter is dropped, replaced by one of `letters`, or put in."""
    while True:
        place, letter = rng.randrange(len(word)), rng.choice(letters)
        before, own, after = word[:place], word[place], word[place + 1 :]
        typo = before + rng.choice(["", letter, letter + own]) + after
        if typo != word:
            return typo


@dataclass(frozen=True)
class Metric:
    key: str
    title: str
    written: Callable[[float], str]
    definition: str
    """May name a field of `MetricOptions` in braces."""


METRIC_GROUPS = {
    "Learnability": [
        Metric(
            "bigram_bits_per_byte",
            "Bigram bits per byte",
            three_decimals,
            "How well each token is predicted from the one before it, by counts from other text of "
            "the domain. Lower is better. A lossy tokenizer gets no figure.",
        ),
    ],
    "Size": [
        Metric(
            "bytes_per_token",
            "Bytes a token",
            three_decimals,
            "UTF-8 bytes of text for each token. Higher means shorter sequences.",
        ),
        Metric(
            "characters_per_token",
            "Characters a token",
            three_decimals,
            "The same, in code points.",
        ),
        Metric(
            "context_characters",
            "Characters in a context",
            format_number,
            "The text that fits a window of {context:,} tokens.",
        ),
        Metric(
            "fertility", "Tokens a word", three_decimals, "Fertility: the tokens that touch a word."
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
        Metric("vocab_size", "Vocabulary", format_number, "Its tokens, special ones included."),
        Metric(
            "embedding_parameters",
            "Embedding parameters",
            abbreviate,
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
            three_decimals,
            "The entropy of the token counts, divided by the most that the {efficiency_over} "
            "vocabulary allows. 1 is even use.",
        ),
        Metric(
            "renyi_efficiency",
            "Rényi efficiency",
            three_decimals,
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
METRICS = {metric.key: metric for group in METRIC_GROUPS.values() for metric in group}
