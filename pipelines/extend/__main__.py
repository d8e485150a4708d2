"""The command `subwordlab extend`."""

from pipelines import cli
from pipelines.app import run_as_module
from pipelines.extend.api import extend
from pipelines.extend.view import print_extension
from pipelines.outputs import REPORT_FILE


@cli.command(extend)
def main(call: cli.Call, *, report: cli.Report = None) -> None:
    """Add a domain's tokens to an existing tokenizer, or to a model and its tokenizer.

    A causal model or an encoder is trained to use them, and is measured before and after. Run again
    after an interruption, it resumes from the last checkpoint.
    """
    out = None if call.kwargs.get("dry_run") else call.kwargs.get("out")
    call.run(print_extension, out.expanduser() / REPORT_FILE if out else None, report)


if __name__ == "__main__":
    run_as_module(main)
