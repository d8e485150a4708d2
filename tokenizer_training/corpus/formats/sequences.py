"""FASTA, FASTQ and SMILES lists. Only the sequence is text; names and qualities are not."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from operator import itemgetter

from tokenizer_training.corpus.input_file import PIECE, Document, InputFile

_RESIDUES = re.compile(r"[A-Za-z*.-]*")
_SMILES_HEADER = re.compile(r"[a-z_]*smiles[a-z_]*|smi|structure|molecule", re.IGNORECASE)
_SMILES = re.compile(r"[A-Za-z*\[(][!-+\--:<-~]*|[!-~]*\[[!-~]*")


def read_fasta(file: InputFile) -> Iterator[Document]:
    for _, pieces in groupby(_fasta_pieces(file), key=itemgetter(0)):
        yield (piece for _, piece in pieces)


def _fasta_pieces(file: InputFile) -> Iterator[tuple[int, str]]:
    """Record numbers with pieces of their sequences: a chromosome may be one line."""
    record = number = 0
    at_line_start, is_name = True, False
    with file.text() as text:
        for piece in iter(partial(text.readline, PIECE), ""):
            if at_line_start:
                number += 1
                is_name = piece[0] in ">;"
                if piece[0] == ">":
                    record += 1
                    yield record, ""
            at_line_start = piece[-1] == "\n"
            if is_name or not (residues := "".join(piece.split())):
                continue
            if not record:
                file.bad_record(number, "comes before the first '>' name line")
            elif not _RESIDUES.fullmatch(residues):
                file.bad_record(number, f"is not a sequence: {piece.strip()[:30]!r}")
            else:
                yield record, residues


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
    """The first field of each line. No molecule begins with '#', so such a line is a comment."""
    is_first = True
    for number, line in enumerate(file.lines(), 1):
        smiles = next(iter(line.split(maxsplit=1)), "")
        if smiles.startswith("#"):
            continue
        if is_first and _SMILES_HEADER.fullmatch(smiles):
            file.remark("its header line is left out")
        elif not smiles or _SMILES.fullmatch(smiles):
            yield smiles
        else:
            file.bad_record(number, f"does not begin with a SMILES string: {smiles[:30]!r}")
        is_first = is_first and not smiles
