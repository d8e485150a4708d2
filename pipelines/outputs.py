"""The life of an output folder: check it, lock it, reuse what is finished, and save what is new.

Without `--overwrite`, nothing that is finished or edited is ever replaced.
"""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import msgspec
from filelock import FileLock, Timeout

from pipelines.reporting.redaction import LABELS_KEY, public_provenance, rename_corpora
from pipelines.reporting.report import is_report, keep_copy
from tokenizer_training.errors import UserError, explain_full_disk
from tokenizer_training.formatting import join_names
from tokenizer_training.loading.files import find_files
from tokenizer_training.parsing import path_exists
from tokenizer_training.progress import Note, Progress, silent
from tokenizer_training.store import folders
from tokenizer_training.store.fingerprints import (
    CARD_FILE,
    file_fingerprint,
    fingerprint,
    has_checksum,
    is_edited,
)
from tokenizer_training.store.folders import PLAN_FILE, PROVENANCE_FILE, WORK_FOLDER
from tokenizer_training.store.provenance import Provenance, read_provenance

SCHEMA_VERSION = 1
RESULTS_FILE, REPORT_FILE = "results.json", "report.html"
TOKENIZERS_FOLDER, MODEL_FOLDER, RANKING_FOLDER = "tokenizers", "model", "ranking"
_LOCK_FILE, _FULL_FILE = "lock", "result.json"
# A file manager drops these into any folder that it shows.
_FILE_MANAGER_FILES = ".DS_Store", "Thumbs.db", "desktop.ini"
T = TypeVar("T")
MakeCard = Callable[[Provenance, Path], str]


