"""The command `subwordlab check`."""

import sys

from pipelines import cli
from pipelines.app import run_as_module
from pipelines.check.api import check
from pipelines.check.view import print_check


@cli.command(check)
def main(call: cli.Call, *, strict: bool = False, report: cli.Report = None) -> None:
    """Find what will go wrong with a tokenizer or a model, with or without a corpus.

    Args:
        strict: Exit with status 1 if a check fails. A warning does not count.
    """
    if call.run(print_check, report).failures and strict:
        sys.exit(1)


if __name__ == "__main__":
    run_as_module(main)
