"""This module finds the report that belongs to a result."""

import os

from pipelines.check import view as check_view
from pipelines.check.result import CheckResult
from pipelines.compare import view as compare_view
from pipelines.compare.result import CompareResult
from pipelines.extend import view as extend_view
from pipelines.extend.result import ExtendResult
from pipelines.rank import view as rank_view
from pipelines.rank.result import RankResult
from pipelines.run import view as run_view
from pipelines.run.result import RunResult
from pipelines.stats import view as stats_view
from pipelines.stats.result import StatsResult

_REPORTS = {
    RunResult: run_view.REPORT,
    CompareResult: compare_view.REPORT,
    RankResult: rank_view.REPORT,
    ExtendResult: extend_view.REPORT,
    StatsResult: stats_view.REPORT,
    CheckResult: check_view.REPORT,
}


def write_report(
    result: RunResult | CompareResult | RankResult | StatsResult | ExtendResult | CheckResult,
    path: str | os.PathLike[str],
) -> None:
    """Write a result as a report that needs no network.

    Args:
        result: What `run`, `compare`, `rank`, `stats`, `extend` or `check` returned.
        path: An `.html` file. For `compare` and `rank`, it may be a `.csv` or `.md` file instead.

    Example:
        >>> subwordlab.write_report(subwordlab.stats("molecules.csv"), "stats.html")
    """
    _REPORTS[type(result)].write(result, path)
