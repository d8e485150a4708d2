"""Work on word counts in place of text: run trainers, learn merges, and count tokens' uses."""

import json
import sys
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from itertools import accumulate, chain, groupby
from operator import itemgetter
from typing import Any

import numpy as np
import regex
from numpy.typing import NDArray
from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from tokenizers.models import Model
from tokenizers.trainers import Trainer

from tokenizer_training.byte_alphabet import BYTE_ALPHABET, all_from_byte_level, to_byte_level
from tokenizer_training.store.folders import temporary_folder
from tokenizer_training.training.profiles import Profile

WordsByFrequency = list[tuple[str, int]]
"""Pre-tokenized words with their counts, the most frequent first."""
Language = tuple[WordsByFrequency, WordsByFrequency]
"""The words of a language's training text, and those of its parallel text."""
Merge = tuple[str, str]
_FIRST_CODE_POINT, _HOT_PAIRS = 0x20000, 4096
_PRIVATE_USE_START = 0x100000


def decode_words(words: WordsByFrequency) -> WordsByFrequency:
    """Return byte-level words as the characters that they spell."""
    decoded = all_from_byte_level([word for word, _ in words])
    return [*zip(decoded, map(itemgetter(1), words), strict=True)]


def most_frequent(words: WordsByFrequency, max_characters: int) -> WordsByFrequency:
    """Return as many of the first words as fit in `max_characters`."""
    return words[: bisect_right(list(accumulate(len(word) for word, _ in words)), max_characters)]


def run_trainer(model: Model, trainer: Trainer, words: WordsByFrequency) -> dict[str, Any]:
    """Run a trainer of `tokenizers` on word counts, and return the trained model's JSON."""
    tokenizer, delimiter = _delimited_tokenizer(model, words)
    tokenizer.train_from_iterator(_repeat(words, delimiter), trainer)
    return dict(json.loads(tokenizer.to_str())["model"])


def _repeat(words: WordsByFrequency, delimiter: str) -> Iterator[str]:
    """Repeat each word as often as it occurred, since trainers take text and not counts."""
    for word, count in words:
        for written in range(0, count, 1000):
            yield (word + delimiter) * min(1000, count - written)


def count_uses(model: Model, size: int, words: WordsByFrequency) -> NDArray[np.float64]:
    """Count how often each token id occurs in the encoded words. The counts are exact."""
    tokenizer, delimiter = _delimited_tokenizer(model, words)
    texts, counts = [], []
    for count, equally_frequent in groupby(words, key=itemgetter(1)):
        group = [word for word, _ in equally_frequent]
        for start in range(0, len(group), 500):
            texts.append(delimiter.join(group[start : start + 500]))
            counts.append(count)
    ids = [encoding.ids for encoding in tokenizer.encode_batch_fast(texts)]
    weights = np.repeat(counts, np.array([len(row) for row in ids], np.int64))
    return np.bincount(np.fromiter(chain.from_iterable(ids), np.int64), weights, size).astype(float)


def count_occurrences(
    ids: dict[str, int], merges: list[Merge], words: WordsByFrequency
) -> dict[str, int]:
    """Count how often each token of a BPE occurs in the words, even inside longer tokens."""
    uses = count_uses(models.BPE(ids, merges), len(ids), words)
    counts = {token: int(uses[token_id]) for token, token_id in ids.items()}
    for left, right in reversed(merges):
        counts[left] += counts[left + right]
        counts[right] += counts[left + right]
    return counts


def _delimited_tokenizer(model: Model, words: WordsByFrequency) -> tuple[Tokenizer, str]:
    """Return a tokenizer that cuts only at a delimiter, and that delimiter, which no word has."""
    tokenizer, text = Tokenizer(model), "".join(word for word, _ in words)
    candidates = chain("\0", map(chr, range(sys.maxunicode, 0xFFFF, -1)))
    delimiter = next((character for character in candidates if character not in text), "\0")
    tokenizer.pre_tokenizer = pre_tokenizers.CharDelimiterSplit(delimiter)
    return tokenizer, delimiter


