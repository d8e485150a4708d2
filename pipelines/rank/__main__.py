"""The command `subwordlab rank`."""

from pipelines import cli
from pipelines.app import run_as_module
from pipelines.outputs import REPORT_FILE
from pipelines.rank.api import rank
from pipelines.rank.view import print_ranking


@cli.command(rank)
def main(call: cli.Call, *, report: cli.Reports = ()) -> None:
    """Pretrain the same small GPT on each tokenizer, and rank them.

    Run again, it keeps the models that are finished.
    """
    call.run(print_ranking, call.kwargs["out"] / REPORT_FILE, *report)


if __name__ == "__main__":
    run_as_module(main)
