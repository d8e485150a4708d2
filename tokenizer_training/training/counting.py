"""This module counts the words that a pre-tokenizer finds, faster than running it on all text."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator

import regex
import xxhash

from tokenizer_training.byte_alphabet import to_byte_level
from tokenizer_training.errors import explain_regex_errors
from tokenizer_training.training.algorithms.base import Algorithm
from tokenizer_training.training.algorithms.bpe import BPE
from tokenizer_training.training.algorithms.word_counts import WordsByFrequency

# A fragment ends where a space, tab or line end follows other text. Python and Oniguruma disagree
# on some rarer white space, so that stays inside.
_FRAGMENT = re.compile(r"\s*\S*(?:[^\S \t\n]\s*\S*)*")
_MAX_JOINED_CHARACTERS = 20_000


def count_pre_tokens(texts: Iterable[str], algorithm: Algorithm) -> Counter[str]:
    """Count the words that the algorithm's normalizer and pre-tokenizer make of the texts."""
    normalizer, pre_tokenizer = algorithm.normalizer(), algorithm.pre_tokenizer(for_training=True)
    rules = algorithm.profile_rules

    def pre_tokenize(text: str) -> list[str]:
        normalized = normalizer.normalize_str(text) if normalizer else text
        return [word for word, _ in pre_tokenizer.pre_tokenize_str(normalized)]

    def cap_and_encode(word: str) -> list[str]:
        is_short = len(word) <= rules.max_word_characters
        return [*map(to_byte_level, [word] if is_short else regex.findall(rules.capped_word, word))]

    default = BPE("lossless", algorithm.profile, has_marks=algorithm.has_marks)
    is_one_pattern = not rules.is_published and (rules.merges_atoms or not rules.atoms)
    if is_one_pattern and pre_tokenization_key(algorithm) == pre_tokenization_key(default):
        # `regex` finds the same words four times as fast, since it does not track their offsets.
        # It knows a later Unicode than Oniguruma, so the newest characters take the slow way.
        too_new: WordsByFrequency = []
        fragments = _divert_unassigned(_count_fragments(texts), too_new)
        matches = _count_words(fragments, regex.compile(algorithm.word_pattern).findall)
        words = _count_words(matches.items(), cap_and_encode)
        words.update(_count_words(too_new, pre_tokenize))
        return words
    # The user's own pattern may match across white space, and a normalizer may make more of it.
    needs_whole_texts = (
        algorithm.split_pattern or rules.is_published or (normalizer and rules.pattern)
    )
    counted = ((text, 1) for text in texts) if needs_whole_texts else _count_fragments(texts)
    with explain_regex_errors(f"The pattern {algorithm.split_pattern!r}"):
        return _count_words(counted, pre_tokenize)


def pre_tokenization_key(algorithm: Algorithm) -> str:
    """Return a string that is equal for algorithms that find the same words in any text."""
    steps = algorithm.normalizer(), algorithm.pre_tokenizer(for_training=True)
    return str([step and step.__getstate__() for step in steps])


def sort_by_frequency(words: Counter[str]) -> WordsByFrequency:
    """Sort words by falling count. Ties go by hash, so that cutting the list favours none."""
    return sorted(
        words.items(), key=lambda item: (-item[1], xxhash.xxh3_64_intdigest(item[0].encode()))
    )


def _count_words(
    texts: Iterable[tuple[str, int]], split: Callable[[str], list[str]]
) -> Counter[str]:
    words: Counter[str] = Counter()
    for text, count in texts:
        for word in split(text):
            words[word] = words.get(word, 0) + count
    return words


def _divert_unassigned(
    texts: Iterable[tuple[str, int]], too_new: WordsByFrequency
) -> Iterator[tuple[str, int]]:
    """Add each text with an unassigned Unicode code point to `too_new`, and yield the others."""
    for text, count in texts:
        if text.isascii() or "Cn" not in map(unicodedata.category, {*text}):
            yield text, count
        else:
            too_new.append((text, count))


def _count_fragments(texts: Iterable[str]) -> Iterator[tuple[str, int]]:
    """Most text repeats, so pre-tokenizing each distinct fragment once is several times quicker."""
    fragments: Counter[str] = Counter()
    for text in texts:
        fragments.update(_FRAGMENT.findall(text))
    del fragments[""]
    by_count: defaultdict[int, list[str]] = defaultdict(list)
    while fragments:
        fragment, count = fragments.popitem()
        if fragment[0] in " \t\n" and not fragment[-1].isspace():
            by_count[count].append(fragment)
        else:
            yield fragment, count
    # These give the same words when joined, and one long call is cheaper than many short ones.
    for count, equally_frequent in by_count.items():
        joined, characters = list[str](), 0
        for fragment in equally_frequent:
            joined.append(fragment)
            if (characters := characters + len(fragment)) > _MAX_JOINED_CHARACTERS:
                yield "".join(joined), count
                joined, characters = [], 0
        yield "".join(joined), count
