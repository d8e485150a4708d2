"""Byte-pair encoding, which builds its vocabulary by merging the most frequent pair of tokens."""

import heapq
from collections import Counter
from operator import itemgetter

from tokenizers import models

from tokenizer_training.byte_alphabet import to_byte_level
from tokenizer_training.training.algorithms import base, word_counts
from tokenizer_training.training.algorithms.word_counts import Merge, Placeholders, learn_merges
from tokenizer_training.training.profiles import has_marks

# A few quoted words of Hindi or Thai gain nothing from merging by characters, which is slower.
_MIN_SHARE_WITH_MARKS = 1e-3


class BPE(base.Algorithm):
    """A tokenizer that applies its merges in the order in which it learned them."""

    name, title = "bpe", "BPE"
    classic_roles = {role: f"[{role.upper()}]" for role in ("unk", "pad", "bos", "eos", "mask")}

    def train(self, data: base.TrainingData) -> dict[int, models.Model]:
        """Train the largest size, and take each smaller one from its first merges."""
        if data.languages:
            learned = word_counts.learn_parity_merges(data.languages, max(data.vocab_sizes))
        elif self.profile_rules.merges_atoms:
            learned = self._learn_atom_merges(data)
        elif self.is_lossless:
            words = word_counts.decode_words(data.words)
            by_character = self.has_marks and _has_many_marks(words)
            learn = _learn_character_merges if by_character else word_counts.learn_byte_merges
            learned = learn(words, max(data.vocab_sizes))
        else:
            learned = learn_merges(data.words, data.alphabet, max(data.vocab_sizes))
        trained: dict[int, models.Model] = {}
        for size, required in data.required_tokens.items():
            vocabulary = self.vocabulary(data, (left + right for left, right in learned), size)
            tokens = vocabulary.keys() - {*self.model_special_tokens}
            merges = [
                (left, right) for left, right in learned if {left, right, left + right} <= tokens
            ]
            # ignore_merges takes a word whole if it is a token, so required tokens need no merges.
            trained[size] = models.BPE(
                vocabulary, merges, unk_token=self.roles.get("unk"), ignore_merges=bool(required)
            )
        return trained

    def _learn_atom_merges(self, data: base.TrainingData) -> list[Merge]:
        """Return the merges that spell each required atom, and then those that join whole atoms."""
        ((size, atoms),) = data.required_tokens.items()
        # The counts fall, so that the most needed atoms are spelled first.
        ranked = [(atom, len(atoms) - rank) for rank, atom in enumerate(atoms)]
        spelling = learn_merges(ranked, data.alphabet, size)
        placeholders = Placeholders(self.profile_rules, atoms)
        joining = learn_merges(placeholders.substitute(data.words), data.alphabet, size)
        restored = [(placeholders.restore(a), placeholders.restore(b)) for a, b in joining]
        return list(dict.fromkeys([*spelling, *restored]))


def _has_many_marks(words: word_counts.WordsByFrequency) -> bool:
    beyond_ascii = [(word, count) for word, count in words if not word.isascii()]
    marked = sum(count * len(word) for word, count in beyond_ascii if has_marks([word]))
    total_bytes = sum(count * len(word.encode()) for word, count in words)
    return marked >= _MIN_SHARE_WITH_MARKS * total_bytes


def _learn_character_merges(words: word_counts.WordsByFrequency, size: int) -> list[Merge]:
    """Return byte-level merges that either spell one character or join whole ones.

    All Thai letters start with nearly the same two bytes. Plain BPE merges those onto the letter
    before them, and spends its vocabulary on tokens that end inside a character.
    """
    characters = sorted({*"".join(word for word, _ in words)})
    joining = learn_merges(words, characters, len(characters) + size)
    tokens = dict.fromkeys([*characters, *(left + right for left, right in joining)])
    ids = {token: token_id for token_id, token in enumerate(tokens)}
    counts = word_counts.count_occurrences(ids, joining, words)
    spelling = Counter[Merge]()
    for character in characters:
        spelled = to_byte_level(character)
        for end in range(1, len(spelled)):
            spelling[spelled[:end], spelled[end]] += counts[character]
    joined = [((to_byte_level(a), to_byte_level(b)), counts[a + b]) for a, b in joining]
    # A character is at least as frequent as any merge that needs it, so it is spelled in time.
    by_count = heapq.merge(spelling.most_common(), joined, key=itemgetter(1), reverse=True)
    return [merge for merge, _ in by_count]
