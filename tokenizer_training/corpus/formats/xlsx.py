"""Excel workbooks."""

import datetime
import zipfile
from collections.abc import Iterator

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from tokenizer_training.corpus.columns import USUAL_NAMES, NoTextColumn, plain_name
from tokenizer_training.corpus.formats.rows import SAMPLE_ROWS, Layout, Row, find_layout, is_blank
from tokenizer_training.corpus.input_file import Document, InputFile
from tokenizer_training.corpus.limits import check_expansion
from tokenizer_training.errors import UserError


def read(file: InputFile) -> Iterator[Document]:
    """Every visible sheet that has the text column. The others are named, and left out."""
    sheets = _sheets(file)
    layouts: dict[str, Layout] = {}
    failures: list[tuple[int, NoTextColumn]] = []
    for name, rows in sheets.items():
        if sample := [row for row in rows if not is_blank(row)][:SAMPLE_ROWS]:
            where = f"{file.name}, sheet {name!r}" if len(sheets) > 1 else file.name
            try:
                layouts[name] = find_layout(sample, file.options, where)
            except NoTextColumn as failure:
                failures.append((len(rows), failure))
    named = {
        name: layout
        for name, layout in layouts.items()
        if file.options.column or plain_name(layout.column.name) in USUAL_NAMES
    }
    # A sheet of notes must not stand in for a larger one whose column is unclear.
    largest = max(layouts, key=lambda name: len(sheets[name]), default=None)
    if failures and not named:
        size, largest_failure = max(failures, key=lambda failure: failure[0])
        if largest is None or size >= len(sheets[largest]):
            raise largest_failure
    if largest is None:
        return
    like_largest = {
        name: layout
        for name, layout in layouts.items()
        if layout.column.name == layouts[largest].column.name
    }
    chosen = named or like_largest
    for name, rows in sheets.items():
        if layout := chosen.get(name):
            file.remark(f"sheet {name!r}, {layout}")
            yield from (row[layout.column.number - 1] for _, row in layout.data(enumerate(rows)))
        elif rows:
            file.remark(f"sheet {name!r} lacks that column, and is left out")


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
                    file.remark(f"sheet {sheet.name!r} is hidden, and is left out")
                    continue
                rows = workbook.get_sheet_by_name(sheet.name).to_python(skip_empty_area=False)
                sheets[sheet.name] = [[_cell_text(cell) for cell in row] for row in rows]
    except (zipfile.BadZipFile, CalamineError) as error:
        raise UserError(
            f"{file.name} is damaged, locked by a password or not an xlsx workbook ({error}). "
            "Save it again as xlsx or CSV."
        ) from None
    return sheets


def _cell_text(cell: object) -> str:
    """As Excel shows it: the workbook stores 5 as 5.0."""
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, datetime.date | datetime.time):
        return cell.isoformat()
    return str(cell)
