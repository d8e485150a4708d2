"""A trainer can cut a word anywhere, so an atom stays whole only if it is a single character."""

from collections import Counter
from collections.abc import Sequence

import regex

from tokenizer_training.training.algorithms.word_counts import WordsByFrequency
from tokenizer_training.training.profiles import Profile

_PRIVATE_USE_START = 0x100000


class Placeholders:
    """`Placeholders` writes each of some atoms as one private-use character, and back again."""

    def __init__(self, profile: Profile, atoms: Sequence[str]) -> None:
        self._profile = profile
        self._characters = {atom: chr(_PRIVATE_USE_START + i) for i, atom in enumerate(atoms)}
        self._atoms = {ord(character): atom for atom, character in self._characters.items()}

    @property
    def characters(self) -> list[str]:
        """The character that stands for each atom."""
        return list(self._characters.values())

    def substitute(self, words: WordsByFrequency) -> WordsByFrequency:
        """Return the words with their atoms replaced. Where atoms merge, any other ends a word."""
        if not self._profile.atoms:
            return words
        pattern, counts = regex.compile(self._profile.atoms), Counter[str]()

        def replace(match: regex.Match[str]) -> str:
            return self._characters.get(match[0], "\0" if self._profile.merges_atoms else match[0])

        for word, count in words:
            for piece in filter(None, pattern.sub(replace, word).split("\0")):
                counts[piece] += count
        return counts.most_common()

    def restore(self, token: str) -> str:
        """Return a token with its atoms spelled out."""
        return token.translate(self._atoms)
