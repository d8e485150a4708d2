"""Show the result of `push`."""

from collections.abc import Iterator

from pipelines.push.result import PushResult
from pipelines.reporting.blocks import Block, Heading, Line, NextSteps, Quotation
from tokenizer_training.formatting import format_bytes


def describe_push(result: PushResult) -> Iterator[Block]:
    """Yield the files, and then the card of a dry run or the URL of a real push."""
    sizes = {file.name: format_bytes(file.bytes) for file in result.files}
    if result.dry_run:
        yield Heading(f"Would push to {result.repo_id}", "a dry run: nothing was sent")
        if result.private:
            yield "The repository will be private. A public one is refused unless you add --public."
        else:
            yield "The repository will be public, unless it exists already and is private."
        yield sizes
        yield Quotation("The card", "", result.card or "")
        return
    visibility = "private" if result.private else "public"
    if result.commit:
        yield Heading(f"Pushed to {result.repo_id}", f"{visibility}, commit {result.commit[:7]}")
    else:
        yield Heading(f"{result.repo_id} has all of this already", visibility)
    yield sizes
    if result.card is None:
        yield "The card on the Hub was kept, so its scores may be those of an earlier push."
    yield Line(result.url or "", wrap=False)
    command = ["generate"] if result.kind == "model" else ["show", "Any text", "-t"]
    yield NextSteps([[*command, result.repo_id]])
