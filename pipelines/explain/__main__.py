"""The six subcommands of `subwordlab explain`."""

import sys

from pipelines import cli
from pipelines.app import new_app, run_app
from pipelines.explain import view
from pipelines.explain.distance import explain_distance
from pipelines.explain.merges import explain_merges
from pipelines.explain.model import explain_attention, explain_embeddings, explain_next
from pipelines.explain.windows import explain_windows
from tokenizer_training.errors import UserError

main = new_app("explain", "Show how one step works. Each step takes --json and --config.")


@main.command(name="merges", sort_key=0)
@cli.command(explain_merges)
def merges(call: cli.Call) -> None:
    """Show BPE's first merges with their counts, and the order in which they apply to a text."""
    call.run()


@main.command(name="windows", sort_key=1)
@cli.command(explain_windows)
def windows(call: cli.Call) -> None:
    """Show the input and target rows that training cuts from a corpus."""
    call.run()


@main.command(name="embeddings", sort_key=2)
@cli.command(explain_embeddings)
def embeddings(call: cli.Call) -> None:
    """Show the token and position embeddings of a text, and each token's nearest neighbours."""
    call.run()


@main.command(name="attention", sort_key=3)
@cli.command(explain_attention)
def attention(call: cli.Call) -> None:
    """Show one head's attention weights as a grid."""
    call.run(view.print_attention)


@main.command(name="next", sort_key=4)
@cli.command(explain_next)
def next_token(call: cli.Call, *, force: str | None = None, force_id: int | None = None) -> None:
    """Show the likeliest next tokens, and what each preset keeps and cuts.

    Args:
        force: A token to continue from, however unlikely, such as " purple" or ·purple.
        force_id: The id of a token to continue from.
    """
    if force is not None and force_id is not None:
        raise UserError("Give --force or --force-id, not both.")
    call.kwargs["preset"] = call.kwargs.get("preset") or None
    call.kwargs["force"] = force_id if force is None else force
    call.run()


@main.command(name="distance", sort_key=5)
@cli.command(explain_distance)
def distance(call: cli.Call) -> None:
    """Show the minimum edit distance from SOURCE to TARGET, with its alignment and table.

    If either text has more than 500 characters or tokens, only the distance is shown.
    """
    call.run(view.print_distance)


if __name__ == "__main__":
    run_app(main, sys.argv[1:])
