"""Change a pre-tokenizer so that it cuts less: not at combining marks, or not inside listed terms.

Each change cuts all other text exactly as before.
"""

import json
import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby, islice
from typing import Any

import regex
from tokenizers import Regex, Tokenizer, pre_tokenizers
from tokenizers.pre_tokenizers import PreTokenizer

from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.runtimes.byte_level import list_steps
from tokenizer_training.training.algorithms.base import isolate
from tokenizer_training.training.profiles import (
    GPT2_PATTERN,
    GPT2_PATTERN_WITH_MARKS,
    MARKS,
    has_marks,
)

# Other runtimes know a pre-tokenizer by its pattern, so a few stray marks do not justify a change.
_MIN_JOINED_SHARE = 0.01
_RUN_OF_LETTERS = regex.compile(r"\\p\{L\}\+")
_WORD_WITH_MARK = regex.compile(rf"\p{{L}}++(?![\ufe00-\ufe0f])[{MARKS}][\p{{L}}{MARKS}]*")
_MAX_TRIED_WORDS, _MIN_CUT_SHARE = 2000, 0.01
UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
"""The scripts that put no space between words."""
_WORD_CHARACTER = rf"[\w&&[^{UNSPACED_SCRIPTS}]]"
_BERT_PUNCTUATION = r"!-/:-@\[-`{-~\p{P}"
_TERMS = "(?#terms)"  # A comment, by which the pattern is known again.
_Step = dict[str, Any]


def is_widened(old: Tokenizer, new: Tokenizer) -> bool:
    """Return whether only the new pre-tokenizer has the pattern that keeps combining marks."""
    return _has_more(old, new, MARKS)


def keeps_more_terms(old: Tokenizer, new: Tokenizer) -> bool:
    """Return whether the new tokenizer has a rule for listed terms that the old one lacks."""
    before, after = (getattr(each.model, "ignore_merges", False) for each in (old, new))
    return after > before or _has_more(old, new, _TERMS)


def _has_more(old: Tokenizer, new: Tokenizer, pattern: str) -> bool:
    # Another step may have the pattern already, as the one that caps WordPiece's words has marks.
    stored = json.dumps(pattern)[1:-1].encode()
    before, after = (t.pre_tokenizer.__getstate__() if t.pre_tokenizer else b"" for t in (old, new))
    return after.count(stored) > before.count(stored)


def words_with_marks(texts: Sequence[str]) -> list[str]:
    """Return the first words of the texts in which a letter has a combining mark."""
    matches = (match[0] for text in texts for match in _WORD_WITH_MARK.finditer(text))
    return list(islice(matches, _MAX_TRIED_WORDS))


def cut_at_marks(
    tokenizer: HFTokenizer, words: Sequence[str], other: PreTokenizer | None = None
) -> list[str]:
    """Return the words that its pre-tokenizer, or `other`, cuts at marks, unless they are few."""
    cut = partial(tokenizer.pre_tokenize, other=other)
    # A zero-width non-joiner stands between two parts of a word, so a cut there does no harm.
    found = [word for word in words if len(cut(word)) > len(cut(regex.sub(r"\p{M}", "", word)))]
    return found if len(found) > _MIN_CUT_SHARE * len(words) else []


def keeping_marks(base: HFTokenizer, passages: Sequence[str]) -> PreTokenizer | None:
    """Return a pre-tokenizer that keeps marks with their letters, if the text needs one.

    It cuts text without combining marks exactly as the base's does.
    """
    if base.backend.pre_tokenizer is None or not has_marks(passages):
        return None
    widened = _rewrite(base.backend.pre_tokenizer, _widen)
    if cut_at_marks(base, words_with_marks(passages), widened):
        return None  # A step that cannot be widened cuts them too, as one that follows ByteLevel.
    before, after = (
        sum(len(base.pre_tokenize(passage, pre_tokenizer)) for passage in passages)
        for pre_tokenizer in (None, widened)
    )
    return widened if after < (1 - _MIN_JOINED_SHARE) * before else None


