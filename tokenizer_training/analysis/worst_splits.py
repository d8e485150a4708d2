"""The frequent strings on which a tokenizer spends most tokens."""

from dataclasses import dataclass

import numpy as np

from tokenizer_training.analysis.sample import WORDS, Located, Sample
from tokenizer_training.analysis.splitting import IDENTIFIERS
from tokenizer_training.training.profiles import SMILES_ATOMS

_UNITS = {
    "smiles": SMILES_ATOMS,
    "code": IDENTIFIERS,
    "dna": r"\p{L}{6}",
    "protein": r"\p{L}{3}",
}
_LETTER_PAIRS = r"(?:\p{L}\p{M}*){2}"
_SHOWN, _LONGEST = 8, 40


@dataclass(frozen=True, kw_only=True)
class WorstSplit:
    text: str
    count: int
    """In the sample."""
    tokens: list[str]
    """At a typical one of those places. They may reach past it."""


def worst_splits(found: Located) -> list[WorstSplit]:
    """Of the strings that occur more than once, those with most tokens beyond one each, in all."""
    spans = found.sample.find(_pattern(found.sample))
    spans = spans[spans[:, 1] - spans[:, 0] <= _LONGEST]
    numbers: dict[str, int] = {}
    kinds = np.array(
        [numbers.setdefault(s, len(numbers)) for s in found.sample.strings(spans)], int
    )
    tokens, counts = found.tokens_in(spans), np.bincount(kinds)
    extra = (np.bincount(kinds, tokens) - counts) * (counts > 1)
    texts, worst = list(numbers), []
    for kind in np.argsort(-extra, kind="stable")[: min(_SHOWN, (extra > 0).sum())]:
        places = np.flatnonzero(kinds == kind)
        split = places[tokens[places] > 1]
        typical = split[np.argsort(tokens[split], kind="stable")[len(split) // 2]]
        worst.append(
            WorstSplit(text=texts[kind], count=len(places), tokens=found.pieces(spans[typical]))
        )
    return worst


def _pattern(sample: Sample) -> str:
    return _UNITS.get(sample.profile) or (WORDS if sample.has_words else _LETTER_PAIRS)
