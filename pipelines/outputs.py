"""What the stages return. `--json` prints these as they are, so their field names are a promise.

A value that does not apply is None, never 0.
"""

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

Result = TypeVar("Result")

RESULTS_FILE, REPORT_FILE = "results.json", "report.html"


def as_json_document(result: object) -> dict[str, Any]:
    return {"schema_version": SCHEMA_VERSION, **msgspec.to_builtins(result)}


@dataclass(frozen=True)
class OverwritePolicy:
    """What a stage may replace."""

    overwrite: bool
    """Anything of the same name."""
    rebuild: bool = False
    """Our own output that was made from other settings or text, as long as nobody has edited it."""


def load_finished(
    folder: Path, wanted: Provenance, kind: type[Result], policy: OverwritePolicy
) -> Result | None:
    """The result that `folder` holds, if it is the one wanted. Another is refused, or given up."""
    check_output(folder, wanted.kind, overwrite=policy.overwrite)
    stored = read_provenance(folder)
    if stored is None or stored.kind != wanted.kind:
        return None
    changes = stored.differences(wanted)
    if not changes and stored.is_intact(folder):
        return msgspec.convert(stored.result, kind)
    remedy = "Choose another --out, or add --overwrite to replace it."
    if not policy.overwrite and (edited := stored.edited_files(folder)):
        raise UserError(
            f"{folder / edited[0]} has been edited or damaged since it was written. {remedy}"
        )
    if changes and not (policy.overwrite or policy.rebuild):
        raise UserError(
            f"{folder} holds a {stored.kind} that differs in {join_names(changes)}. {remedy}"
        )
    return None


def save_with_card(
    written: Path, folder: Path, provenance: Provenance, card: str, progress: Progress
) -> None:
    write_atomic(written / CARD_FILE, card.encode())
    finalize_output(written, folder, provenance)
    if has_edited_card(folder):
        progress(Note(f"{folder / CARD_FILE} is yours, so it was kept. Delete it for a new card."))


def write_results(folder: Path, result: object) -> None:
    """The report is written afterwards, and only by a command, so one of other results goes."""
    path, report = folder / RESULTS_FILE, folder / REPORT_FILE
    earlier = path.read_bytes() if path.is_file() else None
    write_json(path, as_json_document(result))
    is_stale = earlier not in (None, path.read_bytes()) and report.is_file()
    if is_stale and REPORT_MARK.encode() in report.read_bytes():
        report.unlink()


def find_run(folder: Path) -> Path | None:
    """The one that holds the folder, as its `model/` or among its `tokenizers/`."""
    path = folder.resolve()
    run = path.parent if path.name == "model" else path.parent.parent
    is_in_place = path == run / "model" or path.parent == run / "tokenizers"
    provenance = read_provenance(run) if is_in_place else None
    return run if provenance and provenance.kind == "run" else None
