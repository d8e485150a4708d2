"""This module saves what the commands produce, and finds finished work that can be reused."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from pipelines.reporting.report import REPORT_MARK
from tokenizer_training.errors import UserError
from tokenizer_training.formatting import join_names
from tokenizer_training.progress import Note, Progress
from tokenizer_training.store.card_checksum import CARD_FILE, has_edited_card
from tokenizer_training.store.folders import check_output, finalize_output, write_atomic, write_json
from tokenizer_training.store.provenance import Provenance, read_provenance

SCHEMA_VERSION = 1
RESULTS_FILE, REPORT_FILE = "results.json", "report.html"
TOKENIZERS_FOLDER, MODEL_FOLDER, RANKING_FOLDER = "tokenizers", "model", "ranking"
Result = TypeVar("Result")


def as_json_document(result: object) -> dict[str, Any]:
    """Convert a result for `--json`. Its field names are public, and a missing value is None."""
    return {"schema_version": SCHEMA_VERSION, **msgspec.to_builtins(result)}


@dataclass(frozen=True)
class OverwritePolicy:
    """An `OverwritePolicy` says what a command may replace in its output folder."""

    overwrite: bool
    """Whether to replace anything of the same name."""
    rebuild: bool = False
    """Whether to replace our own output from other settings or text, if nobody has edited it."""


def load_finished(
    folder: Path, expected: Provenance, result_type: type[Result], policy: OverwritePolicy
) -> Result | None:
    """Return the folder's result if it matches `expected`, or None if it can be (re)built."""
    check_output(folder, expected.kind, overwrite=policy.overwrite)
    stored = read_provenance(folder)
    if stored is None or stored.kind != expected.kind:
        return None
    changes = stored.differences(expected)
    if not changes and stored.is_intact(folder):
        return msgspec.convert(stored.result, result_type)
    remedy = "Choose another --out, or add --overwrite to replace it."
    if not policy.overwrite and (edited := stored.edited_files(folder)):
        file = folder / edited[0]
        raise UserError(f"{file} has been edited or damaged since it was written. {remedy}")
    if changes and not (policy.overwrite or policy.rebuild):
        differences = join_names(changes)
        raise UserError(f"{folder} holds a {stored.kind} that differs in {differences}. {remedy}")
    return None


def save_with_card(
    staged: Path, folder: Path, provenance: Provenance, card: str, progress: Progress
) -> None:
    """Add the card to the staged files, and move them into their folder."""
    write_atomic(staged / CARD_FILE, card.encode())
    finalize_output(staged, folder, provenance)
    if has_edited_card(folder):
        progress(Note(f"{folder / CARD_FILE} is yours, so it was kept. Delete it for a new card."))


def write_results(folder: Path, result: object) -> None:
    """Write `results.json`. If it changed, delete our report, which only a command rewrites."""
    path, report = folder / RESULTS_FILE, folder / REPORT_FILE
    previous = path.read_bytes() if path.is_file() else None
    write_json(path, as_json_document(result))
    is_stale = previous not in (None, path.read_bytes()) and report.is_file()
    if is_stale and REPORT_MARK.encode() in report.read_bytes():
        report.unlink()


def find_run(folder: Path) -> Path | None:
    """Return the run that has this folder as its `model/` or in its `tokenizers/`, if any."""
    path = folder.resolve()
    run = path.parent if path.name == MODEL_FOLDER else path.parent.parent
    is_in_place = path == run / MODEL_FOLDER or path.parent == run / TOKENIZERS_FOLDER
    provenance = read_provenance(run) if is_in_place else None
    return run if provenance and provenance.kind == "run" else None
