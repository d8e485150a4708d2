"""What the stages that write folders share."""

from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec

from pipelines.results import as_document
from pipelines.results.corpora import SplitSizes
from pipelines.writing.cards import card
from pipelines.writing.text import REPORT_MARK
from tokenizer_training.corpus.split import Split
from tokenizer_training.errors import UserError
from tokenizer_training.progress import Note, Progress
from tokenizer_training.store.folders import check_output, publish, write_file, write_json
from tokenizer_training.store.provenance import Provenance, read_provenance
from tokenizer_training.store.seals import CARD_FILE, has_users_card
from tokenizer_training.wording import listed

Result = TypeVar("Result")

RESULTS_FILE, REPORT_FILE = "results.json", "report.html"


@dataclass(frozen=True)
class Leave:
    """What a stage may replace."""

    overwrite: bool
    """Anything of the same name."""
    rebuild: bool = False
    """Our own output that was made from other settings or text, as long as nobody has edited it."""


def finished(folder: Path, wanted: Provenance, kind: type[Result], leave: Leave) -> Result | None:
    """The result that `folder` holds, if it is the one wanted. Another is refused, or given up."""
    check_output(folder, wanted.kind, overwrite=leave.overwrite)
    stored = read_provenance(folder)
    if stored is None or stored.kind != wanted.kind:
        return None
    changes = stored.differences(wanted)
    if not changes and stored.is_intact(folder):
        return msgspec.convert(stored.result, kind)
    remedy = "Choose another --out, or add --overwrite to replace it."
    if not leave.overwrite and (edited := stored.edited_files(folder)):
        raise UserError(
            f"{folder / edited[0]} has been edited or damaged since it was written. {remedy}"
        )
    if changes and not (leave.overwrite or leave.rebuild):
        raise UserError(
            f"{folder} holds a {stored.kind} that differs in {listed(changes)}. {remedy}"
        )
    return None


def publish_with_card(
    written: Path, folder: Path, provenance: Provenance, progress: Progress
) -> None:
    write_file(written / CARD_FILE, card(provenance).encode())
    publish(written, folder, provenance)
    if has_users_card(folder):
        progress(Note(f"{folder / CARD_FILE} is yours, so it was kept. Delete it for a new card."))


def write_results(folder: Path, result: object) -> None:
    """The report is written afterwards, and only by a command, so one of other results goes."""
    path, report = folder / RESULTS_FILE, folder / REPORT_FILE
    earlier = path.read_bytes() if path.is_file() else None
    write_json(path, as_document(result))
    is_stale = earlier not in (None, path.read_bytes()) and report.is_file()
    if is_stale and REPORT_MARK.encode() in report.read_bytes():
        report.unlink()


def sizes_of(split: Split) -> SplitSizes:
    return SplitSizes(
        name=split.train.name,
        holdout=split.holdout,
        train_bytes=split.train.bytes,
        validation_bytes=split.validation.bytes,
        test_bytes=split.test.bytes,
    )


def check_seed(seed: int) -> None:
    if not 0 <= seed < 2**32:
        raise UserError(f"--seed must be from 0 to {2**32 - 1}, not {seed}.")