def keeping_terms(pre_tokenizer: PreTokenizer, terms: Sequence[str]) -> PreTokenizer:
    """Return a pre-tokenizer that does not cut inside these terms, which are normalized."""
    start = f"(?<!{_WORD_CHARACTER}|{_WORD_CHARACTER}['’])"  # No word starts at the t of don't.
    term = f"{_TERMS}{start}{_any_of(terms)}(?!{_WORD_CHARACTER})"
    return _rewrite(pre_tokenizer, partial(_skip, term))


def _widen(step: _Step) -> list[_Step]:
    match step:
        case {"type": "Split", "pattern": {"Regex": pattern}}:
            widened = _RUN_OF_LETTERS.sub(lambda _: rf"\p{{L}}[\p{{L}}{MARKS}]*", pattern)
            return [step | {"pattern": {"Regex": widened}}]
        case {"type": "ByteLevel", "use_regex": True}:
            return _byte_level_after(step, isolate(GPT2_PATTERN_WITH_MARKS))
    return [step]


def _skip(term: str, step: _Step) -> list[_Step]:
    """Write a step as a pattern that tries `term` first. One of another kind stays as it is."""
    match step:
        case {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated"}:
            return _to_steps(_isolate_first(term, pattern))
        case {"type": "Split", "pattern": {"Regex": pattern}, "invert": True}:
            return [step | {"pattern": {"Regex": f" ?{term}|{pattern}"}}]
        case {"type": "ByteLevel", "use_regex": True}:
            return _byte_level_after(step, _isolate_first(term, GPT2_PATTERN))
        case {"type": "Digits", "individual_digits": is_single}:
            return _to_steps(isolate(rf"(?:{term}|\P{{N}})+|\p{{N}}{'' if is_single else '+'}"))
        case {"type": "Metaspace", "split": True}:
            words = isolate(f"(?:{term}|▁|[^▁])(?:{term}|[^▁])*")
            return [step | {"split": False}, *_to_steps(words)]
        case {"type": "WhitespaceSplit"}:
            return _keep(rf"(?:{term}|\S)+")
        case {"type": "BertPreTokenizer"}:
            return _keep(rf"{term}|[{_BERT_PUNCTUATION}]|[^\s{_BERT_PUNCTUATION}]+")
    return [step]


def _isolate_first(term: str, pattern: str) -> list[PreTokenizer]:
    """First cut out each term that `pattern` could join to a bracket or a word before it."""
    # A cut after white space would change how that is tokenized.
    return isolate(rf"(?<=[^\s▁]){term}", f"[ ▁]?{term}|{pattern}")


def _any_of(terms: Sequence[str]) -> str:
    """Return a pattern for the terms, as a tree, so that thousands are nearly as quick as one."""
    branches = [
        ("[ ▁]" if first in " ▁" else re.escape(first)) + _any_of([term[1:] for term in group])
        for first, group in groupby(sorted(filter(None, terms)), lambda term: term[0])
    ]
    branches += [""] * ("" in terms)  # The longest term is tried first.
    return branches[0] if len(branches) == 1 else f"(?:{'|'.join(branches)})"


def _byte_level_after(step: _Step, splits: list[PreTokenizer]) -> list[_Step]:
    """Replace the pattern that is built into a ByteLevel step."""
    # After the splits, ByteLevel would put its space before every word.
    space = [pre_tokenizers.Metaspace(" ", "always", split=False)] * step["add_prefix_space"]
    return [*_to_steps([*space, *splits]), step | {"use_regex": False, "add_prefix_space": False}]


def _keep(pattern: str) -> list[_Step]:
    return _to_steps([pre_tokenizers.Split(Regex(pattern), "removed", invert=True)])


def _to_steps(steps: Sequence[PreTokenizer]) -> list[_Step]:
    return [json.loads(step.__getstate__()) for step in steps]


def _rewrite(pre_tokenizer: PreTokenizer, change: Callable[[_Step], list[_Step]]) -> PreTokenizer:
    """Return a flat sequence in which each step is replaced by what `change` makes of it."""
    steps = [new for step in list_steps(pre_tokenizer) for new in change(step)]
    rewritten = pre_tokenizers.Sequence([])
    rewritten.__setstate__(json.dumps({"type": "Sequence", "pretokenizers": steps}).encode())
    return rewritten
