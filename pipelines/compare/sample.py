"""Measure the slower metrics, from where a tokenizer's tokens fall in a sample of the text."""

import random
import unicodedata
from collections.abc import Callable
from functools import cached_property
from itertools import accumulate, chain
from typing import Any

import numpy as np
import regex
from numpy.typing import NDArray
from rapidfuzz.distance import LCSseq, Levenshtein

from pipelines.compare.result import WorstSplit
from tokenizer_training.analysis.parts import PART_CHARACTERS
from tokenizer_training.analysis.scripts import CharacterCounts, unspaced_script
from tokenizer_training.analysis.words import MAX_MEAN_WORD_CHARACTERS, WORD_PATTERNS
from tokenizer_training.corpus.corpus import Chunk, Corpus
from tokenizer_training.loading.base import AbstractTokenizer, VocabTokenizer
from tokenizer_training.training.profiles import SMILES_ATOMS, detect_profile

Integers = NDArray[np.int64]
Spans = NDArray[np.int64]
"""One row per span of text: the offsets of its first character and of the one after its last."""
Ratio = tuple[NDArray[Any], NDArray[Any]]
"""A metric's numerators and denominators. Its value is the ratio of their sums."""

WORDS = WORD_PATTERNS["unicode"]
IDENTIFIERS = r"\b[\p{L}_][\p{L}\p{M}\p{N}_]*"
INDENTS = r"(?m)^[ \t]+(?=\S)"
_LETTER_PAIRS = r"(?:\p{L}\p{M}*){2}"
_UNITS = {
    "smiles": SMILES_ATOMS,
    "selfies": SMILES_ATOMS,
    "code": IDENTIFIERS,
    "dna": r"\p{L}{6}",
    "protein": r"\p{L}{3}",
}
_MAX_WORST_SPLITS, _MAX_WORST_SPLIT_CHARACTERS = 8, 40
# Edit distance takes time in proportion to the square of a chunk's length.
_MAX_CHUNK_CHARACTERS = 4000
# Beside an underscore, before a capital that starts a word, and between letters and digits.
_JOINTS = r"(?<=_)|(?=_)|(?<=\p{Ll})(?=\p{Lu})|(?=\p{Lu}\p{Ll})|(?<=\D)(?=\d)|(?<=\d)(?=\D)"
_NUMBERS, _LONG_NUMBERS = r"\d{2,}", r"(?<![\d.])\d{4,}"
_THOUSANDS = r"(?<=\d)(?=(?:\d{3}){1,10}(?!\d))"
_TYPO_WORDS = r"\b\p{L}[\p{L}\p{M}]{3,29}\b"
_MAX_TYPO_WORDS = 500


class TextSample:
    """The chunks of a small corpus, joined into one string to search by pattern."""

    def __init__(self, corpus: Corpus, profile: str | None, seed: int) -> None:
        self.profile = profile or detect_profile([t for _, ts in corpus.passages() for t in ts])
        self.chunks, self.seed = list(corpus.chunks(_MAX_CHUNK_CHARACTERS)), seed
        self.text = "\n".join(chunk.text for chunk in self.chunks)
        self.offsets = [*accumulate((len(chunk.text) + 1 for chunk in self.chunks[:-1]), initial=0)]
        part_starts = (
            range(offset, offset + len(chunk.text), PART_CHARACTERS)
            for offset, chunk in zip(self.offsets, self.chunks, strict=True)
        )
        self._part_starts = np.array([*chain.from_iterable(part_starts)])
        self._matches: dict[str, Spans] = {}

    @cached_property
    def has_words(self) -> bool:
        """Whether spaces separate the text into words."""
        if self.profile not in ("text", "code", "chemistry") or " " not in self.text:
            return False
        characters = CharacterCounts()
        characters.add(self.text)
        is_sparse = len(self.text) > MAX_MEAN_WORD_CHARACTERS * len(self.find(WORDS))
        return not is_sparse and not unspaced_script(characters.script_shares())

    def find(self, pattern: str) -> Spans:
        """Return the spans that match a regular expression, which are cached."""
        if pattern not in self._matches:
            spans = [match.span() for match in regex.finditer(pattern, self.text)]
            self._matches[pattern] = np.array(spans, np.int64).reshape(-1, 2)
        return self._matches[pattern]

    def sum_by_part(self, positions: Integers, values: NDArray[Any] | None = None) -> NDArray[Any]:
        """Sum the values at these positions, or else count the positions, in each part of text."""
        parts = np.searchsorted(self._part_starts, positions, side="right") - 1
        return np.bincount(parts, values, len(self._part_starts)).astype(np.float64)


