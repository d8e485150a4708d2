"""This module reads CSV and TSV. Every cell stays text: none becomes a number or a null."""

from collections.abc import Iterator

from tokenizer_training.corpus.formats.csv_dialect import find_dialect
from tokenizer_training.corpus.formats.csv_records import Dialect, parse_records, read_head
from tokenizer_training.corpus.formats.tables import Row, is_blank
from tokenizer_training.corpus.input_file import InputFile
from tokenizer_training.formatting import pluralize

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}


def read_csv(file: InputFile, separators: str = ",;\t|") -> Iterator[str]:
    """Yield the text column of a delimited file. `separators` has the likeliest first."""
    dialect = find_dialect(file, separators)
    head = read_head(file, dialect)
    if not head.rows:
        yield from ("" for _ in _numbered_rows(file, dialect))
        return
    layout = head.find_layout(file.options, file.name)
    separator_name = _SEPARATORS.get(dialect.separator)
    quoting = ", quoted with '" if dialect.quote == "'" else ""
    file.note(
        f"separated by {separator_name}{quoting}, {layout}" if separator_name else str(layout)
    )
    width, spills = layout.width, list[int]()
    expected = (
        f"the header has {layout.header_width}"
        if layout.has_header
        else f"the other rows have {width}"
    )
    try:
        for line_number, cells in layout.data_rows(_numbered_rows(file, dialect)):
            if len(cells) >= width and is_blank(cells[max(width, layout.header_width) :]):
                if len(cells) > width and not is_blank(cells[width:]):
                    spills.append(line_number)
                yield from layout.texts(cells, file.notes.turns)
            elif is_blank(cells):
                yield ""
            else:
                advice = (
                    "; text that holds the separator needs quotes" if len(cells) > width else ""
                )
                file.bad_record(
                    line_number, f"has {pluralize(len(cells), 'cell')} where {expected}{advice}"
                )
    finally:  # With --max-bytes, the reading may end early.
        if spills:
            rows = "1 row spills" if len(spills) == 1 else f"{len(spills):,} rows spill"
            file.note(
                f"{rows} into the unnamed columns, which are left out (first in line {spills[0]})"
            )


def read_tsv(file: InputFile) -> Iterator[str]:
    """Yield the text column of a delimited file whose separator is probably a tab."""
    return read_csv(file, "\t,;|")


def _numbered_rows(file: InputFile, dialect: Dialect) -> Iterator[tuple[int, Row]]:
    for record in parse_records(file, dialect):
        if record.error:
            problem = "has a quote that is not closed where its cell ends"
            if f"\\{dialect.quote}" in record.lines[0]:
                problem += "; CSV doubles a quote inside a cell, and does not put \\ before it"
            file.bad_record(record.line_number, problem)
        else:
            yield record.line_number, record.cells