@dataclass(frozen=True)
class OutputFolder:
    """A folder that a command writes. Making one checks that it holds nothing unrelated."""

    path: Path
    kind: str
    overwrite: bool = False
    labels: Sequence[str] = ()
    """The names of corpora that its card and its provenance may show."""
    progress: Progress = silent

    def __post_init__(self) -> None:
        for path in (self.path, *self.path.parents):
            if path.exists() and not path.is_dir():
                raise UserError(f"{path} is a file. Give --out a folder.")
        if self.overwrite or not self.path.exists():
            return
        # A provenance file in .work marks a folder whose work was begun but never finished.
        earlier = read_provenance(self.path) or read_provenance(self.work)
        if earlier and earlier.kind == self.kind:
            return
        names = self._contents()
        if any(self.work.glob("*")) and not (self.work / _LOCK_FILE).exists():
            names.append(WORK_FOLDER)  # It is another program's.
        if earlier or names:
            other = earlier and f"subwordlab output of another kind ({earlier.kind})"
            raise UserError(
                f"{self.path} already holds {other or join_names(names)}. Choose another --out, or "
                "add --overwrite to write there and replace files of the same names."
            )

    @property
    def work(self) -> Path:
        """The folder for working files."""
        return self.path / WORK_FOLDER

    @property
    def finished(self) -> Provenance | None:
        """The provenance of the output of this kind that the folder holds, if it holds one."""
        provenance = read_provenance(self.path)
        return provenance if provenance and provenance.kind == self.kind else None

    def child(self, name: str | Path, kind: str) -> "OutputFolder":
        """Return an output folder inside this one."""
        return replace(self, path=self.path / name, kind=kind)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Keep other commands out, and clear what a killed one left behind.

        If the command fails before it has stored anything, the folder is left as it was found.
        """
        created = [path for path in (self.path, *self.path.parents) if not path.exists()]
        with explain_full_disk(self.path):
            self.work.mkdir(parents=True, exist_ok=True)
            found, was_begun = self._contents(), (self.work / PROVENANCE_FILE).exists()
            try:
                held = FileLock(self.work / _LOCK_FILE).acquire(timeout=0)
            except Timeout:
                raise UserError(
                    f"Another command is writing to {self.path}. Wait for it, or choose another "
                    "--out."
                ) from None
            try:
                with held:
                    folders.remove_unfinished(self.path)
                    self._mark_unfinished()
                    yield
            finally:
                if (self.path / PROVENANCE_FILE).exists():
                    (self.work / PROVENANCE_FILE).unlink(missing_ok=True)
                elif self._contents() == found and not (was_begun and found):
                    self._remove_if_unused(created)

    def reuse(self, expected: Provenance, result_type: type[T], make_card: MakeCard) -> T | None:
        """Return the finished result for `expected`, or None if the folder may be written.

        The result and the card take the names that the corpora have now.
        """
        stored = self.finished
        if not stored or stored.differences(expected) or not stored.is_intact(self.path):
            self.require_replaceable(expected)
            return None
        if (plan := read_provenance(self.work, PLAN_FILE)) and not plan.differences(expected):
            (self.work / folders.CHECKPOINT_FILE).unlink(missing_ok=True)
        full = self._whole(stored)
        pairs = zip(full.sources, expected.sources, strict=True)
        full = rename_corpora(full, {old.name: new.name for old, new in pairs})
        if self._public(full) != stored or not (self.path / CARD_FILE).exists():
            self._rewrite(full, make_card)
        return msgspec.convert(full.result, result_type)

    def update_result(self, result: dict[str, Any], make_card: MakeCard) -> None:
        """Change the result that a finished folder records, and its card."""
        if stored := self.finished:
            full = self._whole(stored)
            self._rewrite(replace(full, result=full.result | result), make_card)

    def require_replaceable(self, expected: Provenance) -> None:
        """Raise if the folder holds an edited file, or work from other text or settings."""
        if self.overwrite:
            return
        if stored := self.finished:
            if edited := stored.edited_files(self.path):
                self._refuse(f"{self.path / edited[0]} has been edited or damaged")
            if changes := join_names(stored.differences(expected)):
                self._refuse(f"{self.path} holds a finished {self.kind} that differs in {changes}")
        plan = read_provenance(self.work, PLAN_FILE)
        if plan and (changes := join_names(plan.differences(expected))):
            raise UserError(
                f"{self.path} holds an unfinished model that differs in {changes}. Give the same "
                "settings to resume it, choose another --out, or add --overwrite to restart."
            )

    @contextmanager
    def stage(self) -> Iterator[Path]:
        """Yield an empty folder to fill for `save`, of this locked output or of one inside it."""
        with folders.staging_folder(self.work) as staged:
            yield staged

    def save(self, staged: Path, provenance: Provenance, make_card: MakeCard | None = None) -> None:
        """Move the staged files in. The provenance goes last, and marks the folder as finished.

        A folder with a card may be published, so its whole provenance is kept only in `.work`.
        """
        files = {
            path.relative_to(staged).as_posix(): file_fingerprint(path)
            for path in sorted(staged.rglob("*"))
            if path.is_file()
        }
        provenance = replace(provenance, files=files)
        if make_card:
            folders.save_result(staged / WORK_FOLDER / _FULL_FILE, fingerprint(files), provenance)
            provenance = self._public(provenance)
            if not self._write_card(staged, provenance, make_card):
                card = self.path / CARD_FILE
                self.progress(Note(f"{card} is yours, so it was kept. Delete it for a new card."))
        folders.write_json(staged / PROVENANCE_FILE, provenance)
        for name in files:  # safetensors makes a file that only its owner can read.
            shutil.copymode(staged / PROVENANCE_FILE, staged / name)
        if not self.path.exists():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            staged.rename(self.path)
        elif make_card:  # A model or a tokenizer must not be mixed with one of any kind.
            self._replace_files(staged, files, read_provenance(self.path))
            self._remove_report()
        else:
            self._replace_files(staged, files, self.finished)

    def save_results(self, result: object, provenance: Provenance) -> None:
        """Save `results.json`."""
        results, content = self.path / RESULTS_FILE, folders.json_bytes(as_json_document(result))
        if results.is_file() and results.read_bytes() != content:
            if not (self.overwrite or ((stored := self.finished) and stored.files)):
                keep_copy(results, self.progress)
            self._remove_report()
        with self.stage() as staged:
            (staged / RESULTS_FILE).write_bytes(content)
            self.save(staged, provenance)

    def update_card(self, make_card: MakeCard) -> None:
        """Write the finished folder's card again, unless the user has edited it."""
        if stored := self.finished:
            self._write_card(self.path, stored, make_card)

    def remove(self) -> bool:
        """Remove the output unless it is edited, and return whether it was. Added files stay."""
        stored = self.finished
        if not stored or not stored.is_intact(self.path) or is_edited(self.path / CARD_FILE):
            return False
        for name in (*stored.files, CARD_FILE, PROVENANCE_FILE):
            (self.path / name).unlink(missing_ok=True)
        shutil.rmtree(self.work, ignore_errors=True)
        with suppress(OSError):
            self.path.rmdir()
        return True

    def _whole(self, stored: Provenance) -> Provenance:
        key = fingerprint(stored.files)
        return folders.load_result(self.work / _FULL_FILE, key, Provenance) or stored

    def _rewrite(self, full: Provenance, make_card: MakeCard) -> None:
        folders.save_result(self.work / _FULL_FILE, fingerprint(full.files), full)
        self._write_card(self.path, public := self._public(full), make_card)
        folders.write_json(self.path / PROVENANCE_FILE, public)

    def _public(self, provenance: Provenance) -> Provenance:
        result = provenance.result | {LABELS_KEY: [*self.labels]}
        return public_provenance(replace(provenance, result=result))

    def _write_card(self, folder: Path, provenance: Provenance, make_card: MakeCard) -> bool:
        """Write a card unless the user has their own, which is why the provenance omits it."""
        if is_new := not is_edited(self.path / CARD_FILE):
            folders.write_atomic(folder / CARD_FILE, make_card(provenance, folder).encode())
        return is_new

    def _remove_report(self) -> None:
        """Remove our report, which is now stale, unless it is edited. A command writes the next."""
        if is_report(report := self.path / REPORT_FILE):
            if not (has_checksum(report) or self.overwrite):
                keep_copy(report, self.progress)
            if not (has_checksum(report) and is_edited(report)):
                report.unlink()

    def _replace_files(
        self, staged: Path, files: dict[str, str], earlier: Provenance | None
    ) -> None:
        earlier = earlier or Provenance(kind=self.kind)
        edited = earlier.edited_files(self.path)
        for name, new in files.items():
            # Results are only a view of finished stages, which have rules of their own.
            is_view = name == RESULTS_FILE and name not in edited
            if self.overwrite or is_view or name.startswith(WORK_FOLDER):
                continue
            if (path := self.path / name).exists() and file_fingerprint(path) != new:
                self._refuse(f"{path} differs from the new file of that name")
        self._mark_unfinished()
        # An earlier chat template or weight file would be loaded along with the new ones.
        for name in (*earlier.files.keys() - {*edited}, PROVENANCE_FILE):
            (path := self.path / name).unlink(missing_ok=True)
            if path.parent not in (self.path, self.work):
                with suppress(OSError):  # Only an empty folder goes.
                    path.parent.rmdir()
        for name in (*files, f"{WORK_FOLDER}/{_FULL_FILE}", CARD_FILE, PROVENANCE_FILE):
            if (staged / name).exists():
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                (staged / name).replace(self.path / name)
        for name in (PROVENANCE_FILE, folders.CHECKPOINT_FILE):
            (self.work / name).unlink(missing_ok=True)

    def _mark_unfinished(self) -> None:
        self.work.mkdir(exist_ok=True)
        folders.write_json(self.work / PROVENANCE_FILE, Provenance(kind=self.kind))

    def _remove_if_unused(self, created: list[Path]) -> None:
        if {path.name for path in self.work.glob("*")} <= {_LOCK_FILE, PROVENANCE_FILE}:
            shutil.rmtree(self.work, ignore_errors=True)
            with suppress(OSError):
                for path in created:
                    path.rmdir()

    def _contents(self) -> list[str]:
        """List the folder, without working files and what a file manager has left."""
        ignored = *_FILE_MANAGER_FILES, WORK_FOLDER
        names = sorted(path.name for path in self.path.iterdir())
        return [
            n for n in names if n not in ignored and not n.startswith(folders.UNFINISHED_PREFIX)
        ]

    def _refuse(self, problem: str) -> NoReturn:
        raise UserError(f"{problem}. Choose another --out, or add --overwrite to replace it.")


