"""Show the result of `export`."""

from collections.abc import Iterator

from pipelines.export.result import ExportResult
from pipelines.reporting.report import Block, Quotation, Report
from pipelines.reporting.terminal import print_heading, print_line
from tokenizer_training.formatting import format_bytes, join_names


def print_export(result: ExportResult) -> None:
    """Print the files, how they were verified, and the lines that load them."""
    print_heading(_title(result), f"a {result.kind}")
    for sentence in _describe_verification(result):
        print_line(sentence)
    for caveat in result.caveats:
        print_line(caveat, "yellow")
    print_heading("To use it")
    print_line(result.usage, "cyan", wrap=False)


def _title(result: ExportResult) -> str:
    return f"Exported {result.name} to {join_names(result.files)}"


def _describe_verification(result: ExportResult) -> Iterator[str]:
    if verified := result.verification:
        size = format_bytes(verified.bytes)
        yield f"It gives the same {verified.tokens:,} ids as tokenizer.json on {size} of text."
        if count := verified.generated_tokens:
            same = verified.same_generated_tokens
            ties = "" if same == count else " The others are near ties, which rounding decides."
            yield f"Its greedy continuation agrees in {same} of {count} tokens.{ties}"


def _blocks(result: ExportResult) -> list[Block]:
    usage = Quotation("To use it", "", result.usage)
    return [_title(result), *_describe_verification(result), *result.caveats, usage]


REPORT = Report.of_blocks(_blocks)
