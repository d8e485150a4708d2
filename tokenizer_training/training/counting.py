"""This module counts the words that a pre-tokenizer finds, faster than running it on all text."""

import math
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import regex
import xxhash

from tokenizer_training.byte_alphabet import all_to_byte_level
from tokenizer_training.corpus.corpus import Corpus
from tokenizer_training.errors import explain_regex_errors
from tokenizer_training.progress import Progress
from tokenizer_training.store.fingerprints import fingerprint
from tokenizer_training.store.provenance import library_versions
from tokenizer_training.store.shards import Shard, cached_shards
from tokenizer_training.training.algorithms.base import Algorithm
from tokenizer_training.training.algorithms.bpe import BPE
from tokenizer_training.training.algorithms.word_counts import WordsByFrequency
from tokenizer_training.training.fragments import count_fragments

# Each shard pre-tokenizes its own distinct fragments, so a few large ones are the least work.
_MIN_SHARD_BYTES, _MAX_SHARD_BYTES = 3_000_000, 24_000_000
_MIN_WORDS_TO_TALLY = 50  # `Counter` counts a list in C, but is slow to start.
_COUNTS_FILE = "counts.msgpack"


def count_corpus(corpus: Corpus, algorithm: Algorithm, progress: Progress) -> Counter[str]:
    """Count the words that the algorithm finds in a corpus, with the repeats of a mix."""
    count = partial(_count_passages, algorithm)
    return count_in_shards(corpus, count, pre_tokenization_key(algorithm), progress)


def count_in_shards(
    corpus: Corpus, count: Callable[[Corpus], Counter[str]], rules: object, progress: Progress
) -> Counter[str]:
    """Add up `count` over a corpus's shards, on all cores. The cache keeps them by `rules`."""
    halvings = math.ceil(math.log2(max(1, corpus.bytes / _MAX_SHARD_BYTES)))
    shards, libraries = [], library_versions("tokenizers")
    for part in corpus.divided(2 ** max(halvings, corpus.bytes > 2 * _MIN_SHARD_BYTES)):
        copies = None if part.copies is None else part.copies[part.selected].tobytes()
        key = fingerprint(rules, libraries, part.selection_fingerprint, copies)
        shards.append(Shard(key, part.bytes, partial(_save_counts, count, part)))
    words: Counter[str] = Counter()
    for entry in cached_shards("words", shards, "Counting words", progress):
        words.update(msgspec.msgpack.decode((entry.folder / _COUNTS_FILE).read_bytes()))
    return words


def _save_counts(count: Callable[[Corpus], Counter[str]], corpus: Corpus, folder: Path) -> None:
    (folder / _COUNTS_FILE).write_bytes(msgspec.msgpack.encode(dict(count(corpus))))


def _count_passages(algorithm: Algorithm, corpus: Corpus) -> Counter[str]:
    texts = (text for _, batch in corpus.passages(with_copies=True) for text in batch)
    return count_pre_tokens(texts, algorithm)


def count_pre_tokens(texts: Iterable[str], algorithm: Algorithm) -> Counter[str]:
    """Count the words that the algorithm's normalizer and pre-tokenizer make of the texts."""
    normalizer, pre_tokenizer = algorithm.normalizer(), algorithm.pre_tokenizer(for_training=True)
    rules = algorithm.profile_rules

    def pre_tokenize(text: str) -> list[str]:
        normalized = normalizer.normalize_str(text) if normalizer else text
        return [word for word, _ in pre_tokenizer.pre_tokenize_str(normalized)]

    default = BPE("lossless", algorithm.profile, has_marks=algorithm.has_marks)
    is_one_pattern = not rules.is_published and (rules.merges_atoms or not rules.atoms)
    if is_one_pattern and pre_tokenization_key(algorithm) == pre_tokenization_key(default):
        # `regex` finds the same words four times as fast, since it does not track their offsets.
        # It knows a later Unicode than Oniguruma, so the newest characters take the slow way.
        too_new: WordsByFrequency = []
        fragments = _divert_unassigned(count_fragments(texts), too_new)
        matches = _count_words(fragments, regex.compile(algorithm.word_pattern).findall)
        long = [(w, matches.pop(w)) for w in [*matches] if len(w) > rules.max_word_characters]
        matches.update(_count_words(long, regex.compile(rules.capped_word).findall))
        words = Counter(dict(zip(all_to_byte_level(matches), matches.values(), strict=True)))
        words.update(_count_words(too_new, pre_tokenize))
        return words
    # The user's own pattern may match across white space, and a normalizer may make more of it.
    needs_whole_texts = (
        algorithm.split_pattern or rules.is_published or (normalizer and rules.pattern)
    )
    counted = ((text, 1) for text in texts) if needs_whole_texts else count_fragments(texts)
    with explain_regex_errors(f"The pattern {algorithm.split_pattern!r}"):
        return _count_words(counted, pre_tokenize)


def pre_tokenization_key(algorithm: Algorithm) -> str:
    """Return a string that is equal for algorithms that find the same words in any text."""
    steps = algorithm.normalizer(), algorithm.pre_tokenizer(for_training=True)
    return str([step and step.__getstate__() for step in steps])


def sort_by_frequency(words: Counter[str]) -> WordsByFrequency:
    """Sort words by falling count. Ties go by hash, so that cutting the list favours none."""
    hashes = np.fromiter(map(xxhash.xxh3_64_intdigest, map(str.encode, words)), np.uint64)
    order, items = np.lexsort([hashes, -np.fromiter(words.values(), np.int64)]), [*words.items()]
    return [items[place] for place in order.tolist()]


def _count_words(
    texts: Iterable[tuple[str, int]], split: Callable[[str], list[str]]
) -> Counter[str]:
    words: Counter[str] = Counter()
    for text, count in texts:
        if len(found := split(text)) < _MIN_WORDS_TO_TALLY:
            for word in found:
                words[word] = words.get(word, 0) + count
        elif count == 1:
            words.update(found)
        else:
            for word, times in Counter(found).items():
                words[word] = words.get(word, 0) + count * times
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
