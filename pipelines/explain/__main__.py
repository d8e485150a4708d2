"""`subwordlab explain`"""

import sys
from collections.abc import Sequence
from typing import Annotated

from cyclopts import Parameter

from pipelines import cli
from pipelines.explain import view
from pipelines.explain.api import (
    explain_attention,
    explain_distance,
    explain_embeddings,
    explain_merges,
    explain_next,
    explain_windows,
)
from pipelines.reporting.progress import show_progress
from tokenizer_training.errors import UserError

main = cli.new_app("explain", "Show one step of the machinery. Each takes --json and --config.")
_ONE = Parameter(alias="-t")


@main.command(sort_key=0)
def merges(
    *corpus: cli.Corpus,
    text: str | None = None,
    merges: int = 20,
    tokenizer: Annotated[str | None, _ONE] = None,
    reading: cli.ReadFlags = None,
    output: cli.OutputFlags = cli.DEFAULT_OUTPUT,
) -> None:
    """BPE's first merges with their counts, and the order in which they apply to a text.

    Args:
        text: What to apply them to. Default: the start of the corpus.
        merges: How many to learn and list. Default: 20.
        tokenizer: A BPE whose own merges are shown, in place of newly learned ones.
    """
    with show_progress() as progress:
        result = explain_merges(
            *corpus,
            text=text,
            merges=merges,
            tokenizer=tokenizer,
            reading=reading,
            progress=progress,
        )
    output.print(result, view.print_merges)


@main.command(sort_key=1)
def windows(
    *corpus: cli.Corpus,
    tokenizer: Annotated[str, _ONE],
    length: int = 4,
    stride: int | None = None,
    batch_size: int = 8,
    start: int = 0,
    reading: cli.ReadFlags = None,
    output: cli.OutputFlags = cli.DEFAULT_OUTPUT,
) -> None:
    """The input and target rows that training cuts from a corpus.

    Args:
        tokenizer: A tokenizer's folder, a tokenizer.json, a Hub id, or bytes.
        length: The tokens in a row. Default: 4.
        stride: The tokens from one row's start to the next. Default: the length.
        batch_size: The rows. Default: 8.
        start: The token to begin at, from 0.
    """
    with show_progress() as progress:
        result = explain_windows(
            *corpus,
            tokenizer=tokenizer,
            length=length,
            stride=stride,
            batch_size=batch_size,
            start=start,
            reading=reading,
            progress=progress,
        )
    output.print(result, view.print_windows)


@main.command(sort_key=2)
def embeddings(
    model: cli.Model,
    text: str,
    /,
    *,
    length: int | None = None,
    neighbours: int = 5,
    output: cli.OutputFlags = cli.DEFAULT_OUTPUT,
) -> None:
    """Token plus position with their shapes, and each token's nearest neighbours.

    Args:
        text: A token, or a short text.
        length: Fold the text into a batch, with this many tokens in a row.
        neighbours: How many for each token. Default: 5.
    """
    with show_progress() as progress:
        result = explain_embeddings(
            model, text, length=length, neighbours=neighbours, progress=progress
        )
    output.print(result, view.print_embeddings)


@main.command(sort_key=3)
def attention(
    model: cli.Model,
    text: str,
    /,
    *,
    layer: int = 0,
    head: int = 0,
    output: cli.OutputFlags = cli.DEFAULT_OUTPUT,
) -> None:
    """One head's causal weights, as a grid.

    Args:
        text: A short text.
        layer: Numbered from 0, the default.
        head: Numbered from 0, the default.
    """
    with show_progress() as progress:
        result = explain_attention(model, text, layer=layer, head=head, progress=progress)
    output.print(result, view.print_attention)


@main.command(name="next", sort_key=4)
def next_token(
    model: cli.Model,
    prompt: str = "",
    /,
    *,
    top: int = 10,
    preset: Sequence[str] = (),
    force: str | None = None,
    force_id: int | None = None,
    max_new_tokens: int = 30,
    sampling: cli.SamplingFlags = None,
    output: cli.OutputFlags = cli.DEFAULT_OUTPUT,
) -> None:
    """The likeliest next tokens, with what each preset keeps and cuts.

    Args:
        prompt: The text so far. Without one, the model starts a document.
        top: How many tokens to list. Default: 10.
        preset: Names or JSON files, separated by commas. Default: all three.
        force: A token to go on from, however unlikely, such as " purple" or ·purple.
        force_id: The same, by its id.
        max_new_tokens: How far to go on from it. Default: 30.
    """
    if force is not None and force_id is not None:
        raise UserError("Give --force or --force-id, not both.")
    with show_progress() as progress:
        result = explain_next(
            model,
            prompt,
            top=top,
            preset=preset or None,
            sampling=sampling,
            force=force_id if force is None else force,
            max_new_tokens=max_new_tokens,
            progress=progress,
        )
    output.print(result, view.print_next)


@main.command(sort_key=5)
def distance(
    a: str,
    b: str,
    /,
    *,
    tokenizer: Annotated[str | None, _ONE] = None,
    insert_cost: int = 1,
    delete_cost: int = 1,
    substitute_cost: int = 2,
    output: cli.OutputFlags = cli.DEFAULT_OUTPUT,
) -> None:
    """The minimum edit distance from A to B, with its alignment and table.

    Past 500 characters or tokens in either, it gives the distance alone.

    Args:
        a: The text to edit.
        b: What it should become.
        tokenizer: Count in this one's tokens, and not in characters.
        insert_cost: Default: 1.
        delete_cost: Default: 1.
        substitute_cost: Default: 2.
    """
    result = explain_distance(
        a,
        b,
        tokenizer=tokenizer,
        insert_cost=insert_cost,
        delete_cost=delete_cost,
        substitute_cost=substitute_cost,
    )
    output.print(result, view.print_distance)


if __name__ == "__main__":
    cli.run_app(main, sys.argv[1:])
