"""`subwordlab show` prints how each tokenizer splits one text."""

from collections.abc import Sequence
from dataclasses import dataclass

from pipelines import cli, keywords
from pipelines.app import run_as_module
from pipelines.models.arguments import load_tokenizers
from pipelines.reporting.report import Report
from pipelines.reporting.results import TabularResult
from pipelines.reporting.terminal import print_aligned, print_heading, print_line
from pipelines.reporting.text import show_whitespace
from tokenizer_training.errors import require_unicode
from tokenizer_training.formatting import pluralize
from tokenizer_training.loading.arguments import TokenizersLike
from tokenizer_training.loading.base import AbstractTokenizer, VocabTokenizer


@dataclass(frozen=True, kw_only=True)
class Tokenized:
    """The text as one tokenizer splits it. One without a vocabulary has no ids."""

    tokenizer: str
    tokens: list[str]
    ids: list[int] | None
    round_trip: bool
    lossy: bool
    note: str | None = None
    """What had to be assumed because the tokenizer's files do not say."""


@dataclass(frozen=True, kw_only=True, repr=False)
class ShowResult(TabularResult):
    """A text, and its tokens from each tokenizer."""

    _report = "pipelines.show:REPORT"

    text: str
    results: list[Tokenized]

    def records(self) -> Sequence[object]:
        """Return a row for each token of each tokenizer."""
        return [
            {
                "tokenizer": row.tokenizer,
                "token": token,
                "position": position,
                "id": row.ids[position] if row.ids else None,
            }
            for row in self.results
            for position, token in enumerate(row.tokens)
        ]


@keywords.public
def show(text: str, *, tokenizers: TokenizersLike, allow_special: bool = False) -> ShowResult:
    """Tokenize one text with each tokenizer, and return the tokens and their ids.

    Args:
        text: The text to tokenize.
        tokenizers: Folders, files, Hub ids, tokenizer objects, or baselines such as `bytes`.
        allow_special: Turn text that spells a special token into that token.

    Example:
        >>> subwordlab.show("CC(=O)Oc1ccccc1", tokenizers="runs/molecules/tokenizers")
    """
    require_unicode("The text", text)
    return tokenize_with_each(text, load_tokenizers(tokenizers), allow_special=allow_special)


def tokenize_with_each(
    text: str, tokenizers: Sequence[AbstractTokenizer], *, allow_special: bool = False
) -> ShowResult:
    """Tokenize a text with tokenizers that are already loaded."""
    results = []
    for tokenizer in tokenizers:
        tokens = tokenizer.tokenize(text, allow_special=allow_special)
        ids = [token.id for token in tokens if token.id is not None]
        round_trip = tokenizer.round_trips(text, allow_special=allow_special)
        results.append(
            Tokenized(
                tokenizer=tokenizer.name,
                tokens=[token.text for token in tokens],
                ids=ids if isinstance(tokenizer, VocabTokenizer) else None,
                round_trip=round_trip,
                lossy=tokenizer.is_lossy_by_design or not round_trip,
                note=tokenizer.note,
            )
        )
    return ShowResult(text=text, results=results)


def _print_tokens(result: ShowResult) -> None:
    for row in result.results:
        detail = "round trip exact" if row.round_trip else "round trip differs"
        title = f"{row.tokenizer} (lossy)" if row.lossy else row.tokenizer
        print_heading(title, f"{pluralize(len(row.tokens), 'token')}, {detail}")
        # Each token stands above its id, so that the boundaries show without colour too.
        ids = map(str, row.ids) if row.ids else [""] * len(row.tokens)
        print_aligned([*zip(map(show_whitespace, row.tokens), ids, strict=True)], is_coloured=True)
        if row.note:
            print_line(row.note, "dim", wrap=False)


REPORT = Report("show.html")


@cli.command(show)
def main(call: cli.Call) -> None:
    """Show how each tokenizer splits one text, and whether it decodes back exactly.

    A TEXT that begins with a hyphen goes last, after --.
    """
    call.run(_print_tokens)


if __name__ == "__main__":
    run_as_module(main)
