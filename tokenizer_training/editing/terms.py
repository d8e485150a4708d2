"""Make one token of each term in a list, at the start of a text and after a space.

`add_tokens` would match a term inside any word, and decode its accents wrongly. So a term becomes
one word for the pre-tokenizer, and that word becomes an entry of the vocabulary.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import regex
from tokenizers import Tokenizer

from tokenizer_training.editing.extension import Extension, learn_until_whole, require_extendable
from tokenizer_training.editing.patterns import (
    UNSPACED_SCRIPTS,
    has_phrases,
    keep_inner_spaces,
    keeping_terms,
)
from tokenizer_training.editing.vocabulary import NewToken, add_to_vocabulary
from tokenizer_training.loading.hugging_face import HFTokenizer
from tokenizer_training.runtimes.byte_level import has_tokens_without_merges

_UNSPACED = regex.compile(f"[{UNSPACED_SCRIPTS}]")
_WORD, _MAX_CHANGED_WORDS = regex.compile(rf"[^\W{UNSPACED_SCRIPTS}]+"), 100
_MAX_CHARACTERS = 100  # WordPiece takes a longer word for unknown.
_WORD_BEFORE, _CUT = "a", "the pre-tokenizer cuts it"


@dataclass(frozen=True)
class SkippedTerm:
    """A term that cannot be one token, with a clause that says why."""

    term: str
    reason: str


def add_terms(
    base: HFTokenizer, terms: Sequence[str], may_change_rules: bool
) -> tuple[Extension, list[SkippedTerm]]:
    """Add each term that can be added, and list the others.

    With `may_change_rules`, the pre-tokenizer and the decoder may change, as well as the tokens.
    """
    require_extendable(base)
    reasons = {term: "it is too long" for term in terms if len(term) > _MAX_CHARACTERS}
    reasons |= dict.fromkeys(filter(base.find_special_tokens, terms), "it spells a special token")
    # Leaving out a term can change the merges of another, so the rest are tried again.
    while True:
        wanted = [term for term in terms if term not in reasons and _find_fault(base, term)]
        extension = _add(base, wanted, may_change_rules)
        faults = {t: fault for t in wanted if (fault := _find_fault(extension.tokenizer, t))}
        if not faults:
            return extension, [SkippedTerm(t, reasons[t]) for t in terms if t in reasons]
        reasons |= faults


def changes_other_words(extension: Extension, terms: Sequence[str]) -> bool:
    """Return whether a new token can stand inside a longer word."""
    is_exact = _takes_whole_words(extension.tokenizer) and not any(map(_UNSPACED.search, terms))
    return bool(extension.tokens) and not is_exact


def find_changed_words(
    extension: Extension, terms: Sequence[str], texts: Iterable[str]
) -> list[str]:
    """Return the words of the texts that have other tokens now, and are not terms themselves."""
    base, counts = extension.base, Counter(w for text in texts for w in _WORD.findall(text))
    listed = {_normalize(base, term) for term in terms}
    words = [word for word, _ in counts.most_common() if _normalize(base, word) not in listed]
    texts = [f"{word} {word}" for word in words]
    encodings = zip(words, base.encode(texts), extension.tokenizer.encode(texts), strict=True)
    return [word for word, before, after in encodings if before != after][:_MAX_CHANGED_WORDS]


def _add(base: HFTokenizer, terms: Sequence[str], may_change_rules: bool) -> Extension:
    changed = _with_rules_for(base, terms) if may_change_rules and terms else base
    spelled = {
        words[0]: _pieces(base, before, term)
        for term in terms
        for before in ("", _WORD_BEFORE)
        if len(words := _words(changed, before, term)) == 1
        and base.backend.token_to_id(words[0]) is None
    }
    if base.algorithm == "bpe" and not _takes_whole_words(changed):
        tokens = learn_until_whole(changed, [*spelled])
    else:
        tokens = [NewToken(word, 0, pieces) for word, pieces in spelled.items()]
    return Extension(base, add_to_vocabulary(changed, tokens), tokens)


def _with_rules_for(base: HFTokenizer, terms: Sequence[str]) -> HFTokenizer:
    """Return a copy that keeps each term in one word and, if it is a BPE, takes that word whole."""
    backend = Tokenizer.from_str(base.backend.to_str())
    # That needs no merges, which would change other words. But it would wake any unused token.
    if base.is_byte_level and base.merges and not has_tokens_without_merges(base):
        backend.model.ignore_merges = True
    changed = replace(base, backend=backend)
    # In a script without spaces, a word is a whole clause, out of which the term must be cut.
    in_clauses = [term for term in terms if _takes_whole_words(changed) and _UNSPACED.search(term)]
    cut = [term for term in in_clauses if len(_ids(base, "", term)) > 1]
    in_phrases = has_phrases(base)  # A term must then be cut from the words around it.
    cut += [term for term in terms if _find_fault(base, term) == _CUT or in_phrases]
    if cut and backend.pre_tokenizer:
        normalized = [_normalize(base, term) for term in cut]
        backend.pre_tokenizer = keeping_terms(backend.pre_tokenizer, normalized)
        keep_inner_spaces(backend)
    return changed


def _takes_whole_words(tokenizer: HFTokenizer) -> bool:
    return bool(getattr(tokenizer.backend.model, "ignore_merges", False))


def _words(tokenizer: HFTokenizer, before: str, term: str) -> list[str]:
    """Return the words of a term, after the word `before` if there is one."""
    if not before:
        return tokenizer.pre_tokenize(term)
    start, (first, *rest) = map(tokenizer.pre_tokenize, (before, f"{before} {term}"))
    return [*filter(None, [first.removeprefix("".join(start))]), *rest]


def _ids(tokenizer: HFTokenizer, before: str, term: str) -> list[int]:
    start, both = tokenizer.encode([before, f"{before} {term}".lstrip()])
    return both[len(start) :]


def _pieces(base: HFTokenizer, before: str, term: str) -> tuple[str, ...]:
    ids = _ids(base, before, term)
    return tuple(str(base.backend.id_to_token(i)) for i in ids if i != base.unknown_id)


def _normalize(tokenizer: HFTokenizer, term: str) -> str:
    normalizer = tokenizer.backend.normalizer
    return (normalizer.normalize_str(term) if normalizer else term).strip(" ▁")


def _find_fault(tokenizer: HFTokenizer, term: str) -> str | None:
    """Say why the term is not one token that decodes to it, if it is not."""
    if any(len(_words(tokenizer, before, term)) > 1 for before in ("", _WORD_BEFORE)):
        return _CUT
    for before in ("", _WORD_BEFORE):
        if len(_ids(tokenizer, before, term)) != 1:
            return "no token can spell it"
        text = f"{before} {term}".lstrip()
        (decoded,) = tokenizer.decode(tokenizer.encode([text]))
        if _normalize(tokenizer, decoded).split() != _normalize(tokenizer, text).split():
            return "it would decode to other text"
    return None
