"""List the files that a path, folder or glob names, and read their documents."""

import glob
import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from tokenizer_training.corpus.compression import format_suffix
from tokenizer_training.corpus.formats import FORMAT_BY_SUFFIX, FORMATS, choose_format
from tokenizer_training.corpus.formats.plain import find_markup
from tokenizer_training.corpus.input_file import (
    HEAD_BYTES,
    Document,
    FileShard,
    InputFile,
    ReadNotes,
)
from tokenizer_training.corpus.options import ReadOptions
from tokenizer_training.errors import UserError
from tokenizer_training.parsing import missing_path_error
from tokenizer_training.store.provenance import read_provenance

_CODE_SUFFIXES = {
    *(".py", ".js", ".jsx", ".ts", ".tsx", ".vue", ".c", ".h", ".cc", ".cpp", ".hpp", ".cs", ".go"),
    *(".rs", ".java", ".kt", ".scala", ".swift", ".rb", ".php", ".sh", ".lua", ".jl", ".r", ".sql"),
}


@dataclass
class Listing:
    """The files that one CORPUS argument names."""

    root: Path
    files: list[Path] = field(default_factory=list)
    skipped: list[tuple[str, str]] = field(default_factory=list)
    """The short name of each skipped file, with the reason."""
    file_argument: str | None = None
    """The argument, if it names a single file. A binary file is then an error, and not skipped."""
    has_code: bool = False
    is_mostly_code: bool = False
    """With `has_code`, it decides how JSON is read. A shard has both from its whole listing."""
    shard: FileShard = field(default_factory=FileShard)
    """The part to read, if the only file is a large one."""

    def short_name(self, path: Path) -> str:
        """Return the path relative to the root, as valid Unicode."""
        return os.fsencode(path.relative_to(self.root)).decode(errors="backslashreplace")

    def input_file(self, path: Path, options: ReadOptions, notes: ReadNotes) -> InputFile:
        """Return one of the files, ready for a format's reader."""
        suffix, name = format_suffix(path.name), self.file_argument or str(path)
        is_vouched_for = self.file_argument and (options.encoding or not suffix)
        is_text = bool(suffix in FORMAT_BY_SUFFIX or is_vouched_for)
        return InputFile(path, name, self.short_name(path), options, notes, is_text, self.shard)


def list_files(argument: str) -> Listing:
    """List the files. An existing path is never a pattern: `data[1].txt` is not `data1.txt`."""
    path = Path(argument).expanduser()
    if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
        return Listing(path.parent, [path], file_argument=argument)
    if os.path.isdir(path):  # noqa: PTH112
        root, matches = path, [str(path)]
    elif any(wildcard in argument for wildcard in "*?["):
        matches = sorted(glob.glob(_glob_pattern(path), recursive=True))  # noqa: PTH207
        if not matches:
            raise UserError(f"{argument}: no such file, and none matches it as a pattern.")
        root = Path(os.path.commonpath([Path(match).parent for match in matches]))
    else:
        raise missing_path_error(argument)
    listing, visited = Listing(root), set[Path]()
    for match in matches:
        _add_recursively(Path(match), listing, visited)
    suffixes = [format_suffix(path.name) for path in listing.files]
    code_files = sum(suffix in _CODE_SUFFIXES for suffix in suffixes)
    listing.has_code = code_files > 0
    listing.is_mostly_code = code_files > 3 * suffixes.count(".json")
    return listing


