"""Learn which tokens a corpus would add to a tokenizer, and add them.

Candidates come from continuing BPE on the base's own tokens. Each is written as one code point, so
the stock trainer merges whole tokens. A merge therefore joins two tokens that really stand side by
side, which makes it reachable. A pre-tokenizer that cuts letters from their marks is widened first.
For phrases, it is also kept from cutting between words, as in SuperBPE (Liu et al., 2025).
"""

import heapq
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import attrgetter
from typing import Self

import numpy as np
import regex
from tokenizers import Tokenizer, models, trainers
from tokenizers.pre_tokenizers import PreTokenizer

from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.editing.patterns import (
    has_phrases,
    keep_inner_spaces,
    keeping_marks,
    keeping_phrases,
)
from tokenizer_training.editing.vocabulary import NewToken, add_to_vocabulary, only_for_words
from tokenizer_training.errors import UserError, explain_regex_errors
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.progress import silent
from tokenizer_training.training.algorithms.word_counts import (
    WordsByFrequency,
    count_occurrences,
    count_uses,
    run_trainer,
)
from tokenizer_training.training.counting import count_in_shards, sort_by_frequency

# A token that starts at random needs about 100 uses. One that starts from its pieces needs fewer.
MIN_LEARNABLE_COUNT = 25
_MARKS_SAMPLE_BYTES = 20_000
# Unigram and WordPiece choose their tokens from this many times as many candidates.
_SPARE_CANDIDATES = 1.25
_FIRST_CODE_POINT = 0x10000  # This is past the surrogates, which are not characters.
# The trainer's time grows with the square of a word's length. Here, that is in tokens.
_UNCUT_RUN = regex.compile(r"[^\0]{1,128}")
_BETWEEN_LETTERS = regex.compile(r"[\p{L}\p{M}][ ▁]\p{L}?")
_INNER_SPACE, _MIN_COUNT = regex.compile("[^Ġ▁ ][Ġ▁ ]"), 2


@dataclass(frozen=True)
class Extension:
    """A tokenizer with tokens added after those of its base."""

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
    """The tokens that a corpus could add to a base, the most needed first."""

    base: HFTokenizer
    cuts_marks: bool
    """Whether the base's pre-tokenizer cuts this text at combining marks, and can be widened."""
    pre_tokenizer: PreTokenizer | None
    """One that keeps marks or phrases, if it is to replace the base's."""
    phrases: bool
    words: WordsByFrequency
    candidates: list[NewToken]

    @classmethod
    def learn(
        cls,
        base: HFTokenizer,
        text: Corpus,
        limit: int,
        may_widen: bool = True,
        phrases: bool = False,
        widened: PreTokenizer | None = None,
    ) -> Self:
        """Find about `limit` tokens that would shorten `text`, or fewer if it has no more.

        If the text needs its marks kept, `widened` is used in place of the base's widened pattern.
        """
        require_extendable(base)
        with explain_regex_errors(f"The pattern of {base.name}"):
            sample = [chunk.text for chunk in text.sample(_MARKS_SAMPLE_BYTES, 0).chunks()]
            with_marks = keeping_marks(base, sample)
            changed = (widened or with_marks) if may_widen and with_marks else None
            if phrases:
                changed = keeping_phrases(base, changed or base.backend.pre_tokenizer)
            rules = base.fingerprint, changed and changed.__getstate__()
            count = partial(_count_pre_tokens, base, changed)
            words = sort_by_frequency(count_in_shards(text, count, rules, silent))
        # Unigram and WordPiece will drop some, and may need many to replace them.
        limit *= 1 if base.algorithm == "bpe" else 3
        candidates = _find_candidates(base, words, limit, phrases)
        return cls(base, with_marks is not None, changed, phrases, words, candidates)

    def extend(self, count: int) -> Extension:
        """Add the `count` tokens that save the most, or all that there are."""
        tokens = self.candidates[:count] if self.base.algorithm == "bpe" else self._choose(count)
        base = self.base
        if self.pre_tokenizer is not None:
            base = replace(base, backend=Tokenizer.from_str(base.backend.to_str()))
            base.backend.pre_tokenizer = self.pre_tokenizer
        if self.phrases:
            keep_inner_spaces(base.backend)
        return Extension(self.base, add_to_vocabulary(base, tokens), tokens)

    def _choose(self, count: int) -> list[NewToken]:
        """Drop each token that is only a step toward a longer one, which only merges need."""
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


