"""This module defines the flags of `subwordlab push` and prints its result."""

from pathlib import Path
from typing import Annotated

from pipelines import cli
from pipelines.push.api import push
from pipelines.push.options import PushOptions
from pipelines.push.view import print_push
from pipelines.reporting.progress import show_progress


def main(
    folder: Path,
    repo_id: str,
    /,
    *,
    dry_run: bool = False,
    options: Annotated[PushOptions | None, cli.option_group("Publishing", 8)] = None,
    output: cli.OutputFlags = cli.DEFAULT_OUTPUT,
) -> None:
    """Publish a tokenizer, a model, or a run's model to the Hub, with its card.

    It uses the login of `hf auth login`, or HF_TOKEN. A new repository is private.

    Args:
        folder: The folder of a tokenizer, a model or a run.
        repo_id: OWNER/NAME, or NAME alone for your own account.
        dry_run: Only list the files and print the card. This needs no login and no network.
    """
    with show_progress() as progress:
        result = push(folder, repo_id, options=options, dry_run=dry_run, progress=progress)
    output.print(result, print_push)


if __name__ == "__main__":
    cli.run_as_module(main)
