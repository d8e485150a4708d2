"""This module writes output folders atomically, and never removes a file of the user's."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from tokenizer_training.errors import UserError
from tokenizer_training.formatting import join_names
from tokenizer_training.store.card_checksum import CARD_FILE, has_edited_card
from tokenizer_training.store.fingerprints import file_fingerprint
from tokenizer_training.store.provenance import PROVENANCE_FILE, Provenance, read_provenance

WORK_FOLDER = ".work"
_STAGING_PREFIX = ".unfinished-"
# A file manager drops these into any folder that it shows.
_FILE_MANAGER_FILES = {".DS_Store", "Thumbs.db", "desktop.ini"}


def write_atomic(path: Path, content: bytes) -> None:
    """Write a file so that readers see either its old content or all of the new."""
    temporary = path.with_name(f"{_STAGING_PREFIX}{uuid.uuid4().hex}")
    try:
        temporary.write_bytes(content)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_json(path: Path, value: object) -> None:
    """Write a value atomically as indented JSON."""
    write_atomic(path, msgspec.json.format(msgspec.json.encode(value)) + b"\n")


def check_output(folder: Path, kind: str, *, overwrite: bool) -> None:
    """Raise if the folder holds anything but earlier subwordlab output of this `kind`."""
    for path in (folder, *folder.parents):
        if path.exists() and not path.is_dir():
            raise UserError(f"{path} is a file. Give --out a folder.")
    if overwrite or not folder.exists():
        return
    # A provenance file in .work marks a folder whose work was begun but never finished.
    earlier = read_provenance(folder) or read_provenance(folder / WORK_FOLDER)
    if earlier and earlier.kind == kind:
        return
    names = sorted(path.name for path in folder.iterdir() if path.name not in _FILE_MANAGER_FILES)
    if names and not (names == [WORK_FOLDER] and (folder / WORK_FOLDER / "lock").exists()):
        contents = join_names(names)
        if earlier:
            contents = f"subwordlab output of another kind ({earlier.kind})"
        raise UserError(
            f"{folder} already holds {contents}. Choose another --out, or add --overwrite to write "
            "there and replace files of the same names."
        )


@contextmanager
def lock_output(folder: Path, kind: str, *, overwrite: bool) -> Iterator[Path]:
    """Lock an output folder for one command, and yield its working folder.

    If the command fails before it has stored anything, the folder is left as it was found.
    """
    check_output(folder, kind, overwrite=overwrite)
    work = folder / WORK_FOLDER
    created = [path for path in (work, folder, *folder.parents) if not path.exists()]
    work.mkdir(parents=True, exist_ok=True)
    lock = FileLock(work / "lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        message = f"Another command is writing to {folder}. Wait for it, or choose another --out."
        raise UserError(message) from None
    for leftover in work.glob(f"{_STAGING_PREFIX}*"):
        shutil.rmtree(leftover, ignore_errors=True)
    write_json(work / PROVENANCE_FILE, Provenance(kind=kind))
    initial_paths = {*folder.iterdir(), *work.iterdir()}
    try:
        yield work
    finally:
        if (folder / PROVENANCE_FILE).exists():
            (work / PROVENANCE_FILE).unlink(missing_ok=True)
        lock.release()
        if created and {*folder.iterdir(), *work.iterdir()} <= initial_paths:
            shutil.rmtree(work)
            with suppress(OSError):
                for path in created[1:]:
                    path.rmdir()


@contextmanager
def staging_folder(parent: Path) -> Iterator[Path]:
    """Yield a temporary folder to fill before `finalize_output`. It is always removed after."""
    folder = parent / f"{_STAGING_PREFIX}{uuid.uuid4().hex}"
    folder.mkdir(parents=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def finalize_output(staged: Path, folder: Path, provenance: Provenance) -> None:
    """Move the staged files into `folder`. The provenance goes last, and marks it as finished.

    Users may edit the card, so the provenance does not hash it, and an edited card is kept.
    """
    files = {
        path.relative_to(staged).as_posix(): file_fingerprint(path)
        for path in sorted(staged.rglob("*"))
        if path.is_file() and path.name != CARD_FILE
    }
    write_json(staged / PROVENANCE_FILE, replace(provenance, files=files))
    for name in files:  # safetensors makes a file that only its owner can read.
        shutil.copymode(staged / PROVENANCE_FILE, staged / name)
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        staged.rename(folder)
        return
    (folder / WORK_FOLDER).mkdir(exist_ok=True)
    # A chat template or weight file of the earlier output would be loaded along with the new one.
    if (earlier := read_provenance(folder)) and earlier.kind == provenance.kind:
        for name in earlier.files.keys() - files.keys() - {*earlier.edited_files(folder)}:
            (folder / name).unlink(missing_ok=True)
    # If this is cut short, the folder must count as unfinished output, and not as edited.
    write_json(folder / WORK_FOLDER / PROVENANCE_FILE, Provenance(kind=provenance.kind))
    (folder / PROVENANCE_FILE).unlink(missing_ok=True)
    card = [CARD_FILE] if (staged / CARD_FILE).exists() and not has_edited_card(folder) else []
    for name in (*files, *card, PROVENANCE_FILE):
        (folder / name).parent.mkdir(exist_ok=True)
        (staged / name).replace(folder / name)
    (folder / WORK_FOLDER / PROVENANCE_FILE).unlink()


def remove_output(folder: Path) -> bool:
    """Remove an output, unless the user has edited it, and return whether it was removed.

    Files that the user has added stay, and so does their folder.
    """
    provenance = read_provenance(folder)
    if provenance is None or not provenance.is_intact(folder) or has_edited_card(folder):
        return False
    (folder / CARD_FILE).unlink(missing_ok=True)
    for name in (*provenance.files, PROVENANCE_FILE):
        (folder / name).unlink()
    shutil.rmtree(folder / WORK_FOLDER, ignore_errors=True)
    with suppress(OSError):
        folder.rmdir()
    return True
