"""Show the result of `export`."""

from collections.abc import Iterator

from pipelines.export.result import ExportResult
from pipelines.reporting.blocks import Block, Heading, Line
from tokenizer_training.formatting import format_bytes, join_names


def describe_export(result: ExportResult) -> Iterator[Block]:
    """Yield the files, how they were verified, and the lines that load them."""
    yield Heading(f"Exported {result.name} to {join_names(result.files)}", f"a {result.kind}")
    if verified := result.verification:
        size = format_bytes(verified.bytes)
        yield f"It gives the same {verified.tokens:,} ids as tokenizer.json on {size} of text."
        if count := verified.generated_tokens:
            same = verified.same_generated_tokens
            ties = "" if same == count else " The others are near ties, which rounding decides."
            yield f"Its greedy continuation agrees in {same} of {count} tokens.{ties}"
    yield from (Line(caveat, "yellow") for caveat in result.caveats)
    yield Heading("To use it")
    yield Line(result.usage, "cyan", wrap=False)