@contextmanager
def stage_beside(file: Path) -> Iterator[Path]:
    """Yield a folder in which to write `file` before it is moved into place."""
    # The same name each time lets the next command clear what a killed one left.
    holder = OutputFolder(
        file.with_name(folders.UNFINISHED_PREFIX + fingerprint(file.name)), "file"
    )
    try:
        with explain_full_disk(file.parent), holder.lock(), holder.stage() as staged:
            yield staged
    finally:
        with suppress(OSError):
            holder.path.rmdir()


def refuse_to_replace(base: str | None, out: Path) -> None:
    """Raise if writing to `out` would change the base, whatever `--overwrite` says."""
    if base is None or not path_exists(base) or not out.exists():
        return
    path = Path(base).expanduser().absolute()
    # A folder may stand for the tokenizer in a subfolder, and its files may be links.
    files = [path] if path.is_file() else [*path.iterdir(), *find_files(path)]
    used = {f.parent for f in files} | {f.resolve().parent for f in files if f.is_file()}
    used |= {folder.parent for folder in used if folder.name == MODEL_FOLDER}
    if any(map(out.samefile, used)):
        raise UserError(f"{out} holds the base, which is never changed. Choose another --out.")


def as_json_document(result: object) -> dict[str, Any]:
    """Convert a result for `--json`. Its field names are public, and a missing value is None."""
    return {"schema_version": SCHEMA_VERSION, **msgspec.to_builtins(result)}


def find_run(folder: Path) -> Path | None:
    """Return the run that has this folder as its `model/` or in its `tokenizers/`, if any."""
    path = folder.resolve()
    run = path.parent if path.name == MODEL_FOLDER else path.parent.parent
    is_in_place = path == run / MODEL_FOLDER or path.parent == run / TOKENIZERS_FOLDER
    provenance = read_provenance(run) if is_in_place else None
    return run if provenance and provenance.kind == "run" else None
