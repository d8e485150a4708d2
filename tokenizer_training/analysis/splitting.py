"""How a tokenizer treats the units of a domain: words, characters, atoms, numbers and code.

Each metric is a ratio of sums over a sample. It gives both sums for each part of the text, or None
where it does not apply.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein

from tokenizer_training.analysis.sample import WORDS, Located, Spans
from tokenizer_training.analysis.typos import typo_distances
from tokenizer_training.training.profiles import SMILES_ATOMS

Sums = tuple[NDArray[Any], NDArray[Any]]
IDENTIFIERS = r"\b[\p{L}_][\p{L}\p{M}\p{N}_]*"
# Beside an underscore, before a capital that starts a word, and between letters and digits.
_JOINTS = r"(?<=_)|(?=_)|(?<=\p{Ll})(?=\p{Lu})|(?=\p{Lu}\p{Ll})|(?<=\D)(?=\d)|(?<=\d)(?=\D)"
_INDENTS = r"(?m)^[ \t]+(?=\S)"
_NUMBERS, _LONG_NUMBERS = r"\d{2,}", r"(?<![\d.])\d{4,}"
_THOUSANDS = r"(?<=\d)(?=(?:\d{3}){1,10}(?!\d))"


def fertility(found: Located) -> Sums | None:
    words = found.sample.find(WORDS)
    return _sums(found, words, found.tokens_in(words)) if found.sample.has_words else None


def split_word_rate(found: Located) -> Sums | None:
    words = found.sample.find(WORDS)
    return _sums(found, words, found.tokens_in(words) > 1) if found.sample.has_words else None


def character_error_rate(found: Located) -> Sums:
    texts = [one.text for one in found.sample.stretches]
    errors = [
        0 if one.is_exact else Levenshtein.distance(text, one.decoded)
        for text, one in zip(texts, found.encoded, strict=True)
    ]
    return np.array(errors), np.array([*map(len, texts)])


def split_character_rate(found: Located) -> Sums:
    sample = found.sample
    # Only these have several bytes. A token for a space that was added shares a character too.
    wide = sample.find(r"[^\x00-\x7f]")
    starts = np.array(sample.offsets)
    everything = np.delete(np.arange(len(sample.text)), starts[1:] - 1)
    return sample.by_part(wide[:, 0], found.tokens_in(wide) > 1), sample.by_part(everything, None)


def whole_atom_rate(found: Located) -> Sums | None:
    if found.sample.profile != "smiles":
        return None
    atoms = found.sample.find(SMILES_ATOMS)
    return _sums(found, atoms, found.tokens_in(atoms) == 1)


def digits_per_token(found: Located) -> Sums | None:
    if found.sample.profile == "smiles":  # Its digits label rings.
        return None
    numbers = found.sample.find(_NUMBERS)
    return _sums(found, numbers, numbers[:, 1] - numbers[:, 0], found.tokens_in(numbers))


def aligned_number_rate(found: Located) -> Sums | None:
    if found.sample.profile == "smiles":
        return None
    numbers, marks = found.sample.find(_LONG_NUMBERS), found.sample.find(_THOUSANDS)[:, 0]
    wanted = (numbers[:, 1] - numbers[:, 0] - 1) // 3
    return _sums(found, numbers, found.cuts_in(numbers, marks) == wanted)


def tokens_per_identifier(found: Located) -> Sums | None:
    if found.sample.profile != "code":
        return None
    names = found.sample.find(IDENTIFIERS)
    return _sums(found, names, found.tokens_in(names))


def identifier_joint_rate(found: Located) -> Sums | None:
    if found.sample.profile != "code":
        return None
    names, joints = found.sample.find(IDENTIFIERS), found.sample.find(_JOINTS)[:, 0]
    return _sums(found, names, found.cuts_in(names, joints), found.cuts_in(names))


def tokens_per_indent(found: Located) -> Sums | None:
    if found.sample.profile != "code":
        return None
    indents = found.sample.find(_INDENTS)
    return _sums(found, indents, found.tokens_in(indents))


def typo_distance(found: Located) -> Sums | None:
    if not found.sample.has_words:
        return None
    distances = typo_distances(found)
    return distances, np.ones_like(distances)


SAMPLED_METRICS: dict[str, Callable[[Located], Sums | None]] = {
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
    found: Located, units: Spans, tops: NDArray[Any], bottoms: NDArray[Any] | None = None
) -> Sums:
    """Without `bottoms`, the ratio is the mean of `tops` over the units.

    A unit that is dropped or unknown is left out: it would count as perfectly split.
    """
    kept, sums = found.keeps(units), found.sample.by_part
    return sums(units[:, 0], tops * kept), sums(
        units[:, 0], kept * (1 if bottoms is None else bottoms)
    )