class TokenizedSample:
    """A sample as one tokenizer encodes it, with each token's offsets."""

    def __init__(self, sample: TextSample, tokenizer: AbstractTokenizer) -> None:
        self.sample, self.tokenizer = sample, tokenizer
        self.encodings = tokenizer.encode_chunks(sample.chunks)
        self._ids = np.concatenate([encoding.ids for encoding in self.encodings])
        spans = np.array([span for encoding in self.encodings for span in encoding.spans], np.int64)
        shifts = np.repeat(sample.offsets, [len(encoding.ids) for encoding in self.encodings])
        # A normalizer that reorders combining marks can leave the spans a little out of order.
        self.starts, self.ends = np.maximum.accumulate(spans.reshape(-1, 2) + shifts[:, None]).T

    def measure(self) -> dict[str, Ratio | None]:
        """Return each metric by its field in `Measurement`. One that does not apply is None."""
        has_words, is_code = self.sample.has_words, self.sample.profile == "code"
        is_molecules = self.sample.profile in ("smiles", "selfies")  # There, digits label rings.
        lost, characters = self._distance_rate(self._lost_characters)
        return {
            "fertility": self._tokens_per_match(WORDS) if has_words else None,
            "split_word_rate": self._split_word_rate() if has_words else None,
            "character_error_rate": self._distance_rate(Levenshtein.distance),
            "split_character_rate": self._split_character_rate(),
            "whole_atom_rate": self._whole_atom_rate() if is_molecules else None,
            "digits_per_token": None if is_molecules else self._digits_per_token(),
            "aligned_number_rate": None if is_molecules else self._aligned_number_rate(),
            "tokens_per_identifier": self._tokens_per_match(IDENTIFIERS) if is_code else None,
            "identifier_joint_rate": self._identifier_joint_rate() if is_code else None,
            "tokens_per_indent": self._tokens_per_match(INDENTS) if is_code else None,
            "typo_distance": self._typo_distance() if has_words else None,
            "lost_rate": (lost, characters),
            "changed_rate": (self._distance_rate(_unmatched_characters)[0] - lost, characters),
        }

    def tokens_in(self, spans: Spans) -> Integers:
        """Count the tokens that overlap each span."""
        first, stop = self._token_range(spans)
        return (stop - first).clip(min=0)

    def cuts_in(self, spans: Spans, among: Integers | None = None) -> Integers:
        """Count the token boundaries inside each span, or only those `among` some positions."""
        cuts = np.unique(self.starts) if among is None else np.intersect1d(self.starts, among)
        return np.searchsorted(cuts, spans[:, 1]) - np.searchsorted(cuts, spans[:, 0], side="right")

    def is_intact(self, spans: Spans) -> NDArray[np.bool_]:
        """Tell for each span whether none of its characters is dropped or in an unknown token."""
        return np.asarray(self._lost_before[spans[:, 0]] == self._lost_before[spans[:, 1]])

    def ratio(self, spans: Spans, values: NDArray[Any], weights: NDArray[Any] | int = 1) -> Ratio:
        """Sum each span's value and weight by part of the text. By default, that gives the mean.

        A span that is dropped or unknown is left out, since it would count as perfectly split.
        """
        starts, mask, sum_by_part = spans[:, 0], self.is_intact(spans), self.sample.sum_by_part
        return sum_by_part(starts, values * mask), sum_by_part(starts, weights * mask)

    def worst_splits(self) -> list[WorstSplit]:
        """Return the repeated strings that cost the most tokens in all, beyond one token each."""
        sample = self.sample
        unit = _UNITS.get(sample.profile, WORDS if sample.has_words else _LETTER_PAIRS)
        spans = sample.find(unit)
        spans = spans[spans[:, 1] - spans[:, 0] <= _MAX_WORST_SPLIT_CHARACTERS]
        strings, index = [sample.text[start:end] for start, end in spans.tolist()], dict[str, int]()
        string_ids = np.array([index.setdefault(string, len(index)) for string in strings], int)
        tokens, counts = self.tokens_in(spans), np.bincount(string_ids)
        excess = np.where(counts > 1, np.bincount(string_ids, tokens) - counts, 0)
        order, worst = np.argsort(-excess, kind="stable")[:_MAX_WORST_SPLITS], []
        for string_id in order[excess[order] > 0]:
            split = np.flatnonzero((string_ids == string_id) & (tokens > 1))
            median = split[np.argsort(tokens[split], kind="stable")[len(split) // 2]]
            count, pieces = int(counts[string_id]), self._token_texts(spans[median])
            worst.append(WorstSplit(text=strings[median], count=count, tokens=pieces))
        return worst

    def _tokens_per_match(self, pattern: str) -> Ratio:
        """Count the tokens that overlap each match of the pattern, and the matches."""
        matches = self.sample.find(pattern)
        counts, (first, stop) = self.tokens_in(matches), self._token_range(matches)
        # A token that spans a space counts once, and not for each of its words.
        is_before_space = np.isin(matches[:-1, 1], self.sample.find(" ")[:, 0])
        counts[1:] -= is_before_space & (first[1:] < stop[:-1])
        return self.ratio(matches, counts)

    def _split_word_rate(self) -> Ratio:
        """Count the words that are split into several tokens, out of all words."""
        words = self.sample.find(WORDS)
        return self.ratio(words, self.tokens_in(words) > 1)

    def _distance_rate(self, distance: Callable[[str, str], int]) -> Ratio:
        """Sum the distance between each text and its decoding, and count the characters."""
        texts = [chunk.text for chunk in self.sample.chunks]
        errors = [
            0 if encoding.is_exact else distance(text, encoding.decoded)
            for text, encoding in zip(texts, self.encodings, strict=True)
        ]
        return np.array(errors), np.array([*map(len, texts)])

    def _lost_characters(self, text: str, decoded: str) -> int:
        """Count the characters that are gone, and not only respaced or spelled another way."""
        unmatched, tokenizer = _unmatched_characters(text, decoded), self.tokenizer
        # The brackets and letters of [UNK] must not pass for the characters that it replaces.
        if isinstance(tokenizer, VocabTokenizer) and tokenizer.unknown_id is not None:
            unknown = tokenizer.token_text(tokenizer.unknown_id)
            text, decoded = text.replace(unknown, ""), decoded.replace(unknown, "")
        return min(unmatched, _unmatched_characters(_normalize(text), _normalize(decoded)))

    def _split_character_rate(self) -> Ratio:
        """Count the characters that are split over several tokens, out of all characters."""
        sample = self.sample
        # ASCII has one byte, yet it would seem split where a tokenizer adds a token for a space.
        multibyte = sample.find(r"[^\x00-\x7f]")
        is_split = self.tokens_in(multibyte) > 1
        characters = np.delete(np.arange(len(sample.text)), np.array(sample.offsets)[1:] - 1)
        return sample.sum_by_part(multibyte[:, 0], is_split), sample.sum_by_part(characters)

    def _whole_atom_rate(self) -> Ratio:
        """Count the multi-character atoms that stay in one token, out of all such atoms."""
        atoms = self.sample.find(SMILES_ATOMS)
        return self.ratio(atoms, self.tokens_in(atoms) == 1)

    def _digits_per_token(self) -> Ratio:
        """Count the digits and the tokens in numbers of two or more digits."""
        numbers = self.sample.find(_NUMBERS)
        return self.ratio(numbers, numbers[:, 1] - numbers[:, 0], self.tokens_in(numbers))

    def _aligned_number_rate(self) -> Ratio:
        """Count the long integers that are split at every thousands boundary, out of all."""
        numbers, separators = self.sample.find(_LONG_NUMBERS), self.sample.find(_THOUSANDS)
        expected_cuts = (numbers[:, 1] - numbers[:, 0] - 1) // 3
        return self.ratio(numbers, self.cuts_in(numbers, separators[:, 0]) == expected_cuts)

    def _identifier_joint_rate(self) -> Ratio:
        """Count the splits at the parts of an identifier, out of all splits inside identifiers."""
        names, joints = self.sample.find(IDENTIFIERS), self.sample.find(_JOINTS)[:, 0]
        return self.ratio(names, self.cuts_in(names, joints), self.cuts_in(names))

    def _typo_distance(self) -> Ratio:
        """Sum the edit distances, in tokens, between words and their typos, and count the words.

        Words are drawn as often as they occur, and every tokenizer gets the same typos.
        """
        rng, spans = random.Random(self.sample.seed), self.sample.find(_TYPO_WORDS)
        spans = spans[sorted(rng.sample(range(len(spans)), min(len(spans), _MAX_TYPO_WORDS)))]
        words = [self.sample.text[start:end] for start, end in spans]
        letters = "".join(words).lower()
        typos = [with_typo(word, letters, rng) for word in words]
        # Each word follows a space, as it does in running text.
        chunks = [Chunk(f" {word}", False, False, False) for word in words + typos]
        ids = [row.tolist() for row in self.tokenizer.chunk_ids(chunks)]
        edits = map(Levenshtein.distance, ids[: len(words)], ids[len(words) :])
        # Leave out unknown words, which would be just as unknown with a typo.
        distances = np.fromiter(edits, np.int64)[self.is_intact(spans)]
        return distances, np.ones_like(distances)

    @cached_property
    def _lost_before(self) -> Integers:
        """The number of characters before each offset that no known token covers."""
        unknown = self.tokenizer.unknown_id if isinstance(self.tokenizer, VocabTokenizer) else None
        is_known = self._ids != unknown
        begun = np.bincount(self.starts[is_known], minlength=len(self.sample.text) + 1)
        ended = np.bincount(self.ends[is_known], minlength=len(self.sample.text) + 1)
        return np.append(0, np.cumsum(np.cumsum(begun - ended) == 0))

    def _token_texts(self, span: Integers) -> list[str]:
        indexes = range(*(int(bound[0]) for bound in self._token_range(span[None])))
        if isinstance(self.tokenizer, VocabTokenizer):
            return [self.tokenizer.token_text(int(self._ids[index])) for index in indexes]
        return [self.sample.text[self.starts[index] : self.ends[index]] for index in indexes]

    def _token_range(self, spans: Spans) -> tuple[Integers, Integers]:
        first = np.searchsorted(self.ends, spans[:, 0], side="right")
        return first, np.searchsorted(self.starts, spans[:, 1])


def _normalize(text: str) -> str:
    """Remove spacing and case, and make all punctuation marks alike."""
    unspaced = regex.sub(r"[\s\p{Cf}]+", "", unicodedata.normalize("NFKC", text).casefold())
    return regex.sub(r"\p{P}", ".", unspaced)


def _unmatched_characters(text: str, decoded: str) -> int:
    """Return how many characters of the text its decoding drops or replaces."""
    return len(text) - LCSseq.similarity(text, decoded)


def with_typo(word: str, letters: str, rng: random.Random) -> str:
    """Drop one letter of the word, or replace or insert one that is drawn from `letters`."""
    while True:
        index, letter = rng.randrange(len(word)), rng.choice(letters)
        typo = word[:index] + rng.choice(["", letter, letter + word[index]]) + word[index + 1 :]
        if typo != word:
            return typo
