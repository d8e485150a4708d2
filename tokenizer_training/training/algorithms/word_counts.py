"""This module runs the trainers and models of `tokenizers` on word counts, in place of text."""

import json
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate, chain, groupby
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer, models, pre_tokenizers
from tokenizers.models import Model
from tokenizers.trainers import Trainer

from tokenizer_training.byte_alphabet import all_from_byte_level

_DELIMITER = "\0"
WordsByFrequency = list[tuple[str, int]]
"""Pre-tokenized words with their counts, the most frequent first."""


def decode_words(words: WordsByFrequency) -> WordsByFrequency:
    """Return byte-level words as the characters that they spell."""
    decoded = all_from_byte_level([word for word, _ in words])
    return [*zip(decoded, map(itemgetter(1), words), strict=True)]


def most_frequent(words: WordsByFrequency, max_characters: int) -> WordsByFrequency:
    """Return as many of the first words as fit in `max_characters`."""
    return words[: bisect_right(list(accumulate(len(word) for word, _ in words)), max_characters)]


def _delimited_tokenizer(model: Model) -> Tokenizer:
    """Return a tokenizer for text that is pre-tokenized already, and joined by _DELIMITER."""
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer = pre_tokenizers.CharDelimiterSplit(_DELIMITER)
    return tokenizer


def run_trainer(model: Model, trainer: Trainer, words: WordsByFrequency) -> dict[str, Any]:
    """Run a trainer of `tokenizers` on word counts, and return the trained model's JSON."""

    def texts() -> Iterator[str]:
        # Trainers take text and not counts, so each word is repeated as often as it occurred.
        for word, count in words:
            for written in range(0, count, 1000):
                yield (word + _DELIMITER) * min(1000, count - written)

    tokenizer = _delimited_tokenizer(model)
    tokenizer.train_from_iterator(texts(), trainer)
    return dict(json.loads(tokenizer.to_str())["model"])


def count_uses(model: Model, size: int, words: WordsByFrequency) -> NDArray[np.float64]:
    """Count how often each token id occurs in the encoded words. The counts are exact."""
    texts, counts = [], []
    for count, equally_frequent in groupby(words, key=itemgetter(1)):
        group = [word for word, _ in equally_frequent]
        for start in range(0, len(group), 500):
            texts.append(_DELIMITER.join(group[start : start + 500]))
            counts.append(count)
    ids = [encoding.ids for encoding in _delimited_tokenizer(model).encode_batch_fast(texts)]
    weights = np.repeat(counts, np.array([len(row) for row in ids], np.int64))
    return np.bincount(np.fromiter(chain.from_iterable(ids), np.int64), weights, size).astype(float)


def count_occurrences(
    ids: dict[str, int], merges: list[tuple[str, str]], words: WordsByFrequency
) -> dict[str, int]:
    """Count how often each token of a BPE occurs in the words, even inside longer tokens."""
    uses = count_uses(models.BPE(ids, merges), len(ids), words)
    counts = {token: int(uses[token_id]) for token, token_id in ids.items()}
    for left, right in reversed(merges):
        counts[left] += counts[left + right]
        counts[right] += counts[left + right]
    return counts
