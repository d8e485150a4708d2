"""This module defines the six subcommands of `subwordlab explain` and their flags."""

import sys
from collections.abc import Sequence
from typing import Annotated

from cyclopts import Parameter

from pipelines import cli
from pipelines.explain import view
from pipelines.explain.distance import explain_distance
from pipelines.explain.merges import explain_merges
from pipelines.explain.model import explain_attention, explain_embeddings, explain_next
from pipelines.explain.windows import explain_windows
from pipelines.reporting.progress import show_progress
from tokenizer_training.errors import UserError

main = cli.new_app("explain", "Show how one step works. Each step takes --json and --config.")
_TOKENIZER_FLAG = Parameter(alias="-t")


@main.command(sort_key=0)
def merges(
    *corpus: cli.CorpusArgument,
    text: str | None = None,
    merges: int = 20,
    tokenizer: Annotated[str | None, _TOKENIZER_FLAG] = None,
    reading: cli.ReadFlags = None,
    output: cli.OutputFlags = cli.DEFAULT_OUTPUT,
) -> None:
    """Show BPE's first merges with their counts, and the order in which they apply to a text.

    Args:
        text: The text to apply the merges to. Default: the start of the corpus.
        merges: The number of merges to learn and list. Default: 20.
        tokenizer: A BPE tokenizer whose merges are shown instead of newly learned ones.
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
    *corpus: cli.CorpusArgument,
    tokenizer: Annotated[str, _TOKENIZER_FLAG],
    length: int = 4,
    stride: int | None = None,
    batch_size: int = 8,
    start: int = 0,
    reading: cli.ReadFlags = None,
    output: cli.OutputFlags = cli.DEFAULT_OUTPUT,
) -> None:
    """Show the input and target rows that training cuts from a corpus.

    Args:
        tokenizer: A tokenizer.json, a SentencePiece .model, a .tiktoken file, a vocab.json, a
            vocab.txt, a folder with one of those, a Hub id, or bytes.
        length: The number of tokens per row. Default: 4.
        stride: The number of tokens between the starts of two rows. Default: the length.
        batch_size: The number of rows. Default: 8.
        start: The token to begin at, numbered from 0.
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
    model: cli.ModelArgument,
    text: str,
    /,
    *,
    length: int | None = None,
    neighbours: int = 5,
    output: cli.OutputFlags = cli.DEFAULT_OUTPUT,
) -> None:
    """Show the token and position embeddings of a text, and each token's nearest neighbours.

    Args:
        text: A token, or a short text.
        length: Cut the text into a batch with this many tokens per row.
        neighbours: The number of neighbours per token. Default: 5.
    """
    with show_progress() as progress:
        result = explain_embeddings(
            model, text, length=length, neighbours=neighbours, progress=progress
        )
    output.print(result, view.print_embeddings)


@main.command(sort_key=3)
def attention(
    model: cli.ModelArgument,
    text: str,
    /,
    *,
    layer: int = 0,
    head: int = 0,
    output: cli.OutputFlags = cli.DEFAULT_OUTPUT,
) -> None:
    """Show one head's attention weights as a grid.

    Args:
        text: A short text.
        layer: The layer, numbered from 0. Default: 0.
        head: The head, numbered from 0. Default: 0.
    """
    with show_progress() as progress:
        result = explain_attention(model, text, layer=layer, head=head, progress=progress)
    output.print(result, view.print_attention)


@main.command(name="next", sort_key=4)
def next_token(
    model: cli.ModelArgument,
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
    """Show the likeliest next tokens, and what each preset keeps and cuts.

    Args:
        prompt: The text so far. Without one, the model starts a document.
        top: How many tokens to list. Default: 10.
        preset: Names or JSON files, separated by commas. Default: all three.
        force: A token to continue from, however unlikely, such as " purple" or ·purple.
        force_id: The id of a token to continue from.
        max_new_tokens: The length of that continuation. Default: 30.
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
    tokenizer: Annotated[str | None, _TOKENIZER_FLAG] = None,
    insert_cost: int = 1,
    delete_cost: int = 1,
    substitute_cost: int = 2,
    output: cli.OutputFlags = cli.DEFAULT_OUTPUT,
) -> None:
    """Show the minimum edit distance from A to B, with its alignment and table.

    If either text has more than 500 characters or tokens, only the distance is shown.

    Args:
        a: The text to edit.
        b: The text that it should become.
        tokenizer: Edit this tokenizer's tokens instead of characters.
        insert_cost: The cost of an insertion. Default: 1.
        delete_cost: The cost of a deletion. Default: 1.
        substitute_cost: The cost of a substitution. Default: 2.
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
