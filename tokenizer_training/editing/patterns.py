"""Change a pre-tokenizer so that it cuts less: at marks, in listed terms, or between words.

Each change cuts all other text exactly as before.
"""

import json
import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby, islice
from typing import Any

import regex
from tokenizers import Regex, Tokenizer, decoders, pre_tokenizers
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
# These are comments, by which a pattern is known again.
_TERMS, _PHRASES, _LAST_WORD = "(?#terms)", "(?#phrases)", "(?#last word)"
_MARK = r"\p{M}"
_RULES = {
    _MARK: "keeps letters with their combining marks",
    _TERMS: "keeps listed terms whole",
    _PHRASES: "lets tokens span words",
}
_MAX_PHRASE_WORDS = 64  # Text without punctuation would otherwise be one word.
# A pattern may end a word before a capital or after don't, but not before another small letter.
_WORD_GOES_ON = r"(?<!'\p{L}|'\p{L}\p{L})\p{Ll}"
_SPACE_BETWEEN_WORDS = regex.compile(r"(?<=[\p{L}\p{M}]) (?=\p{L})")
_METASPACE_WORD = "(?:▁|[^▁])[^▁]*"
# Metaspace drops every space of a first token, and BERT's normalizer puts two between ideographs.
_INNER_SPACES = {"Metaspace": ("(?<=[^▁])▁", " "), "WordPiece": ("  ", "")}
_Step = dict[str, Any]


def is_widened(old: Tokenizer, new: Tokenizer) -> bool:
    """Return whether only the new pre-tokenizer has the pattern that keeps combining marks."""
    return _RULES[_MARK] in describe_new_rules(old, new)


def has_new_rules(old: Tokenizer, new: Tokenizer) -> bool:
    """Return whether the new tokenizer has one of this module's rules that the old one lacks."""
    before, after = (getattr(each.model, "ignore_merges", False) for each in (old, new))
    return after > before or bool(describe_new_rules(old, new))


def describe_new_rules(old: Tokenizer, new: Tokenizer) -> list[str]:
    """Say what the new pre-tokenizer does that the old one does not."""
    # Another step may have a rule already, as the one that caps WordPiece's words has marks.
    before, after = map(_patterns, (old, new))
    return [text for rule, text in _RULES.items() if after.count(rule) > before.count(rule)]


def has_phrases(tokenizer: HFTokenizer) -> bool:
    """Return whether its pre-tokenizer was changed to let tokens span words."""
    return _PHRASES in _patterns(tokenizer.backend)


def spaces_between_words(text: str) -> list[int]:
    """Return the position of each space that a phrase could span."""
    return [match.start() for match in _SPACE_BETWEEN_WORDS.finditer(text)]


def _patterns(tokenizer: Tokenizer) -> str:
    """Join the patterns of all steps. One for phrases has its words twice, which count once."""
    steps = list_steps(tokenizer.pre_tokenizer)
    joined = "".join(step.get("pattern", {}).get("Regex", "") for step in steps)
    return re.sub(f"(?s)(?<={re.escape(_PHRASES)}).*?{re.escape(_LAST_WORD)}", "", joined)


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


def keeping_phrases(
    base: HFTokenizer, pre_tokenizer: PreTokenizer | None, after: str = ""
) -> PreTokenizer:
    """Return a pre-tokenizer that does not cut before a word that follows a letter or `after`.

    It still cuts where joining would change the base's tokens, so those stay until a new one fits.
    """
    whole = [*map(base.readable, _only_whole_words(base))]
    joins = f"(?!{_any_of(whole)}(?!{_WORD_GOES_ON}))" if whole else ""
    if not has_phrases(base) and (crossing := _merged_across_spaces(base)):
        joins += rf"(?![ ▁]?[^\s▁]{{0,100}}?{_any_of(crossing)})"
    joined = _rewrite(pre_tokenizer, partial(_join_words, joins, after))
    if _PHRASES.encode() in joined.__getstate__():
        return joined
    # Llama 2 cuts nowhere, so a pattern that never matches only marks it as having phrases.
    return pre_tokenizers.Sequence([*isolate(f"{_PHRASES}(?!){_LAST_WORD}"), joined])


