"""These base classes give each command's result a short `repr`, a notebook view and a DataFrame."""

import reprlib
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence, Sized
from dataclasses import dataclass, fields, is_dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar, Self

import msgspec

if TYPE_CHECKING:
    import pandas

    from pipelines.reporting.report import Report
    from tokenizer_training.loading.base import BaseTokenizer

_SHORT = reprlib.Repr()
_SHORT.maxstring = 50


@dataclass(frozen=True)
class Location:
    """A `Location` has the folders or Hub ids from which `transformers` loads an answer."""

    tokenizer: str
    model: str | None = None
    model_class: str = "AutoModelForCausalLM"


def locations_of(
    tokenizers: Iterable["BaseTokenizer"], names: Collection[str | None]
) -> list[Location]:
    """Return the locations of the tokenizers of these names, if `transformers` can load them."""
    return [Location(t.location) for t in tokenizers if t.location and t.name in names]


class Result:
    """A subclass is a dataclass with `repr=False`, which names its report in `_report`."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    _report: ClassVar[str]
    """The `Report` as `MODULE:NAME`, since its module imports the result's."""
    locations: Sequence[Location] = ()
    """These are no field, because JSON is stored and published, and must not hold local paths."""

    def located_at(self, *locations: Location) -> Self:
        """Note where the answer can be loaded from, and return this result."""
        object.__setattr__(self, "locations", locations)
        return self

    def __repr__(self) -> str:
        values = (f"{field.name}={_abridge(getattr(self, field.name))}" for field in fields(self))
        return f"{type(self).__name__}({', '.join(values)})"

    def _repr_html_(self) -> str:
        return report_of(self).notebook_html(self)


class TabularResult(Result, ABC):
    """This is a result whose main part is a table."""

    @abstractmethod
    def records(self) -> Sequence[object]:
        """Return the table's rows, as dataclasses or dicts."""

    def to_pandas(self) -> "pandas.DataFrame":
        """Return the main table as a DataFrame. Nested fields are flat: `interval_low`."""
        import pandas

        return pandas.json_normalize(msgspec.to_builtins(self.records()), sep="_")


def report_of(result: Result) -> "Report":
    """Return the report that shows a result."""
    report: Report = resolve_name(result._report)
    return report


def _abridge(value: object) -> str:
    if is_dataclass(value):
        return f"{type(value).__name__}(...)"
    if isinstance(value, Sized) and not isinstance(value, str) and len(value):
        return f"<{len(value):,} item{'s' if len(value) > 1 else ''}>"
    return f"{value:.6g}" if isinstance(value, float) else _SHORT.repr(value)