def require_extendable(base: HFTokenizer) -> None:
    """Raise for an algorithm whose vocabulary cannot grow."""
    if base.algorithm not in ("bpe", "unigram", "wordpiece"):
        raise UserError(
            f"{base.name} is a {base.algorithm} tokenizer, and only BPE, Unigram and WordPiece "
            "can be extended. Train a new one with train-tokenizers."
        )


def find_phrase_obstacle(base: HFTokenizer) -> str | None:
    """Say why no token of this tokenizer can span words, if none can."""
    if base.algorithm != "bpe":
        return f"it is a {base.algorithm} tokenizer, and only a BPE can"
    words = base.pre_tokenize("an example", keeping_phrases(base, base.backend.pre_tokenizer))
    if any(_affixes(base)) or len(words) > 1:
        return "its pre-tokenizer does not keep the spaces between words"
    return None


def count_learnable(tokens: Sequence[NewToken], scale: float = 1) -> int:
    """Count the tokens up to the last that is frequent enough, in `scale` times the text."""
    is_frequent = (scale * token.count >= MIN_LEARNABLE_COUNT for token in tokens)
    return max((rank for rank, frequent in enumerate(is_frequent, 1) if frequent), default=0)


def _count_pre_tokens(
    tokenizer: HFTokenizer, widened: PreTokenizer | None, text: Corpus
) -> Counter[str]:
    """Count what the pre-tokenizer cuts out. As in encoding, added tokens are taken out first."""
    added = tokenizer.backend.get_added_tokens_decoder().values()
    separators = regex.compile(r"\0|\L<added>", added=[token.content for token in added] or ["\0"])
    words = Counter[str]()
    chunks = (chunk.text for chunk in text.chunks(max_characters=4000))
    repeated = (each for _, batch in text.passages(with_copies=True) for each in batch)
    for each in chunks if text.copies is None else repeated:
        for piece in separators.split(each):
            words.update(tokenizer.pre_tokenize(piece, widened))
    del words[""]
    return words


def _find_candidates(
    base: HFTokenizer, words: WordsByFrequency, limit: int, phrases: bool
) -> list[NewToken]:
    """Return the characters that `base` lacks and up to `limit` merges, the most needed first.

    A token comes after those that it is made of, so any prefix of the list can be added.
    """
    characters = _missing_characters(base, words)
    if base.fallback_bytes:  # A line end that falls back to one byte has its token already.
        characters = [each for each in characters if len(each.text.encode()) > 1]
    complete = add_to_vocabulary(base, characters) if characters else base
    merged = _learn_merges(complete, _as_code_points(complete, words, phrases), limit)
    if phrases:  # A long, rare phrase quotes the corpus, and a model would hardly learn it.
        lengths = (1 + len(_INNER_SPACE.findall(token.text)) for token in merged)
        merged = [t for t, n in zip(merged, lengths, strict=True) if n < 3 or t.count >= n**2]
    if not base.fallback_bytes:  # These characters are lost, which is worse than being costly.
        return [*characters, *merged]
    return list(heapq.merge(characters, merged, key=attrgetter("count"), reverse=True))


def learn_until_whole(base: HFTokenizer, words: Sequence[str]) -> list[NewToken]:
    """Return the characters and merges that a BPE needs to make one token of each word."""
    counted = [(word, _MIN_COUNT) for word in words]
    characters = _missing_characters(base, counted)
    complete = add_to_vocabulary(base, characters) if characters else base
    rows = ([token.id for token in complete.backend.model.tokenize(word)] for word in words)
    runs = [("".join(chr(_FIRST_CODE_POINT + i) for i in row), _MIN_COUNT) for row in rows]
    return [*characters, *_learn_merges(complete, runs, sum(len(run) for run, _ in runs))]


