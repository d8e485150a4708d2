"""What `check` returns. The field names are its JSON keys."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from pipelines.reporting.results import TabularResult

PASS, WARN, FAIL, SKIPPED = "pass", "warn", "fail", "skipped"


@dataclass(frozen=True, kw_only=True)
class Finding:
    """The outcome of one check."""

    check: str = ""
    status: str
    """`pass`, `warn`, `fail` or `skipped`."""
    message: str
    example: str = ""
    why: str = ""
    """Why a warning or a failure matters."""
    fix: str = ""
    token_ids: list[int] = field(default_factory=list)
    """Every token that the finding is about."""
    is_inherited: bool = False
    """Whether the base of a derived tokenizer or model has this problem too."""


@dataclass(frozen=True, kw_only=True, repr=False)
class CheckResult(TabularResult):
    """What was checked, with a finding for each check."""

    _report = "pipelines.check.view:REPORT"
    _rows = "findings"

    name: str
    kind: str
    """`model` or `tokenizer`."""
    vocab_size: int
    corpus: str | None
    corpus_bytes: int
    """The size of the corpus's sample that was used."""
    findings: list[Finding]
    against: str | None = None
    """The name of the old tokenizer or model, if it was compared with one."""
    verdict: str | None = None
    """What changed since then, in a sentence that begins with `compatible` or `incompatible`."""

    @property
    def failures(self) -> list[Finding]:
        """The findings whose status is `fail`."""
        return [finding for finding in self.findings if finding.status == FAIL]


def problems(findings: Iterable[Finding]) -> list[Finding]:
    """Return the failures, and then the warnings, without those that a base has too."""
    found = [finding for finding in findings if finding.status in (FAIL, WARN)]
    found = [finding for finding in found if not finding.is_inherited]
    return sorted(found, key=lambda finding: finding.status != FAIL)


def passed(message: str) -> Finding:
    """Return the finding of a check that found nothing wrong."""
    return Finding(status=PASS, message=message)


def skipped(reason: str) -> Finding:
    """Return the finding of a check that does not apply."""
    return Finding(status=SKIPPED, message=reason)
