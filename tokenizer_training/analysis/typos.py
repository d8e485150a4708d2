"""How much of a word's token sequence one wrong letter changes."""

import random

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein

from tokenizer_training.analysis.sample import Located
from tokenizer_training.corpus.corpus import Stretch

_LONG_WORDS = r"\b\p{L}[\p{L}\p{M}]{3,29}\b"
_MOST_WORDS = 500


def typo_distances(found: Located) -> NDArray[np.int64]:
    """For words drawn as often as they occur. Every tokenizer gets the same typos."""
    sample, tokenizer = found.sample, found.tokenizer
    rng, spans = random.Random(sample.seed), sample.find(_LONG_WORDS)
    spans = spans[sorted(rng.sample(range(len(spans)), min(len(spans), _MOST_WORDS)))]
    words = sample.strings(spans)
    letters = "".join(words).lower()
    texts = [*words, *(with_typo(word, letters, rng) for word in words)]
    # After a space, as they are in running text.
    stretches = [Stretch(f" {text}", False, False, False) for text in texts]
    ids = [one.ids for one in tokenizer.encode_stretches(stretches, with_spans=False)]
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
