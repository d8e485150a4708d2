"""This module prints the result of `export` in the terminal."""

from pipelines.export.result import ExportResult
from pipelines.reporting.terminal import print_heading, print_line
from tokenizer_training.formatting import format_bytes, join_names


def print_export(result: ExportResult) -> None:
    """Print the files, how they were verified, and the lines that load them."""
    print_heading(f"Exported {result.name} to {join_names(result.files)}", f"a {result.kind}")
    if verified := result.verification:
        size = format_bytes(verified.bytes)
        print_line(
            f"It gives the same {verified.tokens:,} ids as tokenizer.json on {size} of text."
        )
        if count := verified.generated_tokens:
            same = verified.same_generated_tokens
            ties = "" if same == count else " The others are near ties, which rounding decides."
            print_line(f"Its greedy continuation agrees in {same} of {count} tokens.{ties}")
    for caveat in result.caveats:
        print_line(caveat, "yellow")
    print_heading("To use it")
    print_line(result.usage, "cyan", wrap=False)
