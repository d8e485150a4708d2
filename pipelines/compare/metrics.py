"""The metrics of `compare`, as the fields of `Measurement` declare them.

To add a metric, add a field there, whose docstring defines it. Then measure it in
`TokenizedSample.measure` or, if it covers the whole text, in `TokenCounts.metrics`. Its confidence
interval, its columns and its entry in the glossary follow.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cache

import docstring_parser

from pipelines.compare.options import MetricOptions
from pipelines.compare.result import Measurement
from pipelines.compare.token_counts import RARE_BELOW_COUNT
from pipelines.reporting.glossary import Better, Term

GROUPS = "Learnability", "Size", "Vocabulary", "Fidelity", "Domain"
"""The titles of the report's tables, in order."""


@dataclass(frozen=True)
class Metric:
    """How one field of `Measurement` is shown."""

    key: str
    group: str
    title: str
    format: Callable[[float], str]
    better: Better

    def term(self, options: MetricOptions) -> Term:
        """Return its entry in the glossary, whose text may name an option in braces."""
        definition = _definitions()[self.key].format(rare_below=RARE_BELOW_COUNT, **vars(options))
        return Term(self.title, definition, self.better)


@cache
def _definitions() -> dict[str, str]:
    documented = docstring_parser.parse_from_object(Measurement).params
    return {field.arg_name: " ".join((field.description or "").split()) for field in documented}


METRICS = {f.name: Metric(f.name, **f.metadata) for f in fields(Measurement) if f.metadata}
