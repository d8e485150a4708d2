"""What the algorithms share: the job that each is given, and the way its trainer is fed."""

import json
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from tokenizers import Tokenizer
from tokenizers.models import Model
from tokenizers.pre_tokenizers import CharDelimiterSplit
from tokenizers.trainers import Trainer

from tokenizer_training.training.recipe import TokenizerSpec

DELIMITER = "\0"


@dataclass(frozen=True)
class TrainerInput:
    recipe: TokenizerSpec
    words: list[tuple[str, int]]
    """With their counts, the commonest first."""
    alphabet: list[str]
    """The tokens that every vocabulary starts from."""
    seeds: dict[int, list[str]]
    """For each size that is wanted, the tokens that it must have besides."""

    def room(self, size: int) -> int:
        """The size of the vocabulary without its special tokens."""
        return size - len(self.recipe.special_tokens)

    @property
    def leading_specials(self) -> list[str]:
        """Classic models begin with them. A lossless one lacks them, so no text can spell one."""
        return [] if self.recipe.is_lossless else self.recipe.special_tokens

    def vocabulary(self, learned: Iterable[str], size: int) -> dict[str, int]:
        """The alphabet, the first of `learned` that there is room for, and the seeds."""
        seeds = dict.fromkeys(self.seeds[size])
        tokens = dict.fromkeys(self.alphabet)
        for token in learned:
            if len(tokens) + len(seeds) >= self.room(size):
                break
            if token not in self.recipe.special_tokens:
                tokens[token] = None
                seeds.pop(token, None)
        return {token: i for i, token in enumerate([*self.leading_specials, *tokens, *seeds])}


def leading(words: list[tuple[str, int]], most_characters: int) -> list[tuple[str, int]]:
    """The first words, as many as have this many characters between them."""
    return words[: bisect_right(list(accumulate(len(word) for word, _ in words)), most_characters)]


def word_tokenizer(model: Model) -> Tokenizer:
    """For words that are split already, and joined by DELIMITER."""
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer = CharDelimiterSplit(DELIMITER)
    return tokenizer


def run_trainer(model: Model, trainer: Trainer, words: Iterable[tuple[str, int]]) -> dict[str, Any]:
    """Trainers take text, not counts, so each word is written out as often as it was seen."""

    def text() -> Iterator[str]:
        for word, count in words:
            for done in range(0, count, 1000):
                yield (word + DELIMITER) * min(1000, count - done)

    tokenizer = word_tokenizer(model)
    tokenizer.train_from_iterator(text(), trainer)
    learned: dict[str, Any] = json.loads(tokenizer.to_str())["model"]
    return learned
