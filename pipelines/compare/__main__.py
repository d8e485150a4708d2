"""The command `subwordlab compare`."""

from pipelines import cli
from pipelines.app import run_as_module
from pipelines.compare.api import compare
from pipelines.compare.view import print_comparison


@cli.command(compare)
def main(call: cli.Call, *, report: cli.Reports = ()) -> None:
    """Measure each tokenizer on each corpus."""
    call.run(print_comparison, *report)


if __name__ == "__main__":
    run_as_module(main)
