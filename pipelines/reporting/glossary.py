"""The terms that several reports share, and links from each use to its meaning."""

import re
from dataclasses import dataclass
from typing import Literal

from markupsafe import Markup

Better = Literal["higher", "lower"] | None
_LINK, _TOOLTIP = '<a href="#{0}" title="{1}">{2}</a>', '<abbr title="{1}">{2}</abbr>'


@dataclass(frozen=True)
class Term:
    """The name of a metric, with its definition and the direction that is better."""

    title: str
    definition: str
    better: Better = None

    def __str__(self) -> str:
        return self.title

    @property
    def anchor(self) -> str:
        """The id of its definition in a page."""
        return "term-" + re.sub("[^a-z]+", "-", self.title.lower())


class Glossary:
    """The terms that one page uses, collected so that the page can define them all."""

    def __init__(self, *, has_links: bool) -> None:
        self.terms, self._has_links = dict[str, Term](), has_links

    def link(self, term: Term, text: str = "") -> Markup:
        """Return the term as a link. A notebook has no page to link to, and gets only a tooltip."""
        self.terms.setdefault(term.anchor, term)
        link = _LINK if self._has_links else _TOOLTIP
        return Markup(link).format(term.anchor, term.definition, text or term.title)


BITS_PER_BYTE = Term(
    "Bits per byte",
    "The model's loss on the text, divided by the text's size. It compares models with different "
    "tokenizers.",
    "lower",
)
PERPLEXITY = Term(
    "Perplexity",
    "The exponential of the model's loss per token. It cannot be compared across tokenizers.",
    "lower",
)
BYTES_PER_TOKEN = Term(
    "Bytes per token",
    "The UTF-8 bytes of the text, divided by its tokens. More means shorter sequences.",
    "higher",
)
VOCABULARY = Term("Vocabulary", "The number of tokens, special ones too.")
PLACE = Term(
    "Place",
    "A tokenizer shares the leader's place if its gap is not significant at 5%, or if it is ahead "
    "of another that shares the place. Bigram scores are placed within each vocabulary size.",
    "lower",
)
BEHIND_THE_LEADER = Term(
    "Behind the leader",
    "The gap in bits per byte. It is measured on the same passages for both tokenizers, so its "
    "confidence interval is much narrower than those of the two scores.",
    "lower",
)
P_VALUE = Term("p", "The Holm-corrected p-value of the gap. Below 0.05, the gap is significant.")
LOSSY = Term(
    "Lossy",
    "Decoding its tokens does not always give the text back. It may only change spacing, "
    "punctuation or case, or it may lose text. Lost text takes few tokens and no bits, which "
    "flatters the other values, so a lossy tokenizer never counts as the best.",
)
