"""The command `subwordlab export`."""

from pipelines import cli
from pipelines.app import run_as_module
from pipelines.export.api import export


@cli.command(export)
def main(call: cli.Call) -> None:
    """Write a tokenizer or a model for llama.cpp or tiktoken, and verify it there."""
    call.run()


if __name__ == "__main__":
    run_as_module(main)
