"""Show the result of `push`."""

from collections.abc import Iterator

from pipelines.push.result import PushResult
from pipelines.reporting.report import Block, Quotation, Report
from pipelines.reporting.terminal import print_facts, print_heading, print_line, print_next_steps
from pipelines.reporting.text import escape_controls
from tokenizer_training.formatting import format_bytes


def print_push(result: PushResult) -> None:
    """Print the files, and then the card of a dry run or the URL of a real push."""
    print_heading(*_heading(result))
    if result.dry_run:
        print_line(_describe_visibility(result))
    print_facts(_sizes(result))
    if result.dry_run:
        print_heading("The card")
        print(escape_controls(result.card or ""), end="")
        return
    if result.card is None:
        print_line("The card on the Hub was kept, so its scores may be those of an earlier push.")
    print_line(result.url or "", wrap=False)
    command = ["generate"] if result.kind == "model" else ["show", "Any text", "-t"]
    print_next_steps([[*command, result.repo_id]])


def _heading(result: PushResult) -> tuple[str, str]:
    visibility = "private" if result.private else "public"
    if result.dry_run:
        return f"Would push to {result.repo_id}", "a dry run: nothing was sent"
    if result.commit:
        return f"Pushed to {result.repo_id}", f"{visibility}, commit {result.commit[:7]}"
    return f"{result.repo_id} has all of this already", visibility


def _describe_visibility(result: PushResult) -> str:
    if result.private:
        return "The repository will be private. A public one is refused unless you add --public."
    return "The repository will be public, unless it exists already and is private."


def _sizes(result: PushResult) -> dict[str, str]:
    return {file.name: format_bytes(file.bytes) for file in result.files}


def _blocks(result: PushResult) -> Iterator[Block]:
    yield "{} ({})".format(*_heading(result))
    yield _describe_visibility(result) if result.dry_run else result.url or ""
    yield _sizes(result)
    if result.dry_run:
        yield Quotation("The card", "", result.card or "")


REPORT = Report.of_blocks(_blocks)