def read_files(
    listing: Listing, options: ReadOptions, notes: ReadNotes
) -> Iterator[Iterable[Document]]:
    """Yield the documents of each file in turn."""
    for name, reason in listing.skipped:
        notes.add(name, f"skipped ({reason})")
    notes.unread_files.extend(map(listing.short_name, listing.files))
    for path in listing.files:
        file = listing.input_file(path, options, notes)
        format, suffix_format = choose_format(file), FORMAT_BY_SUFFIX.get(file.suffix)
        if format is None:
            if listing.file_argument:
                raise file.binary_error()
            file.note("skipped (binary)")
            notes.unread_files.popleft()
            continue
        is_guessed_json = format == "json" and not (options.format or options.requested_columns)
        if is_guessed_json and (
            listing.is_mostly_code or (listing.has_code and _is_json_settings(file))
        ):
            file.note("read as plain text, like the source code around it")
            format = "text"
        elif format != (options.format or suffix_format or "text") and not options.parallel:
            file.note(f"read as {format}, by its content (--format overrides this)")
        elif format == "text" and not options.format and (markup := find_markup(file)):
            file.note(f"{markup}, read as plain text, so its markup is included")
        if options.requested_columns and not FORMATS[format].has_columns:
            flag = "--join" if options.join else "--column"
            file.note(f"read as {format}, which has no columns for {flag} to choose from")
        yield FORMATS[format].read(file)
        notes.unread_files.popleft()


def _glob_pattern(path: Path) -> str:
    """Return a pattern that takes existing folders literally, and the suffix in any letter case."""
    existing = next(parent for parent in path.parents if os.path.isdir(parent))  # noqa: PTH112
    pattern = os.path.join(glob.escape(str(existing)), path.relative_to(existing))  # noqa: PTH118
    suffix = match[0] if (match := re.search(r"\.[A-Za-z0-9]+$", pattern)) else ""
    any_case = "".join(f"[{c.lower()}{c.upper()}]" if c.isalpha() else c for c in suffix)
    return pattern.removesuffix(suffix) + any_case


def _is_json_settings(file: InputFile) -> bool:
    """Return whether the file is a small object, such as package.json, with no list of records."""
    is_lone_object = re.match(rb"\s*\{(?!.*(\[\s*\{|\}\s*\{))", file.head, re.DOTALL)
    return len(file.head) < HEAD_BYTES and bool(is_lone_object)


def _add_recursively(path: Path, listing: Listing, visited: set[Path]) -> None:
    if (real_path := Path(os.path.realpath(path))) in visited:
        return
    visited.add(real_path)
    if path.is_file():
        listing.files.append(path)
    elif not path.is_dir():
        listing.skipped.append((listing.short_name(path), "not a regular file"))
    elif shards := _saved_dataset_shards(path):
        listing.files.extend(shards)
    else:
        for child in sorted(path.iterdir()):
            # Office marks an open workbook with a hidden file whose name begins with ~$.
            if child.name.startswith((".", "~$")) or child.name == "__MACOSX":
                listing.skipped.append((listing.short_name(child), "hidden"))
            elif child.is_dir() and read_provenance(child):
                listing.skipped.append((listing.short_name(child), "subwordlab's own output"))
            else:
                _add_recursively(child, listing, visited)


def _saved_dataset_shards(folder: Path) -> list[Path]:
    """Return the Arrow files of a `save_to_disk` folder, without the caches that `map` leaves."""
    try:
        if (folder / "dataset_dict.json").is_file():
            splits = json.loads((folder / "dataset_dict.json").read_bytes())["splits"]
            return [shard for split in splits for shard in _saved_dataset_shards(folder / split)]
        state = json.loads((folder / "state.json").read_bytes())
        return [folder / shard["filename"] for shard in state["_data_files"]]
    except (OSError, ValueError, KeyError, TypeError):
        return []


def read_lines(file: Path) -> list[str]:
    """Return the lines of a text file or the records of a table, up to the last that has text."""
    is_text = FORMAT_BY_SUFFIX.get(format_suffix(file.name), "text") == "text"
    options = ReadOptions(parallel=is_text, separator="none")
    (documents,) = map(list, read_files(list_files(str(file)), options, ReadNotes(options)))
    lines = ["".join(document) for document in documents]
    while lines and not lines[-1].strip():
        lines.pop()
    return lines
