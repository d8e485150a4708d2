"""Counts words once, for every algorithm and size that splits text the same way."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator

import regex
import xxhash

from tokenizer_training.byte_alphabet import to_byte_level
from tokenizer_training.errors import explain_regex_errors
from tokenizer_training.training.recipe import TokenizerSpec

# A fragment ends where a space, tab or line end follows other text. Python and Oniguruma disagree on
# some rarer white space, so that stays inside.
_FRAGMENT = re.compile(r"\s*\S*(?:[^\S \t\n]\s*\S*)*")
_JOINED_CHARACTERS = 20_000


def count_pre_tokens(texts: Iterable[str], recipe: TokenizerSpec) -> Counter[str]:
    """The pieces that the tokenizer's own splitting gives, as its model will see them."""
    normalizer, splitter = recipe.normalizer(), recipe.pre_tokenizer(for_training=True)

    def pieces(text: str) -> list[str]:
        normal = normalizer.normalize_str(text) if normalizer else text
        return [piece for piece, _ in splitter.pre_tokenize_str(normal)]

    if recipe.sole_pattern:
        # `regex` finds the same pieces four times as fast, as it does not track their offsets. But
        # it knows a later Unicode than Oniguruma does, so the newest characters are not for it.
        too_new: list[tuple[str, int]] = []
        fragments = _settled(_distinct_fragments(texts), too_new)
        runs = _tally(fragments, regex.compile(recipe.sole_pattern).findall)
        most = recipe.rules.longest_run
        words = _tally(
            runs.items(),
            lambda run: [to_byte_level(run[i : i + most]) for i in range(0, len(run), most)],
        )
        words.update(_tally(too_new, pieces))
        return words

    # The user's own pattern may match across white space, and a normalizer may make more of it.
    is_whole = recipe.split_pattern or (normalizer and recipe.rules.pattern)
    weighted = ((text, 1) for text in texts) if is_whole else _distinct_fragments(texts)
    with explain_regex_errors(f"The pattern {recipe.split_pattern!r}"):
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


def _distinct_fragments(texts: Iterable[str]) -> Iterator[tuple[str, int]]:
    """Most text repeats, and splitting each distinct fragment once is several times quicker."""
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
    # These fragments split the same when joined, and one long call is cheaper than many short ones.
    for count, equally_common in by_count.items():
        joined: list[str] = []
        size = 0
        for fragment in equally_common:
            joined.append(fragment)
            if (size := size + len(fragment)) > _JOINED_CHARACTERS:
                yield "".join(joined), count
                joined, size = [], 0
        yield "".join(joined), count
