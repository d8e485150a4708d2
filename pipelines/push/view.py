"""This module prints the result of `push` in the terminal."""

from pipelines.push.result import PushResult
from pipelines.reporting.terminal import print_facts, print_heading, print_line, print_next_steps
from pipelines.reporting.text import escape_controls
from tokenizer_training.formatting import format_bytes


def print_push(result: PushResult) -> None:
    """Print the files, and then the card of a dry run or the URL of a real push."""
    visibility = "private" if result.private else "public"
    if result.dry_run:
        print_heading(f"Would push to {result.repo_id}", "a dry run: nothing was sent")
    elif result.commit:
        print_heading(f"Pushed to {result.repo_id}", f"{visibility}, commit {result.commit[:7]}")
    else:
        print_heading(f"{result.repo_id} has all of this already", visibility)
    print_facts({file.name: format_bytes(file.bytes) for file in result.files})
    if result.dry_run:
        print_heading("The card")
        print(escape_controls(result.card or ""), end="")
        return
    if result.card is None:
        print_line("The card on the Hub was kept, so its scores may be those of an earlier push.")
    print_line(result.url or "", wrap=False)
    command = ["generate"] if result.kind == "model" else ["show", "Any text", "-t"]
    print_next_steps([[*command, result.repo_id]])
