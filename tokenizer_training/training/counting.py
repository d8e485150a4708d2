"""Counts words once, for every algorithm and size that splits text the same way."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator

import regex
import xxhash

from tokenizer_training.byte_alphabet import spell
from tokenizer_training.errors import runaway_pattern_explained
from tokenizer_training.training.recipe import Recipe

# A chunk ends where a space, tab or line end follows other text. Python and Oniguruma disagree on
# some rarer white space, so that stays inside.
_CHUNK = re.compile(r"\s*\S*(?:[^\S \t\n]\s*\S*)*")
_JOINED_CHARACTERS = 20_000


def count_words(texts: Iterable[str], recipe: Recipe) -> Counter[str]:
    """The pieces that the tokenizer's own splitting gives, as its model will see them."""
    normalizer, splitter = recipe.normalizer(), recipe.pre_tokenizer(for_training=True)

    def pieces(text: str) -> list[str]:
        normal = normalizer.normalize_str(text) if normalizer else text
        return [piece for piece, _ in splitter.pre_tokenize_str(normal)]

    if recipe.sole_pattern:
        # `regex` finds the same pieces four times as fast, as it does not track their offsets. But
        # it knows a later Unicode than Oniguruma does, so the newest characters are not for it.
        too_new: list[tuple[str, int]] = []
        chunks = _settled(_distinct_chunks(texts), too_new)
        runs = _tally(chunks, regex.compile(recipe.sole_pattern).findall)
        most = recipe.rules.longest_run
        words = _tally(
            runs.items(), lambda run: [spell(run[i : i + most]) for i in range(0, len(run), most)]
        )
        words.update(_tally(too_new, pieces))
        return words

    # The user's own pattern may match across white space, and a normalizer may make more of it.
    is_whole = recipe.split_pattern or (normalizer and recipe.rules.pattern)
    weighted = ((text, 1) for text in texts) if is_whole else _distinct_chunks(texts)
    with runaway_pattern_explained(f"The pattern {recipe.split_pattern!r}"):
        return _tally(weighted, pieces)


def commonest_first(words: Counter[str]) -> list[tuple[str, int]]:
    """Ties are in the order of their hashes, so that cutting the list short favours none."""
    return sorted(
        words.items(), key=lambda item: (-item[1], xxhash.xxh3_64_intdigest(item[0].encode()))
    )


def _tally(weighted: Iterable[tuple[str, int]], pieces: Callable[[str], list[str]]) -> Counter[str]:
    found: Counter[str] = Counter()
    for text, count in weighted:
        for piece in pieces(text):
            found[piece] = found.get(piece, 0) + count
    return found


def _settled(
    weighted: Iterable[tuple[str, int]], others: list[tuple[str, int]]
) -> Iterator[tuple[str, int]]:
    """The texts whose characters Python knows. The rest go into `others`."""
    for text, count in weighted:
        if text.isascii() or "Cn" not in map(unicodedata.category, {*text}):
            yield text, count
        else:
            others.append((text, count))


def _distinct_chunks(texts: Iterable[str]) -> Iterator[tuple[str, int]]:
    """Most text repeats, and splitting each distinct chunk once is several times quicker."""
    chunks: Counter[str] = Counter()
    for text in texts:
        chunks.update(_CHUNK.findall(text))
    del chunks[""]
    by_count: defaultdict[int, list[str]] = defaultdict(list)
    while chunks:
        chunk, count = chunks.popitem()
        if chunk[0] in " \t\n" and not chunk[-1].isspace():
            by_count[count].append(chunk)
        else:
            yield chunk, count
    # These chunks split the same when joined, and one long call is cheaper than many short ones.
    for count, equally_common in by_count.items():
        joined: list[str] = []
        size = 0
        for chunk in equally_common:
            joined.append(chunk)
            if (size := size + len(chunk)) > _JOINED_CHARACTERS:
                yield "".join(joined), count
                joined, size = [], 0
        yield "".join(joined), count
