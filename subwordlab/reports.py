"""This module writes the report that belongs to a result."""

import os

from pipelines.reporting.results import Result, report_of
from tokenizer_training.errors import UserError


def write_report(result: Result, path: str | os.PathLike[str]) -> None:
    """Write a result as a report that needs no network.

    Args:
        result: What any function of subwordlab returned, except `read`.
        path: An `.html` file. For `compare` and `rank`, it may be a `.csv` or `.md` file instead.

    Example:
        >>> subwordlab.write_report(subwordlab.stats("molecules.csv"), "stats.html")
    """
    if not isinstance(result, Result):
        raise UserError(
            f"A {type(result).__name__} has no report. Give the whole result of a function such "
            "as compare. To describe a corpus, give the result of stats."
        )
    report_of(result).write(result, path)