def keep_inner_spaces(backend: Tokenizer) -> None:
    """Change the decoder, if it would not give back the spaces inside a token."""
    state = backend.decoder.__getstate__().decode() if backend.decoder else ""
    for name, (pattern, content) in _INNER_SPACES.items():
        if f'"{name}"' in state and f'"{pattern}"' not in state:
            restore = decoders.Replace(Regex(pattern), content)
            backend.decoder = decoders.Sequence([restore, backend.decoder])


def _only_whole_words(base: HFTokenizer) -> list[str]:
    """Return the tokens that `ignore_merges` gives a whole word, and that merges would not."""
    if not getattr(base.backend.model, "ignore_merges", False):
        return []
    model = Tokenizer.from_str(base.backend.to_str()).model
    model.ignore_merges = False
    tokens = base.backend.get_vocab(with_added_tokens=False).keys() - {*base.special_tokens}
    return [token for token in tokens if len(model.tokenize(token)) > 1]


def _merged_across_spaces(base: HFTokenizer) -> list[str]:
    """Return the tokens whose merge joins a word to the space after it, as in a listed term."""
    spaces = tuple("Ġ" if base.is_byte_level else " ▁")
    joined = (a + b for a, b in base.merges if b.startswith(spaces) and not a.endswith(spaces))
    texts = (re.sub("<[0-9a-f]{2}>", "", base.readable(token)) for token in joined)
    return [text for text in texts if regex.search(r"(?:^|[\p{L}\p{M}])[ ▁]", text)]


def spanning_words(word: str, joins: str = "", after: str = "") -> str:
    """Return a pattern for several matches of `word`, if `joins` matches at their starts."""
    inner = rf"{joins}(?>{word})(?<=[\p{{L}}\p{{M}}{after}])(?=[ ▁]\p{{L}}){joins}"
    return f"{_PHRASES}(?:{inner}){{0,{_MAX_PHRASE_WORDS}}}{_LAST_WORD}(?:{word})"


def _join_words(joins: str, after: str, step: _Step) -> list[_Step]:
    """Let a step that cuts between words match several."""
    several = partial(spanning_words, joins=joins, after=after)
    match step:
        case {"type": "Split", "pattern": {"Regex": pattern}} if _PHRASES not in pattern:
            if step["behavior"] == "Isolated" or step["invert"]:
                (alone,) = isolate(pattern)
                if len(alone.pre_tokenize_str("an example▁too")) > 1:
                    return [step | {"pattern": {"Regex": several(pattern)}}]
        case {"type": "ByteLevel", "use_regex": True}:
            return _byte_level_after(step, isolate(several(GPT2_PATTERN)))
        case {"type": "Metaspace", "split": True}:
            return [step | {"split": False}, *_to_steps(isolate(several(_METASPACE_WORD)))]
    return [step]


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
    # A cut after white space would change how that is tokenized. A phrase would take in the space.
    space = "[ ▁]?" if _PHRASES in pattern else ""
    return isolate(rf"(?<=[^\s▁]){space}{term}", f"[ ▁]?{term}|{pattern}")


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


def _rewrite(
    pre_tokenizer: PreTokenizer | None, change: Callable[[_Step], list[_Step]]
) -> PreTokenizer:
    """Return a flat sequence in which each step is replaced by what `change` makes of it."""
    steps = [new for step in list_steps(pre_tokenizer) for new in change(step)]
    rewritten = pre_tokenizers.Sequence([])
    rewritten.__setstate__(json.dumps({"type": "Sequence", "pretokenizers": steps}).encode())
    return rewritten
