"""`subwordlab show`"""

from collections.abc import Sequence
from dataclasses import dataclass

from pipelines import cli
from pipelines.reporting.terminal import print_aligned, print_heading
from pipelines.reporting.text import show_whitespace
from tokenizer_training.errors import require_unicode
from tokenizer_training.formatting import pluralize
from tokenizer_training.loading.arguments import TokenizersLike, load_tokenizers
from tokenizer_training.loading.base import BaseTokenizer, VocabTokenizer


@dataclass(frozen=True, kw_only=True)
class Tokenized:
    tokenizer: str
    tokens: list[str]
    ids: list[int] | None
    round_trip: bool
    lossy: bool


@dataclass(frozen=True, kw_only=True)
class ShowResult:
    text: str
    results: list[Tokenized]


def show(text: str, *, tokenizers: TokenizersLike, allow_special: bool = False) -> ShowResult:
    """Tokens and ids. Text that spells a special token is plain text unless `allow_special`."""
    require_unicode("The text", text)
    return tokenize_with_each(text, load_tokenizers(tokenizers), allow_special=allow_special)


def tokenize_with_each(
    text: str, tokenizers: Sequence[BaseTokenizer], *, allow_special: bool = False
) -> ShowResult:
    results = []
    for tokenizer in tokenizers:
        pieces = tokenizer.tokenize(text, allow_special=allow_special)
        round_trip = tokenizer.round_trips(text, allow_special=allow_special)
        results.append(
            Tokenized(
                tokenizer=tokenizer.name,
                tokens=[piece.text for piece in pieces],
                ids=[p.id for p in pieces if p.id is not None]
                if isinstance(tokenizer, VocabTokenizer)
                else None,
                round_trip=round_trip,
                lossy=tokenizer.is_lossy_by_design or not round_trip,
            )
        )
    return ShowResult(text=text, results=results)


def print_show(result: ShowResult) -> None:
    for one in result.results:
        trip = "round trip exact" if one.round_trip else "round trip differs"
        print_heading(
            f"{one.tokenizer}{' (lossy)' * one.lossy}",
            f"{pluralize(len(one.tokens), 'token')}, {trip}",
        )
        # Each token above its id, so that the edges show without colour too.
        ids = map(str, one.ids) if one.ids else [""] * len(one.tokens)
        print_aligned([*zip(map(show_whitespace, one.tokens), ids, strict=True)], is_coloured=True)


def main(
    text: str,
    /,
    *,
    tokenizer: cli.Tokenizers,
    allow_special: bool = False,
    output: cli.OutputFlags = cli.DEFAULT_OUTPUT,
) -> None:
    """Show one text through each tokenizer: tokens, ids, and whether it round-trips.

    Args:
        text: The text. If it begins with a hyphen, put it last, after --.
        allow_special: Take text that spells a special token as that token.
    """
    output.print(show(text, tokenizers=tokenizer, allow_special=allow_special), print_show)


if __name__ == "__main__":
    cli.run_as_module(main)