def learn_byte_merges(words: WordsByFrequency, size: int) -> list[Merge]:
    """Return the byte-level merges for words of plain text. It is faster than `learn_merges`."""
    if find_spec("ffbpe"):
        return _run_ffbpe(words, size - len(BYTE_ALPHABET), initial_alphabet="byte_level")
    as_bytes = [(to_byte_level(word), count) for word, count in words]
    return _learn_with_tokenizers(as_bytes, BYTE_ALPHABET, size)


def learn_merges(words: WordsByFrequency, alphabet: list[str], size: int) -> list[Merge]:
    """Return the merges that bring the alphabet, with the words' own characters, to `size`."""
    learn = _learn_with_ffbpe if find_spec("ffbpe") else _learn_with_tokenizers
    return learn(words, alphabet, size)


def learn_parity_merges(languages: Sequence[Language], size: int) -> list[Merge]:
    """Return byte-level merges, each the best for the language whose parallel text is longest."""
    most_words = max(sum(count for _, count in parallel) for _, parallel in languages)
    tokenizer, delimiter = _delimited_tokenizer(models.BPE(), [])
    trainer = trainers.ParityBpeTrainer(num_merges=size - len(BYTE_ALPHABET), show_progress=False)
    trainer.train_from_iterator(
        tokenizer,
        [_repeat(words, delimiter) for words, _ in languages],
        [_repeat(_join_words(parallel, most_words), delimiter) for _, parallel in languages],
    )
    return [*map(tuple, json.loads(tokenizer.to_str())["model"]["merges"])]


def _join_words(words: WordsByFrequency, spaces: int) -> WordsByFrequency:
    """Join equally frequent words, since the trainer scans few long ones much faster than many.

    No byte-level word has a space, so no merge crosses one. Each language gets as many `spaces`.
    """
    groups = groupby(words, key=itemgetter(1))
    joined = [("".join(f"{word} " for word, _ in group), count) for count, group in groups]
    return [*joined, (" ", spaces - sum(count for _, count in words))]


def _learn_with_tokenizers(words: WordsByFrequency, alphabet: list[str], size: int) -> list[Merge]:
    trainer = trainers.BpeTrainer(vocab_size=size, initial_alphabet=alphabet, show_progress=False)
    return [*map(tuple, run_trainer(models.BPE(), trainer, words)["merges"])]


def _learn_with_ffbpe(words: WordsByFrequency, alphabet: list[str], size: int) -> list[Merge]:
    # ffbpe breaks ties differently for ASCII, and escapes some characters in its file. So each
    # character is replaced by an ideograph, in the same order.
    characters = sorted({*alphabet, *"".join(word for word, _ in words)})
    replacements = {ord(c): _FIRST_CODE_POINT + rank for rank, c in enumerate(characters)}
    originals = {replacement: code for code, replacement in replacements.items()}
    replaced = [(word.translate(replacements), count) for word, count in words]
    merges = _run_ffbpe(replaced, size - len(characters), len(characters), unit="unicode")
    return [(left.translate(originals), right.translate(originals)) for left, right in merges]


def _run_ffbpe(words: WordsByFrequency, count: int, spare: int = 0, **options: Any) -> list[Merge]:
    """Return the first `count` merges. The trainer may spend `spare` more steps on characters."""
    import ffbpe

    # The window keeps positions for the most frequent pairs alone, which changes no merge.
    trainer = ffbpe.BpeTrainer(
        [], tie_break="smallest_pair_id", hot_pair_window_size=_HOT_PAIRS, **options
    )
    trainer.add_words(words)
    trainer.train(trainer.vocab_size + max(0, count) + spare)
    with temporary_folder() as folder:
        trainer.validate_model().save_merges_txt(path := folder / "merges.txt")
        lines = path.read_text(encoding="utf-8").splitlines()[: max(0, count)]
    return [(left, right) for left, right, *_ in (line.split(" ") for line in lines)]


class Placeholders:
    """A private-use character for each of some atoms, so that a trainer keeps them whole."""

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
