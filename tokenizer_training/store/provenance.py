"""Define `provenance.json`, which says what a folder holds and how it was made."""

from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec

from tokenizer_training.errors import UserError
from tokenizer_training.formatting import as_flag
from tokenizer_training.store.fingerprints import file_fingerprint
from tokenizer_training.store.folders import PROVENANCE_FILE, WORK_FOLDER
from tokenizer_training.store.upgrade import FORMAT_VERSION, upgrade_provenance

# These are recorded only if they are given, so leaving one out is a change too.
_OPTIONAL_SETTINGS = dict.fromkeys(
    ["mix", "from", "keep_near_duplicates", "reserved", "parity", "plan_for", "tokens", "phrases"]
)


@dataclass(frozen=True)
class SourceRecord:
    """A corpus's short name (never its path) and its text's fingerprint."""

    name: str
    fingerprint: str
    hub_id: str | None = None
    """The repository id, if the corpus is a data set on the Hub."""


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """An output's settings, sources, result and file fingerprints."""

    generator: str = "subwordlab"
    format_version: int = FORMAT_VERSION
    kind: str
    settings: dict[str, Any] = field(default_factory=dict)
    sources: list[SourceRecord] = field(default_factory=list)
    libraries: dict[str, str] = field(default_factory=dict)
    result: dict[str, Any] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)

    def differences(self, requested: "Provenance") -> list[str]:
        """Describe each option, or the corpus, in which `requested` differs from this."""
        settings = msgspec.json.decode(msgspec.json.encode(_OPTIONAL_SETTINGS | requested.settings))
        changes = [
            _describe_change(name, self.settings.get(name), value)
            for name, value in settings.items()
            if self.settings.get(name) != value
        ]
        if [s.fingerprint for s in self.sources] != [s.fingerprint for s in requested.sources]:
            changes.append("the corpus")
        return changes

    def edited_files(self, folder: Path) -> list[str]:
        """Return the names of the files whose content has changed since they were written."""
        return [
            name
            for name in self._essential_files()
            if (folder / name).is_file() and file_fingerprint(folder / name) != self.files[name]
        ]

    def is_intact(self, folder: Path) -> bool:
        """Return whether the folder was finished, and its files are still as they were written."""
        names = self._essential_files()
        is_complete = bool(names) and all((folder / name).is_file() for name in names)
        return is_complete and not self.edited_files(folder)

    def _essential_files(self) -> list[str]:
        """Leave out the working files, without which an output is still finished."""
        return [name for name in self.files if not name.startswith(f"{WORK_FOLDER}/")]


def library_versions(*names: str) -> dict[str, str]:
    """Return the installed version of subwordlab and of each named package."""
    return {name: version(name) for name in ("subwordlab", *names)}


def read_provenance(folder: Path, name: str = PROVENANCE_FILE) -> Provenance | None:
    """Read a folder's provenance, or return None if subwordlab did not write one there."""
    try:
        stored = msgspec.json.decode((folder / name).read_bytes())
        if not isinstance(stored, dict) or stored.get("generator") != Provenance.generator:
            return None
        if stored["format_version"] > FORMAT_VERSION:
            raise UserError(f"{folder} was written by a newer subwordlab. Upgrade to open it.")
        return msgspec.convert(upgrade_provenance(stored), Provenance)
    except (OSError, KeyError, TypeError, AttributeError, msgspec.DecodeError):
        return None


def is_damaged(folder: Path) -> bool:
    """Return whether the folder's unusable `provenance.json` is not simply another program's."""
    try:
        stored = msgspec.json.decode((folder / PROVENANCE_FILE).read_bytes())
    except OSError:
        return False
    except ValueError:
        return True
    is_ours = isinstance(stored, dict) and (
        stored.get("generator") == Provenance.generator or {"kind", "libraries"} <= {*stored}
    )
    return is_ours or not stored


def _describe_change(name: str, before: object, now: object) -> str:
    option = as_flag(name)
    if name in ("tokenizer", "validation", "chat_template", "from", "general", "parity", "tokens"):
        return option  # Only their fingerprints are stored.
    shown = ["not given" if value in (None, []) else value for value in (before, now)]
    return f"{option} ({shown[0]} there, {shown[1]} now)"
