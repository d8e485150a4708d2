"""The base classes of results: a short `repr`, a notebook view, a DataFrame, and loading."""

import os
import reprlib
from collections.abc import Iterable, Mapping, Sequence, Sized
from dataclasses import fields, is_dataclass
from operator import attrgetter
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar, Self

import msgspec

from pipelines.reporting.report import Location, Report
from tokenizer_training.errors import UserError

if TYPE_CHECKING:
    import pandas
    import transformers

    from tokenizer_training.loading.base import AbstractTokenizer

_SHORT = reprlib.Repr()
_SHORT.maxstring = 50


def locations_of(
    tokenizers: Iterable["AbstractTokenizer"], corpora: Mapping[str, Sequence[str]]
) -> list[Location]:
    """Given corpora by tokenizer name, locate those tokenizers that `transformers` can load."""
    named = [tokenizer for tokenizer in tokenizers if tokenizer.name in corpora]
    return [Location(t.location, corpora=corpora[t.name]) for t in named if t.location]


class Result:
    """The base of all results. A subclass is a dataclass with `repr=False` and a `_report`."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    _report: ClassVar[str]
    """Its `Report`, or the function that yields its blocks. That module imports the result's, so
    this is `MODULE:NAME`."""
    locations: Sequence[Location] = ()
    """No field, because JSON is stored and published, and must not hold local paths."""

    def located_at(self, *locations: Location) -> Self:
        """Note where the answer can be loaded from, and return this result."""
        object.__setattr__(self, "locations", locations)
        return self

    def __repr__(self) -> str:
        values = (f"{field.name}={_abridge(getattr(self, field.name))}" for field in fields(self))
        return f"{type(self).__name__}({', '.join(values)})"

    def _repr_html_(self) -> str:
        return report_of(self).notebook_html(self)


class TabularResult(Result):
    """A result whose main part is a table."""

    _rows: ClassVar[str] = "results"
    """The field that holds the table's rows."""
    _main_columns: ClassVar[str] = ""

    def records(self) -> Sequence[object]:
        """Return the table's rows, as dataclasses or dicts."""
        return attrgetter(self._rows)(self) or []

    def to_pandas(self) -> "pandas.DataFrame":
        """Return the main table, its main columns first. Nested fields are flat: `interval_low`."""
        import pandas

        table = pandas.json_normalize(msgspec.to_builtins(self.records()), sep="_")
        first = [name for name in self._main_columns.split() if name in table]
        return table[[*first, *table.columns.drop(first)]]


class SavedResult(TabularResult):
    """A result that is saved in a folder, and can load what it made."""

    folder = Path()
    """The `out` of the call that returned it."""
    _directory = Path()

    def saved_in(self, folder: Path, *locations: Location) -> Self:
        """Note where the result is saved, and return it."""
        vars(self).update(folder=folder, _directory=Path.cwd())
        return self.located_at(*locations)

    def load_tokenizer(self) -> "transformers.PreTrainedTokenizerBase":
        """Load its tokenizer, as `AutoTokenizer` does."""
        tokenizer: transformers.PreTrainedTokenizerBase = self._load(
            "AutoTokenizer", self._location().tokenizer
        )
        return tokenizer

    def load_model(self) -> "transformers.PreTrainedModel":
        """Load its model, as `AutoModelForCausalLM` or the model's own class does."""
        if not (location := self._location()).model:
            raise UserError(f"{self.folder} holds no model. Call load_tokenizer instead.")
        model: transformers.PreTrainedModel = self._load(location.model_class, location.model)
        return model

    def _location(self) -> Location:
        if not self.locations:
            raise UserError("This result saved no model or tokenizer of its own to load.")
        return self.locations[0]

    def _load(self, class_name: str, folder: str | Path) -> Any:
        from pipelines.models.quiet import from_pretrained

        return from_pretrained(class_name, str(self._directory / folder))


def report_of(result: Result) -> Report:
    """Return the report that shows a result."""
    view = resolve_name(result._report)
    return view if isinstance(view, Report) else Report(describe=view)


def _abridge(value: object) -> str:
    if is_dataclass(value):
        return f"{type(value).__name__}(...)"
    if isinstance(value, Sized) and not isinstance(value, str) and len(value):
        return f"<{len(value):,} item{'s' if len(value) > 1 else ''}>"
    return f"{value:.6g}" if isinstance(value, float) else _SHORT.repr(value)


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
