"""This module learns which tokens a corpus would add to a tokenizer, and adds them."""

import json
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import regex
from tokenizers import pre_tokenizers
from tokenizers.pre_tokenizers import PreTokenizer

from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.editing.candidates import find_candidates
from tokenizer_training.editing.vocabulary import NewToken, add_to_vocabulary, only_for_words
from tokenizer_training.errors import UserError, explain_regex_errors
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import silent
from tokenizer_training.training.algorithms.word_counts import WordsByFrequency, count_uses
from tokenizer_training.training.counting import count_in_shards, sort_by_frequency
from tokenizer_training.training.profiles import GPT2_PATTERN_WITH_MARKS, MARKS, has_marks

# A token that starts at random needs about 100 uses. One that starts from its pieces needs fewer.
MIN_LEARNABLE_COUNT = 25
_MARKS_SAMPLE_BYTES = 20_000
# Unigram and WordPiece choose their tokens from this many times as many candidates.
_SPARE_CANDIDATES = 1.25
# Other runtimes know a pre-tokenizer by its pattern, so a few stray marks do not justify a change.
_MIN_JOINED_SHARE = 0.01
_RUN_OF_LETTERS = regex.compile(r"\\p\{L\}\+")


@dataclass(frozen=True)
class Extension:
    """An extension is a tokenizer with tokens added after those of its base."""

    base: HFTokenizer
    tokenizer: HFTokenizer
    tokens: list[NewToken]

    def base_pieces(self) -> list[list[int]]:
        """Return the base's ids for each new token. A character that it lacks may have none."""
        backend, vocabulary = self.base.backend, self.base.backend.get_vocab()

        def ids(part: str) -> list[int]:
            if part in vocabulary:
                return [vocabulary[part]]
            pieces = backend.model.tokenize(part)
            return [piece.id for piece in pieces if piece.id in self.base.fallback_bytes]

        return [[i for part in token.parts for i in ids(part)] for token in self.tokens]


@dataclass(frozen=True)
class Extender:
    """An extender knows the tokens that a corpus could add to a base, the most needed first."""

    base: HFTokenizer
    cuts_marks: bool
    """Whether the base's pre-tokenizer cuts much of this text at combining marks."""
    widened: PreTokenizer | None
    """A pre-tokenizer that keeps them, if it is to replace the base's."""
    words: WordsByFrequency
    candidates: list[NewToken]

    @classmethod
    def learn(cls, base: HFTokenizer, text: Corpus, limit: int, may_widen: bool = True) -> Self:
        """Find about `limit` tokens that would shorten `text`, or fewer if it has no more."""
        if base.algorithm not in ("bpe", "unigram", "wordpiece"):
            raise UserError(
                f"{base.name} is a {base.algorithm} tokenizer, and only BPE, Unigram and WordPiece "
                "can be extended. Train a new one with train-tokenizers."
            )
        with explain_regex_errors(f"The pattern of {base.name}"):
            sample = text.sample(_MARKS_SAMPLE_BYTES, 0)
            with_marks = keeping_marks(base, [chunk.text for chunk in sample.chunks()])
            widened = with_marks if may_widen else None
            words = _count_words(base, widened, text)
        # Unigram and WordPiece will drop some, and may need many to replace them.
        candidates = find_candidates(base, words, limit if base.algorithm == "bpe" else 3 * limit)
        return cls(base, with_marks is not None, widened, words, candidates)

    def extend(self, count: int) -> Extension:
        """Add the `count` tokens that save the most, or all that there are."""
        tokens = self.candidates[:count] if self.base.algorithm == "bpe" else self._choose(count)
        tokenizer = add_to_vocabulary(self.base, tokens)
        if self.widened is not None:
            tokenizer.backend.pre_tokenizer = self.widened
        return Extension(self.base, tokenizer, tokens)

    def _choose(self, count: int) -> list[NewToken]:
        """Without merges, a token that is only a step toward a longer one need not be kept."""
        tried = math.ceil(_SPARE_CANDIDATES * count)
        while len(used := self._most_used(self.candidates[:tried], count)) < count:
            if tried >= len(self.candidates):
                break
            tried = math.ceil(tried * count / max(len(used), 1) * 1.1)
        while len(still_used := self._most_used(used, count)) < len(used):
            used = still_used
        return used

    def _most_used(self, tokens: list[NewToken], count: int) -> list[NewToken]:
        """Return up to `count` tokens that the text would use: characters, then the most used."""
        trial = add_to_vocabulary(self._reduced, tokens)
        uses = count_uses(trial.backend.model, trial.vocab_size, self.words)
        uses = uses[self._reduced.vocab_size :]
        is_merged = np.array([token.merge is not None for token in tokens])
        best = [index for index in np.lexsort((-uses, is_merged)) if uses[index]][:count]
        return [tokens[index] for index in sorted(best)]

    @cached_property
    def _reduced(self) -> HFTokenizer:
        """A tokenizer that cuts these words as the base does, but is quicker to copy."""
        return only_for_words(self.base, self.words)


