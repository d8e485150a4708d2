"""The table of file formats. A new format is a reader and one entry here."""

import json
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass

from tokenizer_training.corpus.columns import TEXT_COLUMN_NAMES, normalize_name
from tokenizer_training.corpus.formats import (
    columnar,
    delimited,
    json_records,
    plain,
    sequences,
    warc,
    xlsx,
)
from tokenizer_training.corpus.input_file import START_CHARACTERS, Document, InputFile


@dataclass(frozen=True)
class Format:
    """The marks by which to recognise one type of file, and the reader of its documents."""

    read: Callable[[InputFile], Iterable[Document]]
    suffixes: tuple[str, ...] = ()
    has_columns: bool = False
    signature: bytes | None = None
    """A pattern for the first bytes of a binary format. Text formats have none."""
    start: str | None = None
    """A pattern for the start of a text format, by which it is known under any other suffix."""


_FASTA_SUFFIXES = (
    *(".fasta", ".fa", ".fna", ".faa", ".fas", ".ffn", ".fsa", ".mfa", ".pep"),
    *(".a2m", ".a3m", ".afa"),
)
_GENBANK_SUFFIXES = ".gb", ".gbk", ".gbff", ".genbank", ".gp", ".gpff"
FORMATS = {
    "text": Format(plain.read_text, (".txt", ".text", ".md", ".rst")),
    "lines": Format(plain.read_lines),
    "csv": Format(delimited.read_csv, (".csv", ".psv"), True),
    "tsv": Format(delimited.read_tsv, (".tsv", ".tab"), True),
    "json": Format(json_records.read_json, (".json",), True),
    "jsonl": Format(json_records.read_json_lines, (".jsonl", ".ndjson", ".jsonlines"), True),
    "parquet": Format(columnar.read_parquet, (".parquet", ".pq"), True, rb"PAR1\x15"),
    "arrow": Format(columnar.read_arrow, (".arrow", ".feather"), True, rb"ARROW1\0|\xff{4}..\0\0"),
    "xlsx": Format(xlsx.read, (".xlsx", ".xlsm"), True, rb"PK\x03\x04.*xl/(work|_rels|theme)"),
    "fasta": Format(sequences.read_fasta, _FASTA_SUFFIXES, start=sequences.FASTA_START),
    "fastq": Format(sequences.read_fastq, (".fastq", ".fq"), start=sequences.FASTQ_START),
    "genbank": Format(sequences.read_genbank, _GENBANK_SUFFIXES, start=sequences.GENBANK_START),
    "smi": Format(sequences.read_smiles, (".smi", ".smiles")),
    "conllu": Format(plain.read_conllu, (".conllu",), start=plain.CONLLU_START),
    "warc": Format(warc.read, (".warc", ".wet"), signature=warc.SIGNATURE),
    "wikiextractor": Format(plain.read_wikiextractor, start=plain.WIKIEXTRACTOR_START),
}
FORMAT_BY_SUFFIX = {suffix: name for name, format in FORMATS.items() for suffix in format.suffixes}
_SEPARATOR = re.compile(r"[,;\t|]")


def choose_format(file: InputFile) -> str | None:
    """Choose a format by the options, then the suffix, then the content. None means binary."""
    requested = "lines" if file.options.parallel else file.options.format
    name = requested or FORMAT_BY_SUFFIX.get(file.suffix)
    if name and FORMATS[name].signature:
        return name
    for binary_name, format in FORMATS.items():
        if not requested and format.signature and re.match(format.signature, file.head, re.DOTALL):
            return binary_name
    if file.encoding is None:
        return None
    if requested or (name and name != "text"):
        return name
    for text_name, format in FORMATS.items():
        if format.start and re.match(format.start, file.start):
            file.note(f"read as {text_name} (--format text reads it as plain text)")
            return text_name
    # Standard input has no suffix, and Excel and many databases call any export `.txt`.
    return _table_format(file) if file.suffix in ("", ".txt", ".dat", ".seq") else "text"


def _table_format(file: InputFile) -> str:
    start = file.start
    lines = start.lstrip("\n").split("\n", 10)[:10]
    if re.match(r'\{\s*"[^"]*"\s*:', lines[0]):
        with suppress(ValueError, RecursionError):
            # A line that fills the sample is cut short, and so cannot be parsed.
            if len(lines[0]) == START_CHARACTERS or json.loads(lines[0]):
                return "jsonl"
    if not file.suffix and re.match(r'\s*\[\s*(?:\{\s*)?"[^"]*"\s*[:,]', start):
        return "json"
    requested = {normalize_name(name) for name in file.options.requested_columns}
    for line, next_line in zip(lines, [*lines[1:], ""], strict=True):
        cells = [normalize_name(cell.strip('"')) for cell in _SEPARATOR.split(line)]
        if requested & {*cells} or (len(cells) > 1 and any(map(str.isdigit, requested))):
            return "csv"
        is_header = line == lines[0] and {*cells} & {*TEXT_COLUMN_NAMES}
        is_prose = re.search(r"[,;|]\s", line)
        if is_header and not is_prose and 1 < len(cells) <= len(_SEPARATOR.split(next_line)):
            return "csv"
    return "text"
