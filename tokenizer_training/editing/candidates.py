"""This module finds the tokens that could be added, by continuing BPE from the base's own tokens.

Each token of the base is written as one code point, so the stock trainer merges whole tokens. A
merge therefore joins two tokens that really stand side by side, which makes it reachable.
"""

import heapq
from collections import Counter
from operator import attrgetter

import regex
from tokenizers import models, trainers

from tokenizer_training.editing.vocabulary import NewToken, add_to_vocabulary
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.training.algorithms.word_counts import (
    WordsByFrequency,
    count_occurrences,
    run_trainer,
)

_FIRST_CODE_POINT = 0x10000  # This is past the surrogates, which are not characters.
# The trainer's time grows with the square of a word's length. Here, that is in tokens.
_UNCUT_RUN = regex.compile(r"[^\0]{1,128}")
_MIN_COUNT = 2


def find_candidates(base: HFTokenizer, words: WordsByFrequency, limit: int) -> list[NewToken]:
    """Return the characters that `base` lacks and up to `limit` merges, the most needed first.

    A token comes after those that it is made of, so any prefix of the list can be added.
    """
    characters = _missing_characters(base, words)
    complete = add_to_vocabulary(base, characters) if characters else base
    merged = _learn_merges(complete, _as_code_points(complete, words), limit)
    if not base.fallback_bytes:  # These characters are lost, which is worse than being costly.
        return [*characters, *merged]
    return list(heapq.merge(characters, merged, key=attrgetter("count"), reverse=True))


def _affixes(tokenizer: HFTokenizer) -> tuple[str, str]:
    """Return what marks a token that continues a word, such as `##`, and one that ends a word."""
    model = tokenizer.backend.model
    names = "continuing_subword_prefix", "end_of_word_suffix"
    prefix, suffix = (getattr(model, name, None) or "" for name in names)
    return prefix, suffix


def _missing_characters(base: HFTokenizer, words: WordsByFrequency) -> list[NewToken]:
    prefix, suffix = _affixes(base)
    counts = Counter[str]()
    for word, count in words:
        characters = [word[0], *(prefix + character for character in word[1:])]
        characters[-1] += suffix
        for character in characters:
            counts[character] += count
    # A line end that falls back to one byte has its token already.
    return [
        NewToken(text, count, (text,))
        for text, count in counts.most_common()
        if base.backend.token_to_id(text) is None
        and not (base.fallback_bytes and len(text.encode()) == 1)
    ]


def _as_code_points(tokenizer: HFTokenizer, words: WordsByFrequency) -> WordsByFrequency:
    """Tokenize the words, and cut them where the base itself would never have merged.

    A SentencePiece-style tokenizer has no pre-tokenizer to say so, only merges that never cross a
    space, and often none that join digits.
    """
    model = tokenizer.backend.model
    has_words = all(" " not in word[1:] and "▁" not in word[1:] for word, _ in words)
    keeps_digits_apart = not has_words and not any(
        model.token_to_id(str(number)) for number in range(10, 100)
    )

    def spell(token: str, token_id: int) -> str:
        is_apart = token_id == tokenizer.unknown_id or token_id in tokenizer.fallback_bytes
        if is_apart or (keeps_digits_apart and token.isdigit()) or "\n" in token:
            return "\0"
        starts_word = not has_words and token.startswith(("▁", " "))
        return ("\0" if starts_word else "") + chr(_FIRST_CODE_POINT + token_id)

    runs = Counter[str]()
    for word, count in words:
        spelled = "".join(spell(token.value, token.id) for token in model.tokenize(word))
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
