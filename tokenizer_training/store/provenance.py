"""`provenance.json`: what a folder holds, and what it was made from."""

from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec

from tokenizer_training.errors import UserError
from tokenizer_training.formatting import as_flag
from tokenizer_training.store.fingerprints import file_fingerprint

FORMAT_VERSION = 1
PROVENANCE_FILE = "provenance.json"


@dataclass(frozen=True)
class SourceRecord:
    """A corpus by its short name, never its path, and the fingerprint of its text."""

    name: str
    fingerprint: str
    hub_id: str | None = None
    """Of a data set on the Hub."""


@dataclass(frozen=True, kw_only=True)
class Provenance:
    generator: str = "subwordlab"
    format_version: int = FORMAT_VERSION
    kind: str
    settings: dict[str, Any] = field(default_factory=dict)
    sources: list[SourceRecord] = field(default_factory=list)
    libraries: dict[str, str] = field(default_factory=dict)
    result: dict[str, Any] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)

    def differences(self, wanted: "Provenance") -> list[str]:
        """What would have to change for this to be `wanted`, in the user's terms."""
        changed = [
            _change(name, self.settings.get(name), value)
            for name, value in msgspec.json.decode(msgspec.json.encode(wanted.settings)).items()
            if self.settings.get(name) != value
        ]
        if [s.fingerprint for s in self.sources] != [s.fingerprint for s in wanted.sources]:
            changed.append("the corpus")
        return changed

    def edited_files(self, folder: Path) -> list[str]:
        return [
            name
            for name, expected in self.files.items()
            if (folder / name).is_file() and file_fingerprint(folder / name) != expected
        ]

    def is_intact(self, folder: Path) -> bool:
        """Whether the folder was finished, and its files are still as they were written."""
        is_complete = bool(self.files) and all((folder / name).is_file() for name in self.files)
        return is_complete and not self.edited_files(folder)


def library_versions(*names: str) -> dict[str, str]:
    return {name: version(name) for name in ("subwordlab", *names)}


def read_provenance(folder: Path, name: str = PROVENANCE_FILE) -> Provenance | None:
    """None for a folder that is not ours, even if it has a file of that name."""
    try:
        stored = msgspec.json.decode((folder / name).read_bytes())
        if not isinstance(stored, dict) or stored.get("generator") != Provenance.generator:
            return None
        if stored["format_version"] > FORMAT_VERSION:
            raise UserError(f"{folder} was written by a newer subwordlab. Upgrade to open it.")
        return msgspec.convert(stored, Provenance)
    except (OSError, KeyError, TypeError, msgspec.DecodeError):
        return None


def _change(name: str, before: object, now: object) -> str:
    option = as_flag(name)
    if name in ("tokenizer", "validation"):
        return option  # Only their fingerprints are stored.
    shown = ["not given" if value in (None, []) else value for value in (before, now)]
    return f"{option} ({shown[0]} there, {shown[1]} now)"
