"""Picks the sheet of an xlsx workbook that holds the records, and reads it into a grid."""

import io
import zlib
from bisect import bisect_right
from collections.abc import Iterable
from typing import Any
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ExpatError
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from plugbay.errors import RecordsError
from plugbay.records import _bounds
from plugbay.records._file import column_name, quote
from plugbay.records._grid import Broken, Cell, Flag, Formatted, Grid, is_filled
from plugbay.records._header import find_header
from plugbay.records._schema import Columns
from plugbay.records._survey import Parts, Survey

# zipfile raises RuntimeError for a password and for an unknown compression method.
_ZIP_DAMAGE = (BadZipFile, zlib.error, EOFError, OSError, RuntimeError)
_PART_DAMAGE = (CalamineError, ExpatError, ParseError, LookupError, ValueError, OverflowError)
_MERGED = Broken(
    "the cell is merged with the one above", "Unmerge the cells and give each row its own value."
)


def read_workbook(data: bytes, sheet: str | None, columns: Columns) -> Grid:
    try:
        with ZipFile(io.BytesIO(data)) as archive:
            # zipfile unpacks the other methods with no bound on memory.
            if {part.compress_type for part in archive.infolist()} - {ZIP_STORED, ZIP_DEFLATED}:
                raise BadZipFile("it is compressed with a method other than deflate")
            unpacked = sum(part.file_size for part in archive.infolist())
            _bounds.check_bytes(unpacked, "the unpacked workbook")
            grids = _grids(data, Parts(archive), sheet)
    except (*_ZIP_DAMAGE, *_PART_DAMAGE) as error:
        raise RecordsError(
            "bad_workbook",
            f"the file is damaged or is not an xlsx workbook ({error})",
            "Save it again as xlsx or CSV.",
        ) from None
    return _choose([grid for grid in grids if grid.rows], columns)


def _grids(data: bytes, shared: Parts, wanted: str | None) -> list[Grid]:
    with CalamineWorkbook.from_filelike(io.BytesIO(data)) as book:
        sheets = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
        if wanted is None:
            names = [each.name for each in sheets if each.visible == SheetVisibleEnum.Visible]
        else:
            names = [_named(wanted, [each.name for each in sheets])]
        surveys = {name: Survey(shared, name) for name in names}
        _check_sizes(surveys)
        return [
            _grid(book.get_sheet_by_name(name, load_merged_cells=True), survey, len(sheets) > 1)
            for name, survey in surveys.items()
        ]


def _named(wanted: str, names: list[str]) -> str:
    for name in sorted(names, key=lambda name: name != wanted):
        if name.strip().casefold() == wanted.strip().casefold():
            return name
    message = f"the workbook has no sheet {quote(wanted)}"
    raise RecordsError("unknown_sheet", message, _sheet_hint(names))


def _sheet_hint(names: Iterable[str | None]) -> str:
    return f"Pass --sheet with one of {', '.join(quote(name or '') for name in names)}."


def _check_sizes(surveys: dict[str, Survey]) -> None:
    # A shared string is stored once, but copied into every cell that uses it.
    _bounds.check_bytes(sum(each.shared_chars for each in surveys.values()), "the workbook's text")
    for name, survey in surveys.items():
        rows = survey.last_row + 1
        corner = f"row {rows} and {column_name(survey.last_column)} of sheet {quote(name)}"
        spare = _bounds.SPARE_CELLS // len(surveys)
        _bounds.check_area(rows * (survey.last_column + 1), survey.cells, corner, spare)


def _grid(sheet: CalamineSheet, survey: Survey, one_of_several: bool) -> Grid:
    cells = _cells(sheet, survey)
    kept = [index for index, row in enumerate(cells) if any(map(is_filled, row))]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        below = bisect_right(kept, top)
        covers_a_row = below < len(kept) and kept[below] <= bottom
        if covers_a_row and any(map(is_filled, cells[top][left : left + 1])):
            cells[kept[below]][left] = _MERGED
    rows = [tuple(cells[index]) for index in kept]
    return Grid(rows, [index + 1 for index in kept], sheet.name if one_of_several else None)


def _cells(sheet: CalamineSheet, survey: Survey) -> list[list[Cell]]:
    raw = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    cells = [list(map(_cell, row)) for row in raw]
    # calamine leaves out the edge rows and columns that hold only formulas with no result.
    cells += [[] for _ in range(survey.last_row + 1 - len(cells))]
    for padded in cells:
        padded += [""] * (survey.last_column + 1 - len(padded))
    for (row, column), code in survey.formats.items():
        if isinstance(number := cells[row][column], float):
            cells[row][column] = Formatted(number, code)
    for (row, column), broken in survey.broken.items():
        cells[row][column] = broken
    return cells


def _cell(value: Any) -> Cell:
    kind = type(value)
    if kind is CellError:
        return Broken(f"the cell holds the error {value.value}", "Correct it or clear it.")
    if kind is bool:
        return Flag(value)
    cell: Cell = float(value) if kind is int else value
    return cell


def _choose(grids: list[Grid], columns: Columns) -> Grid:
    if not grids:
        return Grid([], [])
    matches = [find_header(grid, columns).matched for grid in grids]
    best = max(map(len, matches))
    fitting = [
        grid
        for grid, matched in zip(grids, matches, strict=True)
        if not best or 2 * len(matched) > best or (columns.required and matched >= columns.required)
    ]
    if len(fitting) > 1:
        message = f"{len(fitting)} sheets could hold the records"
        raise RecordsError("ambiguous_sheet", message, _sheet_hint(grid.sheet for grid in fitting))
    return fitting[0]
