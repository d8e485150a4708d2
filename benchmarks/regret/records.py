"""The measurements take hours, so they are kept in two CSV files beside this one."""

import csv
from collections.abc import Sequence
from dataclasses import asdict, astuple
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from pipelines.reporting.tables import csv_text
from tokenizer_training.store.folders import write_atomic

GRID_FILE, RUNS_FILE = (Path(__file__).with_name(name) for name in ("grid.csv", "runs.csv"))
Record = TypeVar("Record")


def load_records(path: Path, record_type: type[Record]) -> list[Record]:
    """Read a file's rows. An empty field takes its default."""
    rows = csv.DictReader(path.read_text().splitlines() if path.exists() else [])
    given = [{name: value for name, value in row.items() if value} for row in rows]
    return msgspec.convert(given, list[record_type], strict=False)  # type: ignore[valid-type]


def save_records(path: Path, records: Sequence[Any]) -> None:
    """Write the records in the order of their first fields."""
    ordered = sorted(records, key=lambda record: astuple(record)[:5])
    write_atomic(path, csv_text(map(asdict, ordered)).replace("\r\n", "\n").encode())
