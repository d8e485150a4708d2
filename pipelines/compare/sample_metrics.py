"""This module computes the metrics that are measured on a tokenized sample.

Each gives its numerators and denominators apart, so that its confidence interval can be estimated.
"""

import random
from collections.abc import Callable

import numpy as np
from rapidfuzz.distance import LCSseq, Levenshtein

from pipelines.compare.sample import IDENTIFIERS, WORDS, Ratio, TokenizedSample
from tokenizer_training.corpus.corpus import Chunk
from tokenizer_training.training.profiles import SMILES_ATOMS

# Beside an underscore, before a capital that starts a word, and between letters and digits.
_JOINTS = r"(?<=_)|(?=_)|(?<=\p{Ll})(?=\p{Lu})|(?=\p{Lu}\p{Ll})|(?<=\D)(?=\d)|(?<=\d)(?=\D)"
INDENTS = r"(?m)^[ \t]+(?=\S)"
_NUMBERS, _LONG_NUMBERS = r"\d{2,}", r"(?<![\d.])\d{4,}"
_THOUSANDS = r"(?<=\d)(?=(?:\d{3}){1,10}(?!\d))"
_TYPO_WORDS = r"\b\p{L}[\p{L}\p{M}]{3,29}\b"
_MAX_TYPO_WORDS = 500


def tokens_per_match(pattern: str, tokenized: TokenizedSample) -> Ratio:
    """Count the tokens that overlap each match of the pattern, and the matches."""
    matches = tokenized.sample.find(pattern)
    return tokenized.ratio(matches, tokenized.tokens_in(matches))


def split_word_rate(tokenized: TokenizedSample) -> Ratio:
    """Count the words that are split into several tokens, out of all words."""
    words = tokenized.sample.find(WORDS)
    return tokenized.ratio(words, tokenized.tokens_in(words) > 1)


def distance_rate(distance: Callable[[str, str], int], tokenized: TokenizedSample) -> Ratio:
    """Sum the distance between each text and its decoding, and count the characters."""
    texts = [chunk.text for chunk in tokenized.sample.chunks]
    errors = [
        0 if encoding.is_exact else distance(text, encoding.decoded)
        for text, encoding in zip(texts, tokenized.encodings, strict=True)
    ]
    return np.array(errors), np.array([*map(len, texts)])


def lost_characters(text: str, decoded: str) -> int:
    """Return how many characters of the text its decoding drops or replaces."""
    return len(text) - LCSseq.similarity(text, decoded)


def split_character_rate(tokenized: TokenizedSample) -> Ratio:
    """Count the characters that are split over several tokens, out of all characters."""
    sample = tokenized.sample
    # ASCII has one byte, yet it would seem split where a tokenizer adds a token for a space.
    multibyte = sample.find(r"[^\x00-\x7f]")
    is_split = tokenized.tokens_in(multibyte) > 1
    characters = np.delete(np.arange(len(sample.text)), np.array(sample.offsets)[1:] - 1)
    return sample.sum_by_part(multibyte[:, 0], is_split), sample.sum_by_part(characters)


def whole_atom_rate(tokenized: TokenizedSample) -> Ratio:
    """Count the multi-character atoms that stay in one token, out of all such atoms."""
    atoms = tokenized.sample.find(SMILES_ATOMS)
    return tokenized.ratio(atoms, tokenized.tokens_in(atoms) == 1)


def digits_per_token(tokenized: TokenizedSample) -> Ratio:
    """Count the digits and the tokens in numbers of two or more digits."""
    numbers = tokenized.sample.find(_NUMBERS)
    return tokenized.ratio(numbers, numbers[:, 1] - numbers[:, 0], tokenized.tokens_in(numbers))


def aligned_number_rate(tokenized: TokenizedSample) -> Ratio:
    """Count the long integers that are split at every thousands boundary, out of all of them."""
    numbers, separators = tokenized.sample.find(_LONG_NUMBERS), tokenized.sample.find(_THOUSANDS)
    expected_cuts = (numbers[:, 1] - numbers[:, 0] - 1) // 3
    return tokenized.ratio(numbers, tokenized.cuts_in(numbers, separators[:, 0]) == expected_cuts)


def identifier_joint_rate(tokenized: TokenizedSample) -> Ratio:
    """Count the splits at the parts of an identifier, out of all splits inside identifiers."""
    names, joints = tokenized.sample.find(IDENTIFIERS), tokenized.sample.find(_JOINTS)[:, 0]
    return tokenized.ratio(names, tokenized.cuts_in(names, joints), tokenized.cuts_in(names))


def typo_distance(tokenized: TokenizedSample) -> Ratio:
    """Sum the edit distances, in tokens, between words and their typos, and count the words.

    Words are drawn as often as they occur, and every tokenizer gets the same typos.
    """
    rng, spans = random.Random(tokenized.sample.seed), tokenized.sample.find(_TYPO_WORDS)
    spans = spans[sorted(rng.sample(range(len(spans)), min(len(spans), _MAX_TYPO_WORDS)))]
    words = [tokenized.sample.text[start:end] for start, end in spans]
    letters = "".join(words).lower()
    typos = [with_typo(word, letters, rng) for word in words]
    # Each word follows a space, as it does in running text.
    chunks = [Chunk(f" {word}", False, False, False) for word in words + typos]
    ids = [encoding.ids for encoding in tokenized.tokenizer.encode_chunks(chunks, with_spans=False)]
    edits = map(Levenshtein.distance, ids[: len(words)], ids[len(words) :])
    # Leave out unknown words, which would be just as unknown with a typo.
    distances = np.fromiter(edits, np.int64)[tokenized.is_intact(spans)]
    return distances, np.ones_like(distances)


def with_typo(word: str, letters: str, rng: random.Random) -> str:
    """Drop one letter of the word, or replace or insert one that is drawn from `letters`."""
    while True:
        index, letter = rng.randrange(len(word)), rng.choice(letters)
        typo = word[:index] + rng.choice(["", letter, letter + word[index]]) + word[index + 1 :]
        if typo != word:
            return typo
