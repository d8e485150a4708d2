"""The table of file formats. A new format is a reader and one entry here."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

from tokenizer_training.corpus.columns import USUAL_NAMES, plain_name
from tokenizer_training.corpus.formats import columnar, delimited, jsons, plain, sequences, xlsx
from tokenizer_training.corpus.input_file import Document, InputFile


@dataclass(frozen=True)
class Format:
    read: Callable[[InputFile], Iterator[Document]]
    suffixes: tuple[str, ...] = ()
    has_columns: bool = False
    signature: bytes | None = None
    """How a binary format begins. Text formats have none."""


FORMATS = {
    "text": Format(plain.read_whole, (".txt", ".text", ".md", ".rst")),
    "lines": Format(plain.read_lines),
    "csv": Format(delimited.read_csv, (".csv", ".psv"), True),
    "tsv": Format(delimited.read_tsv, (".tsv", ".tab"), True),
    "json": Format(jsons.read_json, (".json",), True),
    "jsonl": Format(jsons.read_json_lines, (".jsonl", ".ndjson", ".jsonlines"), True),
    "parquet": Format(columnar.read_parquet, (".parquet", ".pq"), True, rb"PAR1\x15"),
    "arrow": Format(columnar.read_arrow, (".arrow", ".feather"), True, rb"ARROW1\0|\xff{4}..\0\0"),
    "xlsx": Format(xlsx.read, (".xlsx", ".xlsm"), True, rb"PK\x03\x04.*xl/(work|_rels|theme)"),
    "fasta": Format(
        sequences.read_fasta,
        (".fasta", ".fa", ".fna", ".faa", ".fas", ".ffn", ".fsa", ".mfa", ".pep"),
    ),
    "fastq": Format(sequences.read_fastq, (".fastq", ".fq")),
    "smi": Format(sequences.read_smiles, (".smi", ".smiles")),
}
_BY_SUFFIX = {suffix: name for name, format in FORMATS.items() for suffix in format.suffixes}
_SEQUENCE_STARTS = {
    "fasta": re.compile(r"\s*>.*\n(?:[ACGTUNacgtun]+|[A-Z*-]{20,})(?:\n|\Z)"),
    "fastq": re.compile(r"\s*@.*\n[A-Za-z.]+(?:\n\+|\Z)"),
}


def named_format(file: InputFile) -> str | None:
    return _BY_SUFFIX.get(file.suffix)


def choose_format(file: InputFile) -> str | None:
    """By the options, the name, and then the content. None means a binary file."""
    asked = "lines" if file.options.parallel else file.options.format
    name = asked or named_format(file)
    if name and FORMATS[name].signature:
        return name
    for binary_name, format in FORMATS.items():
        if format.signature and re.match(format.signature, file.head, re.DOTALL):
            return None if asked else binary_name
    if file.encoding is None:
        return None
    if asked or file.suffix not in ("", ".txt", ".dat", ".seq"):
        return name or "text"
    return _format_by_content(file)


def _format_by_content(file: InputFile) -> str:
    """Standard input has no name, and `.txt` is what Excel and many databases call anything."""
    with file.text() as text:
        start = text.read(1 << 16)
    for name, pattern in _SEQUENCE_STARTS.items():
        if pattern.match(start):
            return name
    first_lines = start.lstrip("\n").split("\n", 10)[:10]
    if _is_json_record(first_lines[0], is_cut=len(first_lines[0]) == 1 << 16):
        return "jsonl"
    if not file.suffix and re.match(r'\s*\[\s*(?:\{\s*)?"[^"]*"\s*[:,]', start):
        return "json"
    wanted = {plain_name(name) for name in file.options.column}
    for line, below in pairwise([*first_lines, ""]):
        cells = [plain_name(cell.strip('"')) for cell in re.split(r"[,;\t|]", line)]
        if wanted & {*cells} or (len(cells) > 1 and any(name.isdigit() for name in wanted)):
            return "csv"
        is_header = (
            len(cells) > 1
            and {*cells} & {*USUAL_NAMES}
            and not any(map(str.isspace, re.findall(r"[,;|](.)", line)))
        )
        if is_header and line == first_lines[0] and len(re.split(r"[,;\t|]", below)) >= len(cells):
            return "csv"
    return "text"


def _is_json_record(line: str, *, is_cut: bool) -> bool:
    if not re.match(r'\{\s*"[^"]*"\s*:', line):
        return False
    try:
        return is_cut or isinstance(json.loads(line), dict)
    except (ValueError, RecursionError):
        return False
