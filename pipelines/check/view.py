"""Show findings, in the terminal and as an HTML report."""

from collections import Counter
from collections.abc import Sequence

from rich.table import Column, Table
from rich.text import Text

from pipelines.check.result import FAIL, PASS, SKIPPED, WARN, CheckResult, Finding, problems
from pipelines.reporting.report import Report
from pipelines.reporting.terminal import Console, print_heading, print_line
from pipelines.reporting.text import on_one_line
from tokenizer_training.formatting import format_bytes, join_all, pluralize

_STYLES = {FAIL: "bold red", WARN: "bold yellow", PASS: "green", SKIPPED: "dim"}


def print_check(result: CheckResult) -> None:
    """Print the summary, each problem in full from the worst, and a line for each other check."""
    print_line(summarize(result), "bold")
    print_line(f"{result.name} is {describe_subject(result)}.", "dim")
    for finding in problems(result.findings):
        status = Text(finding.status, _STYLES[finding.status])
        grid = _new_grid(2)
        message = Text.assemble((f"{finding.check}: ", "bold"), on_one_line(finding.message))
        grid.add_row(status, message)
        for label, sentence in details(finding).items():
            grid.add_row("", Text.assemble((f"{label}: ", "dim"), on_one_line(sentence)))
        Console().print("", grid)
    print_line("")
    fine = [finding for finding in result.findings if finding.status in (PASS, SKIPPED)]
    _print_lines(sorted(fine, key=lambda finding: finding.status))


def print_problems(findings: Sequence[Finding], folder: str) -> None:
    """Print a line for each warning or failure of a folder that a command has made."""
    if found := problems(findings):
        print_heading("Checks", f"subwordlab check {folder} says more")
        _print_lines(found)


def describe_subject(result: CheckResult) -> str:
    """Say what was checked, and on what text."""
    text = f", on {format_bytes(result.corpus_bytes)} of {result.corpus}" if result.corpus else ""
    old = f", against {result.against}" if result.against else ""
    return f"a {result.kind} with {pluralize(result.vocab_size, 'token')}{text}{old}"


def summarize(result: CheckResult) -> str:
    """Say what changed since an old one, or else count the findings of each status."""
    if result.verdict:
        return result.verdict
    counts = Counter(finding.status for finding in result.findings)
    found = [pluralize(counts[FAIL], "failure"), pluralize(counts[WARN], "warning")]
    skipped = f", and {counts[SKIPPED]} did not apply" if counts[SKIPPED] else ""
    return f"{join_all(found, 'and')}. {pluralize(counts[PASS], 'check')} passed{skipped}."


def details(finding: Finding) -> dict[str, str]:
    """Return a problem's example, reason and remedy, by their labels."""
    labelled = {"Example": finding.example, "Why it matters": finding.why, "To fix it": finding.fix}
    return {label: sentence for label, sentence in labelled.items() if sentence}


def _print_lines(findings: Sequence[Finding]) -> None:
    grid = _new_grid(3)
    for finding in findings:
        label = "skip" if finding.status == SKIPPED else finding.status
        status = Text(label, _STYLES[finding.status])
        example = finding.example if finding.status == PASS else ""
        message = f"{finding.message} {example}".rstrip()
        grid.add_row(status, finding.check, Text(on_one_line(message)))
    Console().print(grid)


def _new_grid(columns: int) -> Table:
    labels = (Column(no_wrap=True) for _ in range(columns - 1))
    return Table.grid(*labels, Column(overflow="fold"), padding=(0, 2))


REPORT = Report("check/report.html")
