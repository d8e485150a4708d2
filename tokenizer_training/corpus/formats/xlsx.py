"""Read Excel workbooks, after checking that their cells will fit in memory."""

import datetime
import re
import zipfile
import zlib
from array import array
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import dropwhile
from xml.parsers import expat

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from tokenizer_training.corpus.columns import SAMPLE_ROWS, NoTextColumn, normalize_name
from tokenizer_training.corpus.compression import check_expansion
from tokenizer_training.corpus.formats.tables import Layout, Row, TableHead, is_blank
from tokenizer_training.corpus.input_file import InputFile
from tokenizer_training.errors import UserError

# The last is for a password, or for a method of compression that Python lacks.
_ZIP_ERRORS = zipfile.BadZipFile, zlib.error, EOFError, RuntimeError
MAX_EMPTY_CELLS, MAX_EMPTY_PER_FILLED = 4_000_000, 100
_BYTES_PER_CELL, _BYTES_PER_FILLED_CELL, _BYTES_PER_BYTE = 48, 160, 3
_REMEDY = "save the sheet as CSV"
_REFERENCE = re.compile(r"([A-Za-z]{1,7})([0-9]{1,10})")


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
    columns = {name: normalize_name(layouts[name].text_columns[0].name) for name in layouts}
    return {name: layout for name, layout in layouts.items() if columns[name] == columns[largest]}


def _load_sheets(file: InputFile) -> dict[str, list[Row]]:
    sheets: dict[str, list[Row]] = {}
    try:
        with file.path.open("rb") as stream, zipfile.ZipFile(stream) as archive:
            _check_workbook_size(archive, file.name)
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
    except (*_ZIP_ERRORS, expat.ExpatError, ValueError, CalamineError) as error:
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


def _check_workbook_size(archive: zipfile.ZipFile, name: str) -> None:
    """Raise if the workbook is past a limit, and `MemoryError` if it would not fit in memory."""
    members = archive.infolist()
    compressed_bytes = sum(member.compress_size for member in members)
    check_expansion(name, compressed_bytes, sum(member.file_size for member in members), _REMEDY)
    size = _WorkbookSize(name, compressed_bytes)
    parts = [m for m in members if re.fullmatch(r"(?i)xl[/\\].*\.xml", m.filename)]
    for part in sorted(parts, key=lambda part: "sharedstrings" not in part.filename.lower()):
        parser = expat.ParserCreate()
        parser.StartElementHandler, parser.CharacterDataHandler = size.start, size.characters
        parser.buffer_text, size.is_in_sheet = True, False
        with archive.open(part) as stream:
            while block := stream.read(1 << 16):
                parser.Parse(block)
                size.check()


class _WorkbookSize:
    """A running total of the cells and the text that an XML parser meets."""

    def __init__(self, name: str, compressed_bytes: int) -> None:
        self._name, self._compressed_bytes = name, compressed_bytes
        self._string_bytes = array("q")
        self._tag = self._cell_type = ""
        self._is_in_strings = self.is_in_sheet = False
        self._row = self._column = self._height = self._width = self._earlier_area = 0
        self._far_cell, self._largest_step = (0, 0), 0
        self._filled = self._cell_bytes = self._shared_bytes = 0

    @property
    def _area(self) -> int:
        return self._earlier_area + self._height * self._width

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self._tag = tag = tag.rpartition(":")[2]
        if tag == "c":
            self._cell_type = attributes.get("t", "")
            self._column += 1
            if reference := _REFERENCE.fullmatch(attributes.get("r", "")):
                self._row, self._column = int(reference[2]), _column_number(reference[1])
        elif tag in ("v", "is") and self.is_in_sheet:  # A chart has values too.
            self._filled += 1
            if self._row > self._height or self._column > self._width:
                self._grow()
        elif tag == "row" and self.is_in_sheet:
            self._row, self._column = int(attributes.get("r", self._row + 1)), 0
        elif tag == "si":
            self._string_bytes.append(0)
        elif tag in ("sst", "sheetData"):
            self._is_in_strings, self._earlier_area = tag == "sst", self._area
            self.is_in_sheet = tag == "sheetData"
            self._row = self._height = self._width = 0

    def characters(self, text: str) -> None:
        if self._tag == "v" and self._cell_type == "s":
            if text.strip().isdecimal() and int(text) < len(self._string_bytes):
                self._cell_bytes += self._string_bytes[int(text)]
        elif self._tag in ("t", "v"):
            if self._is_in_strings and self._string_bytes:
                self._string_bytes[-1] += (count := len(text.encode()))
                self._shared_bytes += count
            else:
                self._cell_bytes += len(text.encode())

    def check(self) -> None:
        """Raise if what has been met so far is too large."""
        subject = f"{self._name}, whose cells repeat long texts,"
        check_expansion(subject, self._compressed_bytes, self._cell_bytes, _REMEDY)
        empty = self._area - self._filled
        if empty > max(MAX_EMPTY_CELLS, MAX_EMPTY_PER_FILLED * self._filled):
            row, column = self._far_cell
            raise UserError(
                f"{self._name} has a cell far from the others, in row {row:,} and column "
                f"{column:,}, so it spans {empty:,} empty cells. The limit is "
                f"{MAX_EMPTY_CELLS:,}. Delete that cell, which may be in a hidden sheet."
            )
        cells = _BYTES_PER_CELL * (self._area + len(self._string_bytes))
        cells += _BYTES_PER_FILLED_CELL * self._filled
        text = _BYTES_PER_BYTE * (self._cell_bytes + self._shared_bytes)
        np.empty(cells + text, np.uint8)  # This reserves the memory, but does not touch it.

    def _grow(self) -> None:
        before = self._area
        self._height, self._width = max(self._height, self._row), max(self._width, self._column)
        if self._area - before > self._largest_step:
            self._far_cell, self._largest_step = (self._row, self._column), self._area - before


@cache
def _column_number(letters: str) -> int:
    return sum((ord(c) - ord("A") + 1) * 26**i for i, c in enumerate(reversed(letters.upper())))
