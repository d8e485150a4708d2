"""`subwordlab push`"""

from pathlib import Path

from pipelines import command_line as cli
from pipelines.stages.push import push
from pipelines.views.progress import shown_progress
from pipelines.views.pushes import print_push


def main(
    folder: Path,
    repo_id: str,
    /,
    *,
    dry_run: bool = False,
    options: cli.Publishing = None,
    output: cli.Printing = cli.PLAIN,
) -> None:
    """Publish a tokenizer, a model, or a run's model to the Hub, with its card.

    It uses the login of `hf auth login`, or HF_TOKEN. A new repository is private.

    Args:
        folder: A tokenizer's, a model's or a run's.
        repo_id: OWNER/NAME, or NAME alone for your own account.
        dry_run: Only list the files and print the card. Needs no login and no network.
    """
    with shown_progress() as progress:
        result = push(folder, repo_id, options=options, dry_run=dry_run, progress=progress)
    output.print(result, print_push)


if __name__ == "__main__":
    cli.launch_script(main)
