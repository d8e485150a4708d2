"""Read Excel workbooks."""

import datetime
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from itertools import dropwhile
from xml.parsers.expat import ExpatError

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from tokenizer_training.corpus.columns import SAMPLE_ROWS, NoTextColumn, normalize_name
from tokenizer_training.corpus.formats.tables import Layout, Row, TableHead, is_blank
from tokenizer_training.corpus.formats.xlsx_size import check_workbook_size
from tokenizer_training.corpus.input_file import InputFile
from tokenizer_training.errors import UserError

# The last is for a password, or for a method of compression that Python lacks.
_ZIP_ERRORS = zipfile.BadZipFile, zlib.error, EOFError, RuntimeError


def read(file: InputFile) -> Iterator[str]:
    """Yield the text column of every visible sheet that has it, and note the other sheets."""
    sheets = _load_sheets(file)
    layouts = _find_layouts(sheets, file) if sheets else {}
    for name, rows in sheets.items():
        if layout := layouts.get(name):
            file.note(f"sheet {name!r}, {layout}")
            for _, row in layout.data_rows(enumerate(rows)):
                yield from [""] if is_blank(row) else layout.texts(row, file.notes.turns)
        else:
            file.note(f"sheet {name!r} lacks that column, and is left out")


def _find_layouts(sheets: dict[str, list[Row]], file: InputFile) -> dict[str, Layout]:
    layouts, errors = {}, {}
    for name, rows in sheets.items():
        location = f"{file.name}, sheet {name!r}" if len(sheets) > 1 else file.name
        head = TableHead([*dropwhile(is_blank, rows)][:SAMPLE_ROWS])
        try:
            layouts[name] = head.find_layout(file.options, location)
        except NoTextColumn as error:
            errors[name] = error
    if file.options.requested_columns and layouts:
        return layouts
    # Without --column the largest sheet decides, since the others may only be notes on it.
    largest = max(sheets, key=lambda name: sum(len(cell) for row in sheets[name] for cell in row))
    if largest in errors:
        raise errors[largest]
    columns = {
        name: normalize_name(layout.text_columns[0].name) for name, layout in layouts.items()
    }
    return {name: layout for name, layout in layouts.items() if columns[name] == columns[largest]}


def _load_sheets(file: InputFile) -> dict[str, list[Row]]:
    sheets: dict[str, list[Row]] = {}
    try:
        with file.path.open("rb") as stream, zipfile.ZipFile(stream) as archive:
            check_workbook_size(archive, file.name)
        with file.path.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as workbook:
            for sheet in workbook.sheets_metadata:
                if sheet.visible != SheetVisibleEnum.Visible:
                    file.note(f"sheet {sheet.name!r} is hidden, and is left out")
                    continue
                rows = workbook.get_sheet_by_name(sheet.name).to_python(skip_empty_area=False)
                sheets[sheet.name] = [*map(_row_text, rows)]
    except MemoryError:
        raise UserError(
            f"{file.name} does not fit in memory, as a workbook must. Save the sheet as CSV."
        ) from None
    except (*_ZIP_ERRORS, ExpatError, ValueError, CalamineError) as error:
        raise UserError(
            f"{file.name} is damaged, compressed, locked by a password or not a workbook "
            f"({error}). Save it again as xlsx or CSV."
        ) from None
    return {name: rows for name, rows in sheets.items() if not all(map(is_blank, rows))}


def _row_text(row: Sequence[object]) -> Row:
    return () if row.count("") == len(row) else [*map(_cell_text, row)]


def _cell_text(cell: object) -> str:
    """Return the cell as Excel shows it: the workbook stores 5 as 5.0."""
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, datetime.date | datetime.time):
        return cell.isoformat()
    return str(cell)
