"""A bounded sample of a domain, and where a tokenizer's tokens fall in it."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, chain
from typing import Any

import numpy as np
import regex
from numpy.typing import NDArray

from pipelines.compare.result import WorstSplit
from tokenizer_training.analysis.parts import PART_CHARACTERS
from tokenizer_training.analysis.scripts import CharacterCounts, unspaced_script
from tokenizer_training.analysis.words import LONGEST_USUAL_WORD, WORD_PATTERNS
from tokenizer_training.corpus.corpus import Chunk
from tokenizer_training.loading.base import BaseTokenizer, VocabTokenizer
from tokenizer_training.training.profiles import SMILES_ATOMS

Integers = NDArray[np.int64]
Spans = NDArray[np.int64]
"""A row for each: its first character, and the one after its last."""
WORDS = WORD_PATTERNS["unicode"]
_LETTER_PAIRS = r"(?:\p{L}\p{M}*){2}"
_SHOWN, _LONGEST = 8, 40
IDENTIFIERS = r"\b[\p{L}_][\p{L}\p{M}\p{N}_]*"


class TextSample:
    def __init__(self, chunks: Sequence[Chunk], profile: str, seed: int) -> None:
        self.chunks, self.profile, self.seed = chunks, profile, seed
        self.text = "\n".join(one.text for one in chunks)
        self.offsets = [*accumulate((len(one.text) + 1 for one in chunks[:-1]), initial=0)]
        self._part_starts = np.array(
            [
                offset + start
                for offset, one in zip(self.offsets, chunks, strict=True)
                for start in range(0, len(one.text), PART_CHARACTERS)
            ]
        )
        self._found: dict[str, Spans] = {}

    @cached_property
    def has_words(self) -> bool:
        """Whether spaces part the text into words."""
        if self.profile not in ("text", "code") or " " not in self.text:
            return False
        characters = CharacterCounts()
        characters.add(self.text)
        is_sparse = len(self.text) > LONGEST_USUAL_WORD * len(self.find(WORDS))
        return not is_sparse and not unspaced_script(characters.script_shares())

    def find(self, pattern: str) -> Spans:
        if pattern not in self._found:
            spans = [match.span() for match in regex.finditer(pattern, self.text)]
            self._found[pattern] = np.array(spans, np.int64).reshape(-1, 2)
        return self._found[pattern]

    def strings(self, spans: Spans) -> list[str]:
        return [self.text[start:end] for start, end in spans.tolist()]

    def by_part(self, places: Integers, values: NDArray[Any] | None) -> NDArray[np.float64]:
        """The sum of `values`, or else the number of `places`, in each part of the text."""
        parts = np.searchsorted(self._part_starts, places, side="right") - 1
        return np.bincount(parts, values, len(self._part_starts)).astype(np.float64)


class TokenizedSample:
    """The sample through one tokenizer."""

    def __init__(self, sample: TextSample, tokenizer: BaseTokenizer) -> None:
        self.sample, self.tokenizer = sample, tokenizer
        self.encoded = tokenizer.encode_chunks(sample.chunks)
        self._ids = [*chain.from_iterable(one.ids for one in self.encoded)]
        spans = np.array([*chain.from_iterable(one.spans for one in self.encoded)], np.int64)
        shifts = np.repeat(sample.offsets, [len(one.ids) for one in self.encoded])
        # A normalizer that reorders marks can leave the spans a little out of order.
        self.starts, self.ends = np.maximum.accumulate(spans.reshape(-1, 2) + shifts[:, None]).T

    def keeps(self, spans: Spans) -> NDArray[np.bool_]:
        """Whether each character of each lies in a token, and not in the unknown one."""
        return np.asarray(self._lost_before[spans[:, 0]] == self._lost_before[spans[:, 1]])

    @cached_property
    def _lost_before(self) -> Integers:
        unknown = self.tokenizer.unknown_id if isinstance(self.tokenizer, VocabTokenizer) else None
        is_known = np.array([one != unknown for one in self._ids], bool)
        size = len(self.sample.text) + 1
        begun, ended = (
            np.bincount(at[is_known], minlength=size) for at in (self.starts, self.ends)
        )
        return np.append(0, np.cumsum(np.cumsum(begun - ended) == 0))

    def tokens_in(self, spans: Spans) -> Integers:
        """How many tokens touch each."""
        first, after = self._range(spans)
        return (after - first).clip(min=0)

    def cuts_in(self, spans: Spans, among: Integers | None = None) -> Integers:
        """At how many places inside each a token starts, of all places or of those given."""
        cuts = np.unique(self.starts) if among is None else np.intersect1d(self.starts, among)
        return np.searchsorted(cuts, spans[:, 1]) - np.searchsorted(cuts, spans[:, 0], side="right")

    def pieces(self, span: Integers) -> list[str]:
        """The tokens that touch one span."""
        numbers = range(*(int(bound[0]) for bound in self._range(span[None])))
        if isinstance(self.tokenizer, VocabTokenizer):
            return [self.tokenizer.token_text(self._ids[number]) for number in numbers]
        return [self.sample.text[self.starts[number] : self.ends[number]] for number in numbers]

    def _range(self, spans: Spans) -> tuple[Integers, Integers]:
        first = np.searchsorted(self.ends, spans[:, 0], side="right")
        return first, np.searchsorted(self.starts, spans[:, 1])


_UNITS = {
    "smiles": SMILES_ATOMS,
    "code": IDENTIFIERS,
    "dna": r"\p{L}{6}",
    "protein": r"\p{L}{3}",
}


def worst_splits(found: TokenizedSample) -> list[WorstSplit]:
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


def _pattern(sample: TextSample) -> str:
    return _UNITS.get(sample.profile) or (WORDS if sample.has_words else _LETTER_PAIRS)
