"""The command `subwordlab trim`."""

from pipelines import cli
from pipelines.app import run_as_module
from pipelines.outputs import REPORT_FILE
from pipelines.trim.api import trim
from pipelines.trim.view import print_trimming


@cli.command(trim)
def main(call: cli.Call, *, report: cli.Report = None) -> None:
    """Remove the tokens that your kind of text does not need from a tokenizer, or from a model.

    It keeps the tokens that more such text is likely to use, and measures what the rest cost.
    """
    out = None if call.kwargs.get("dry_run") else call.kwargs.get("out")
    call.run(print_trimming, out.expanduser() / REPORT_FILE if out else None, report)


if __name__ == "__main__":
    run_as_module(main)