def count_learnable(tokens: Sequence[NewToken], scale: float = 1) -> int:
    """Count the tokens up to the last that is frequent enough, in `scale` times the text."""
    is_frequent = (scale * token.count >= MIN_LEARNABLE_COUNT for token in tokens)
    return max((rank for rank, frequent in enumerate(is_frequent, 1) if frequent), default=0)


def _count_words(
    tokenizer: HFTokenizer, widened: PreTokenizer | None, text: Corpus
) -> WordsByFrequency:
    rules = tokenizer.fingerprint, widened and widened.__getstate__()
    count = partial(_count_pre_tokens, tokenizer, widened)
    return sort_by_frequency(count_in_shards(text, count, rules, silent))


def _count_pre_tokens(
    tokenizer: HFTokenizer, widened: PreTokenizer | None, text: Corpus
) -> Counter[str]:
    """Count what the pre-tokenizer cuts out. As in encoding, added tokens are taken out first."""
    added = tokenizer.backend.get_added_tokens_decoder().values()
    separators = regex.compile(r"\0|\L<added>", added=[token.content for token in added] or ["\0"])
    words = Counter[str]()
    for chunk in text.chunks(max_characters=4000):
        for piece in separators.split(chunk.text):
            words.update(tokenizer.pre_tokenize(piece, widened))
    del words[""]
    return words


def keeping_marks(base: HFTokenizer, passages: Sequence[str]) -> PreTokenizer | None:
    """Return a pre-tokenizer that keeps marks with their letters, if the text needs one.

    It cuts text without combining marks exactly as the base's does.
    """
    if base.backend.pre_tokenizer is None or not has_marks(passages):
        return None
    widened = pre_tokenizers.Sequence([])
    config = _widen(json.loads(base.backend.pre_tokenizer.__getstate__()))
    widened.__setstate__(json.dumps(config).encode())
    before, after = (
        sum(len(base.pre_tokenize(passage, pre_tokenizer)) for passage in passages)
        for pre_tokenizer in (None, widened)
    )
    return widened if after < (1 - _MIN_JOINED_SHARE) * before else None


def _widen(step: Any) -> Any:
    match step:
        case {"type": "Sequence", "pretokenizers": steps}:
            return _sequence(*map(_widen, steps))
        case {"type": "Split", "pattern": {"Regex": pattern}}:
            widened = _RUN_OF_LETTERS.sub(lambda _: rf"\p{{L}}[\p{{L}}{MARKS}]*", pattern)
            return step | {"pattern": {"Regex": widened}}
        case {"type": "ByteLevel", "use_regex": True, "add_prefix_space": has_prefix_space}:
            # After the split, ByteLevel would put its space before every word.
            prefix_space = {
                "type": "Metaspace",
                "replacement": " ",
                "prepend_scheme": "always",
                "split": False,
            }
            split = {
                "type": "Split",
                "pattern": {"Regex": GPT2_PATTERN_WITH_MARKS},
                "behavior": "Isolated",
                "invert": False,
            }
            byte_level = step | {"use_regex": False, "add_prefix_space": False}
            return _sequence(*([prefix_space] if has_prefix_space else []), split, byte_level)
    return step


def _sequence(*steps: Any) -> dict[str, Any]:
    """Return the steps as one flat sequence."""
    flat = [inner for step in steps for inner in step.get("pretokenizers", [step])]
    return {"type": "Sequence", "pretokenizers": flat}
