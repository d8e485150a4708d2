"""Read the sequences of FASTA, FASTQ, GenBank and SMILES files, and nothing else."""

import io
import re
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from operator import itemgetter

from tokenizer_training.corpus.input_file import BLOCK_SIZE, Document, InputFile

# A name line precedes bases or upper-case residues. In an alignment, a row may begin with any
# number of gaps and lower-case insertions.
FASTA_START = (
    r"(?:[#;].*\n|\s)*>.*\n(?:[ACGTUNacgtun]+|(?=[-.a-z\n]*(?:[A-Z][-.a-z*\n]*+){8})[-.A-Za-z*]{15,})"
    r"[ \t]*(?:\n|\Z)"
)
FASTQ_START = r"\s*@.*\n(?:[A-Za-z.]+\n\+|[A-Z.]{1000,}\Z)"
GENBANK_START = r"(?:\S+ +Genetic Sequence Data Bank\n(?:.*\n){1,20})?\s*LOCUS {2,}\S.* (?:bp|aa) "
# HH-suite writes the secondary structure of an alignment as if it were sequences.
_ANNOTATION_NAMES = ">ss_pred", ">ss_conf", ">ss_dssp", ">sa_dssp"
_GENBANK_SPACING = str.maketrans("", "", "0123456789 \t\n")
_RESIDUES = re.compile(r"[A-Za-z*.-]*")
_SMILES_HEADER = re.compile(r"[a-z_]*smiles[a-z_]*|smi|structure|molecule", re.IGNORECASE)
_SMILES_FILE_FIELD = re.compile(r"(?:\[[^\s\]]*\]|[^\s,;])+")
_COULD_BE_SMILES = re.compile(r"[!-~]*[A-Za-z*][!-~]*")
_SMILES = re.compile(r"(?=.*[A-Za-z])(?:\[[^\]]+\]|Br|Cl|[BCNOPSFIbcnops\d%()=#$:/\\.*>~-])++")


def read_fasta(file: InputFile) -> Iterator[Document]:
    """Yield each sequence in blocks, since a chromosome may be too long for memory."""
    for _, group in groupby(_fasta_blocks(file), key=itemgetter(0)):
        blocks = (block for _, block in group)
        if not file.options.skip_bad_records:
            yield filter(None, blocks)
        elif None not in (record := list(blocks)):  # Only its end shows that a record is valid.
            yield filter(None, record)


def _fasta_blocks(file: InputFile) -> Iterator[tuple[int, str | None]]:
    """Yield record numbers with blocks of their sequences. None marks a malformed record."""
    record, line_number, skipped_record = 0, 0, -1
    at_line_start, is_name_line = True, False
    with file.text() as text:
        for block in iter(partial(text.readline, BLOCK_SIZE), ""):
            if at_line_start:
                block = block.lstrip("\ufeff") or "\n"  # Joined files keep their byte order marks.
                line_number += 1
                is_name_line = block[0] in ">;#"
                record += block[0] == ">"
                if block.startswith(_ANNOTATION_NAMES):
                    skipped_record = record
                elif block[0] == ">":
                    yield record, ""
            at_line_start = block[-1] == "\n"
            if is_name_line or record == skipped_record or not (groups := block.split()):
                continue
            # Some tools space the residues in tens. Groups of other lengths are words.
            is_regular = len(groups) == 1 or (
                {*map(len, groups[:-1])} == {10} and len(groups[-1]) <= 10
            )
            if record and is_regular and _RESIDUES.fullmatch(residues := "".join(groups)):
                yield record, residues
                continue
            if record:
                file.bad_record(line_number, f"is not a sequence: {block.strip()[:30]!r}")
            else:
                file.bad_record(line_number, "comes before the first '>' name line")
            skipped_record = record
            yield record, None


def read_fastq(file: InputFile) -> Iterator[str]:
    """Yield the sequence of each FASTQ record."""
    lines = enumerate(map(str.strip, file.lines()), 1)
    problem = ""
    for number, name in lines:
        if name.startswith("@"):
            sequence, problem = _parse_fastq_record(line for _, line in lines)
            if problem:
                file.bad_record(number, f"begins a FASTQ record {problem}")
            else:
                yield sequence
        elif name and not problem:  # The rest of a malformed record is not reported again.
            file.bad_record(number, problem := "should begin a FASTQ record with '@'")


def _parse_fastq_record(lines: Iterator[str]) -> tuple[str, str]:
    """Return the sequence that follows a name line, and the record's problem if it has one."""
    sequence_lines = []
    for line in lines:
        if line.startswith("+"):
            break
        if not _RESIDUES.fullmatch(line):
            return "", "that lacks its '+' line"
        sequence_lines.append(line)
    else:
        return "", "that is cut short"
    # Qualities may begin with '@', so only their count shows where the record ends.
    sequence, qualities = "".join(sequence_lines), 0
    for _ in sequence_lines:
        if qualities < len(sequence):
            qualities += len(next(lines, ""))
    if qualities != len(sequence):
        return "", f"with {len(sequence)} bases but {qualities} quality values"
    return sequence, ""


def read_genbank(file: InputFile) -> Iterator[str]:
    """Yield the sequence of each record in upper case, as GenBank's own FASTA has it."""
    lines, has_records = enumerate(file.lines(), 1), False
    for number, line in lines:
        if line.startswith("LOCUS"):
            sequence, problem = _parse_genbank_record(line for _, line in lines)
            has_records = True
            if problem:
                file.bad_record(number, f"begins a GenBank record {problem}")
            else:
                yield sequence
    if not has_records:
        file.note("no line begins with LOCUS, as a GenBank record does")


def _parse_genbank_record(lines: Iterator[str]) -> tuple[str, str]:
    """Return the sequence that follows a LOCUS line, and the record's problem if it has one."""
    sequence, is_in_sequence = io.StringIO(), False
    for line in lines:
        if line.startswith("//"):
            return sequence.getvalue().upper(), ""
        if is_in_sequence:
            if line.startswith("LOCUS"):
                break
            if not _RESIDUES.fullmatch(residues := line.translate(_GENBANK_SPACING)):
                return "", f"with a line that is not a sequence: {line.strip()[:30]!r}"
            sequence.write(residues)
        is_in_sequence = is_in_sequence or line.startswith("ORIGIN")
    return "", "that is cut short before its closing '//'"


def read_smiles(file: InputFile) -> Iterator[str]:
    """Yield the SMILES field of each line. A line that begins with '#' is a comment."""
    index = None
    for number, line in enumerate(file.lines(), 1):
        if line.startswith("#"):
            continue
        if not (fields := _SMILES_FILE_FIELD.findall(line)):
            yield ""
            continue
        if index is None and not _SMILES.fullmatch(fields[0]):
            if headers := [field for field in fields if _SMILES_HEADER.fullmatch(field)]:
                index = fields.index(headers[0])
                file.note(f"column {headers[0]!r}")
                continue
            if len(fields) > 1 and _SMILES.fullmatch(fields[1]):
                index = 1
                file.note("the SMILES is in the second field")
        index = index or 0
        if index < len(fields) and _COULD_BE_SMILES.fullmatch(fields[index]):
            yield fields[index]
        else:
            start = line.strip()[:30]
            file.bad_record(number, f"has no SMILES string in field {index + 1}: {start!r}")
