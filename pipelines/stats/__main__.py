"""The command `subwordlab stats`."""

from pipelines import cli
from pipelines.app import run_as_module
from pipelines.stats.api import stats


@cli.command(stats)
def main(call: cli.Call, *, report: cli.Report = None) -> None:
    """Describe each corpus: sizes, scripts, words and Heaps' law."""
    call.run(cli.print_result, report)


if __name__ == "__main__":
    run_as_module(main)
