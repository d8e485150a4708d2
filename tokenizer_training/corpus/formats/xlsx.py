"""Excel workbooks."""

import datetime
import zipfile
from collections.abc import Iterator
from itertools import dropwhile

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from tokenizer_training.corpus.columns import NoTextColumn, plain_name
from tokenizer_training.corpus.formats.headers import Row, is_blank
from tokenizer_training.corpus.formats.rows import SAMPLE_ROWS, Layout, find_layout
from tokenizer_training.corpus.input_file import Document, InputFile
from tokenizer_training.corpus.limits import check_expansion
from tokenizer_training.errors import UserError


def read(file: InputFile) -> Iterator[Document]:
    """Every visible sheet that has the text column. The others are named, and left out."""
    sheets = _sheets(file)
    chosen = _layouts(sheets, file) if sheets else {}
    for name, rows in sheets.items():
        if layout := chosen.get(name):
            file.note(f"sheet {name!r}, {layout}")
            yield from (row[layout.column.number - 1] for _, row in layout.data(enumerate(rows)))
        else:
            file.note(f"sheet {name!r} lacks that column, and is left out")


def _layouts(sheets: dict[str, list[Row]], file: InputFile) -> dict[str, Layout]:
    """Unless it was named, the largest sheet decides the column: the others may be notes on it."""
    layouts, failures = {}, {}
    for name, rows in sheets.items():
        where = f"{file.name}, sheet {name!r}" if len(sheets) > 1 else file.name
        try:
            layouts[name] = find_layout(
                [*dropwhile(is_blank, rows)][:SAMPLE_ROWS], file.options, where
            )
        except NoTextColumn as failure:
            failures[name] = failure
    if file.options.column and layouts:
        return layouts
    largest = max(sheets, key=lambda name: sum(len(cell) for row in sheets[name] for cell in row))
    if largest in failures:
        raise failures[largest]
    column = plain_name(layouts[largest].column.name)
    return {name: one for name, one in layouts.items() if plain_name(one.column.name) == column}


def _sheets(file: InputFile) -> dict[str, list[Row]]:
    try:
        with file.path.open("rb") as stream, zipfile.ZipFile(stream) as archive:
            members = archive.infolist()
        check_expansion(
            file.name, sum(m.compress_size for m in members), sum(m.file_size for m in members)
        )
        sheets: dict[str, list[Row]] = {}
        with file.path.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as workbook:
            for sheet in workbook.sheets_metadata:
                if sheet.visible != SheetVisibleEnum.Visible:
                    file.note(f"sheet {sheet.name!r} is hidden, and is left out")
                    continue
                rows = workbook.get_sheet_by_name(sheet.name).to_python(skip_empty_area=False)
                sheets[sheet.name] = [[_cell_text(cell) for cell in row] for row in rows]
    except (zipfile.BadZipFile, CalamineError) as error:
        raise UserError(
            f"{file.name} is damaged, compressed, locked by a password or no workbook ({error}). "
            "Save it again as xlsx or CSV."
        ) from None
    return {name: rows for name, rows in sheets.items() if not all(map(is_blank, rows))}


def _cell_text(cell: object) -> str:
    """As Excel shows it: the workbook stores 5 as 5.0."""
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, datetime.date | datetime.time):
        return cell.isoformat()
    return str(cell)
