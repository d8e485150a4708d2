"""This module defines the flags of `subwordlab export`, and prints its result."""

from pathlib import Path

from pipelines import cli
from pipelines.export.api import export
from pipelines.export.view import print_export
from pipelines.reporting.progress import show_progress


def main(
    source: cli.TokenizerOrModel,
    /,
    *,
    to: str,
    out: Path,
    tokenizer_only: bool = False,
    verify_on: str | None = None,
    overwrite: cli.Overwrite = False,
    reading: cli.ReadFlags = None,
    output: cli.OutputFlags = cli.DEFAULT_OUTPUT,
) -> None:
    """Write a tokenizer or a GPT-2 model for llama.cpp or tiktoken, and verify it there.

    Args:
        to: The format: gguf for llama.cpp, or tiktoken.
        out: The file to write. tiktoken also gets FILE.json, with its pattern and special tokens.
        tokenizer_only: Leave a model's weights out of a GGUF file.
        verify_on: A corpus on which to compare the ids too. Up to 2 MB of it is used.
    """
    with show_progress() as progress:
        result = export(
            source,
            to=to,
            out=out,
            tokenizer_only=tokenizer_only,
            verify_on=verify_on,
            reading=reading,
            overwrite=overwrite,
            progress=progress,
        )
    output.print(result, print_export)


if __name__ == "__main__":
    cli.run_as_module(main)
