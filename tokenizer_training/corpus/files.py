"""From a file, folder or glob to the documents in its files."""

import glob
import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from tokenizer_training.corpus.formats import FORMATS, choose_format, named_format
from tokenizer_training.corpus.input_file import Document, InputFile
from tokenizer_training.corpus.notes import ReadNotes
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.errors import UserError
from tokenizer_training.parsing import missing_path_error
from tokenizer_training.store.provenance import read_provenance

_CODE_SUFFIXES = {
    *(".py", ".js", ".jsx", ".ts", ".tsx", ".c", ".h", ".cc", ".cpp", ".hpp", ".cs", ".go", ".rs"),
    *(".java", ".kt", ".scala", ".swift", ".rb", ".php", ".sh", ".lua", ".jl", ".r", ".sql"),
    ".vue",
}


@dataclass
class Listing:
    root: Path
    files: list[Path] = field(default_factory=list)
    skipped: list[tuple[str, str]] = field(default_factory=list)
    """Short names, each with the reason."""
    argument: str | None = None
    """Of a file that was asked for by name. If it is binary, that is an error and not a skip."""

    def short_name(self, path: Path) -> str:
        return os.fsencode(path.relative_to(self.root)).decode(errors="backslashreplace")

    def skip(self, path: Path, reason: str) -> None:
        self.skipped.append((self.short_name(path), reason))


def list_files(argument: str) -> Listing:
    """An existing path means itself, so that `data[1].txt` never reads `data1.txt`."""
    path = Path(argument).expanduser()
    if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
        return Listing(path.parent, [path], argument=argument)
    if os.path.isdir(path):  # noqa: PTH112
        root, matches = path, [str(path)]
    elif any(mark in argument for mark in "*?["):
        matches = sorted(glob.glob(_pattern(path), recursive=True))  # noqa: PTH207
        if not matches:
            raise UserError(f"{argument}: no such file, and none matches it as a pattern.")
        root = Path(os.path.commonpath([Path(match).parent for match in matches]))
    else:
        raise missing_path_error(argument)
    listing, visited = Listing(root), set[Path]()
    for match in matches:
        _add(Path(match), listing, visited)
    return listing


def read_files(
    listing: Listing, options: ReadOptions, notes: ReadNotes
) -> Iterator[Iterator[Document]]:
    """The documents of each file."""
    for name, reason in listing.skipped:
        notes.add(name, f"skipped ({reason})")
    files = [
        InputFile(path, listing.argument or str(path), listing.short_name(path), options, notes)
        for path in listing.files
    ]
    code = sum(file.suffix in _CODE_SUFFIXES for file in files)
    json_files = sum(file.suffix == ".json" for file in files)
    files.reverse()
    while files:
        file = files.pop()
        is_vouched_for = listing.argument and (options.encoding or not file.suffix)
        file.expects_text = bool(named_format(file) or is_vouched_for)
        format = choose_format(file)
        if format is None:
            if listing.argument:
                raise file.binary_error()
            file.note("skipped (binary)")
            continue
        if (
            format == "json"
            and not (options.format or options.column)
            and (code > 3 * json_files or (code and _is_settings(file)))
        ):
            file.note("read as plain text, like the source code around it")
            format = "text"
        elif format != (options.format or named_format(file) or "text") and not options.parallel:
            file.note(f"read as {format}, by its content (--format overrides this)")
        if options.column and not FORMATS[format].has_columns:
            file.note(f"read as {format}, which has no columns for --column to choose from")
        yield FORMATS[format].read(file)


def _pattern(path: Path) -> str:
    """Its folders that exist mean themselves, and its extension matches in any letter case."""
    existing = next(parent for parent in path.parents if os.path.isdir(parent))  # noqa: PTH112
    pattern = os.path.join(glob.escape(str(existing)), path.relative_to(existing))  # noqa: PTH118
    return re.sub(
        r"\.[A-Za-z0-9]+$",
        lambda m: re.sub("[a-z]", lambda c: f"[{c[0]}{c[0].upper()}]", m[0].lower()),
        pattern,
    )


def _is_settings(file: InputFile) -> bool:
    """A small object, such as package.json, that holds no list of records."""
    return len(file.head) < 8192 and bool(
        re.match(rb"\s*\{(?!.*(\[\s*\{|\}\s*\{))", file.head, re.DOTALL)
    )


def _add(path: Path, listing: Listing, visited: set[Path]) -> None:
    real = Path(os.path.realpath(path))
    if real in visited:
        return
    visited.add(real)
    if path.is_file():
        listing.files.append(path)
    elif not path.is_dir():
        listing.skip(path, "not a regular file")
    elif shards := _saved_data_set(path):
        listing.files.extend(shards)
    else:
        for child in sorted(path.iterdir()):
            # Office marks an open workbook with a hidden file whose name begins with ~$.
            if child.name.startswith((".", "~$")) or child.name == "__MACOSX":
                listing.skip(child, "hidden")
            elif child.is_dir() and read_provenance(child):
                listing.skip(child, "subwordlab's own output")
            else:
                _add(child, listing, visited)


def _saved_data_set(folder: Path) -> list[Path]:
    """The Arrow files of a `save_to_disk` folder, without the caches that `map` leaves there."""
    try:
        if (folder / "dataset_dict.json").is_file():
            splits = json.loads((folder / "dataset_dict.json").read_bytes())["splits"]
            return [shard for split in splits for shard in _saved_data_set(folder / split)]
        state = json.loads((folder / "state.json").read_bytes())
        return [folder / shard["filename"] for shard in state["_data_files"]]
    except (OSError, ValueError, KeyError, TypeError):
        return []
