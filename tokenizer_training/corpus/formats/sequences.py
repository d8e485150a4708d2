"""FASTA, FASTQ and SMILES lists. Only the sequence is text; names and qualities are not."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from operator import itemgetter

from tokenizer_training.corpus.input_file import PIECE, Document, InputFile

_RESIDUES = re.compile(r"[A-Za-z*.-]*")
_SMILES_HEADER = re.compile(r"[a-z_]*smiles[a-z_]*|smi|structure|molecule", re.IGNORECASE)
_FIELD = re.compile(r"(?:\[[^\s\]]*\]|[^\s,;])+")
_COULD_BE_SMILES = re.compile(r"[!-~]*[A-Za-z*][!-~]*")
_SMILES = re.compile(r"(?=.*[A-Za-z])(?:\[[^\]]+\]|Br|Cl|[BCNOPSFIbcnops\d%()=#$:/\\.*>~-])++")


def read_fasta(file: InputFile) -> Iterator[Document]:
    for _, group in groupby(_fasta_pieces(file), key=itemgetter(0)):
        pieces = (piece for _, piece in group)
        if not file.options.skip_bad_records:
            yield filter(None, pieces)
        elif None not in (held := list(pieces)):  # Only its end shows that a record is sound.
            yield filter(None, held)


def _fasta_pieces(file: InputFile) -> Iterator[tuple[int, str | None]]:
    """Record numbers with pieces of their sequences, since a chromosome may be one line.

    None marks a malformed record.
    """
    record = number = 0
    at_line_start, is_name, spoiled = True, False, -1
    with file.text() as text:
        for piece in iter(partial(text.readline, PIECE), ""):
            if at_line_start:
                number += 1
                is_name = piece[0] in ">;"
                if piece[0] == ">":
                    record += 1
                    yield record, ""
            at_line_start = piece[-1] == "\n"
            if is_name or record == spoiled or not (blocks := piece.split()):
                continue
            # Some tools space the residues in tens. Other blocks are words.
            is_even = len(blocks) == 1 or (
                {*map(len, blocks[:-1])} == {10} and len(blocks[-1]) <= 10
            )
            if record and is_even and _RESIDUES.fullmatch(residues := "".join(blocks)):
                yield record, residues
            else:
                wrong = f"is not a sequence: {piece.strip()[:30]!r}"
                file.bad_record(number, wrong if record else "comes before the first '>' name line")
                spoiled = record
                yield record, None


def read_fastq(file: InputFile) -> Iterator[Document]:
    lines = ((number, line.strip()) for number, line in enumerate(file.lines(), 1))
    is_lost = False
    for number, name in lines:
        if not name:
            continue
        if not name.startswith("@"):
            if not is_lost:
                file.bad_record(number, "should begin a FASTQ record with '@'")
            is_lost = True
            continue
        sequence, problem = _fastq_record(line for _, line in lines)
        is_lost = bool(problem)
        if problem:
            file.bad_record(number, f"begins a FASTQ record {problem}")
        else:
            yield sequence


def _fastq_record(lines: Iterator[str]) -> tuple[str, str]:
    """The sequence that follows a name, and what is wrong with the record, if anything."""
    parts = []
    for line in lines:
        if line.startswith("+"):
            break
        if not _RESIDUES.fullmatch(line):
            return "", "that lacks its '+' line"
        parts.append(line)
    else:
        return "", "that is cut short"
    # Qualities may begin with '@', so only their count shows where the record ends.
    sequence, qualities = "".join(parts), 0
    for _ in parts:
        if qualities < len(sequence):
            qualities += len(next(lines, ""))
    if qualities != len(sequence):
        return "", f"with {len(sequence)} bases but {qualities} quality values"
    return sequence, ""


def read_smiles(file: InputFile) -> Iterator[Document]:
    """One field of each line. No molecule begins with '#', so such a line is a comment."""
    place = None
    for number, line in enumerate(file.lines(), 1):
        if line.startswith("#"):
            continue
        if not (fields := _FIELD.findall(line)):
            yield ""
            continue
        if place is None:
            named = [i for i, field in enumerate(fields) if _SMILES_HEADER.fullmatch(field)]
            is_name_first = not _SMILES.fullmatch(fields[0]) and any(
                map(_SMILES.fullmatch, fields[1:2])
            )
            place = int(is_name_first)
            if named and not _SMILES.fullmatch(fields[0]):
                place = named[0]
                file.note(f"column {fields[place]!r}")
                continue
            if is_name_first:
                file.note("the SMILES is in the second field")
        smiles = "".join(fields[place : place + 1])
        if _COULD_BE_SMILES.fullmatch(smiles):
            yield smiles
        else:
            file.bad_record(
                number, f"has no SMILES string in field {place + 1}: {line.strip()[:30]!r}"
            )