def _affixes(tokenizer: HFTokenizer) -> tuple[str, str]:
    """Return what marks a token that continues a word, such as `##`, and one that ends a word."""
    model = tokenizer.backend.model
    names = "continuing_subword_prefix", "end_of_word_suffix"
    prefix, suffix = (getattr(model, name, None) or "" for name in names)
    return prefix, suffix


def _missing_characters(base: HFTokenizer, words: WordsByFrequency) -> list[NewToken]:
    prefix, suffix = _affixes(base)
    ids = map(base.backend.token_to_id, {*"".join(word for word, _ in words)})
    if not (prefix or suffix or None in ids):
        return []
    counts = Counter[str]()
    for word, count in words:
        characters = [word[0], *(prefix + character for character in word[1:])]
        characters[-1] += suffix
        for character in characters:
            counts[character] += count
    missing = (text for text, _ in counts.most_common() if base.backend.token_to_id(text) is None)
    return [NewToken(text, counts[text], (text,)) for text in missing]


def _as_code_points(
    tokenizer: HFTokenizer, words: WordsByFrequency, phrases: bool
) -> WordsByFrequency:
    """Tokenize the words, and cut them where the base itself would never have merged.

    A SentencePiece-style tokenizer has no pre-tokenizer to say so, only merges that never cross a
    space, and often none that join digits. With `phrases`, a space between letters is no cut.
    """
    model = tokenizer.backend.model
    has_words = all(" " not in word[1:] and "▁" not in word[1:] for word, _ in words)
    keeps_digits_apart = not has_words and not any(
        model.token_to_id(str(number)) for number in range(10, 100)
    )
    # Without `phrases`, no new merge crosses a space, even if the base's do.
    cuts_phrases = not phrases and has_phrases(tokenizer)
    spaces = ("Ġ",) if cuts_phrases and tokenizer.is_byte_level else () if has_words else ("▁", " ")

    def spell(before: str, token: str, token_id: int) -> str:
        is_apart = token_id == tokenizer.unknown_id or token_id in tokenizer.fallback_bytes
        if is_apart or (keeps_digits_apart and token.isdigit()) or "\n" in token:
            return "\0"
        starts_word = token.startswith(spaces)
        if starts_word and phrases:  # A lone space may stand before a word that has no such token.
            starts_word = not _BETWEEN_LETTERS.fullmatch(before[-1:] + token[:2])
        return ("\0" if starts_word else "") + chr(_FIRST_CODE_POINT + token_id)

    runs = Counter[str]()
    for word, count in words:
        tokens = model.tokenize(word)
        before = ["", *(token.value for token in tokens)]
        spelled = "".join(spell(b, t.value, t.id) for b, t in zip(before, tokens, strict=False))
        for run in _UNCUT_RUN.findall(spelled):
            runs[run] += count
    return runs.most_common()


def _learn_merges(tokenizer: HFTokenizer, runs: WordsByFrequency, limit: int) -> list[NewToken]:
    alphabet = sorted({*"".join(run for run, _ in runs)})
    trainer = trainers.BpeTrainer(
        vocab_size=len(alphabet) + limit, min_frequency=_MIN_COUNT, show_progress=False
    )
    trained = run_trainer(models.BPE(), trainer, runs)
    merges = [*map(tuple, trained["merges"])]
    counts = count_occurrences(trained["vocab"], merges, runs)
    texts = {c: str(tokenizer.backend.id_to_token(ord(c) - _FIRST_CODE_POINT)) for c in alphabet}
    prefix, taken, tokens = _affixes(tokenizer)[0], set[str](), []
    for left, right in merges:
        if left not in texts or right not in texts:
            continue
        text = texts[left] + texts[right].removeprefix(prefix)
        # It may spell a special token, or one that the base cannot reach.
        if text not in taken and tokenizer.backend.token_to_id(text) is None:
            taken.add(texts.setdefault(left + right, text))
            parts, count = tuple(map(texts.__getitem__, left + right)), counts[left + right]
            tokens.append(NewToken(text, count, parts, (texts[left], texts[right])))
    return tokens
