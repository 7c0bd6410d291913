"""Turns a grid into records, column by column."""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass
from itertools import compress
from operator import itemgetter
from typing import Any

from plugbay.errors import RecordsError
from plugbay.records import _bounds, _totals
from plugbay.records._cells import ABSENT, ColumnReader
from plugbay.records._evidence import Ambiguous
from plugbay.records._file import Places, RecordsFile, column_name, quote
from plugbay.records._grid import Cell, CellProblem, Conventions, Grid, Row, is_filled
from plugbay.records._header import SEARCHED_ROWS, find_header, width
from plugbay.records._schema import Columns, Shape


@dataclass(frozen=True)
class _Column:
    position: int
    key: str
    name: str
    shape: Shape
    required: bool


def read_table(grid: Grid, schema: Columns, conventions: Conventions) -> RecordsFile:
    """Read `grid`, whose rows all have the same length."""
    header = _header_index(grid, schema)
    columns = _columns(grid, header, schema, conventions)
    body = _body(grid, header)
    _bounds.check_count(len(body.rows))
    _check_unnamed(grid, header, body)
    _check_above(grid, header, columns, conventions)
    _check_required(grid, header, schema, columns)
    _totals.check_last_row(body)
    records = _records(body, columns, conventions)
    _totals.check_sums(body, records)
    places = Places("row", body.numbers, {each.key: each.name for each in columns}, grid.sheet)
    return RecordsFile(records, places)


def _header_index(grid: Grid, schema: Columns) -> int:
    if not grid.rows:
        raise RecordsError("empty_file", "no cell has a value", "Export the data again.")
    header = find_header(grid, schema)
    if schema.required and not header.matched:
        raise RecordsError(
            "bad_header",
            f"none of the first {SEARCHED_ROWS} rows names a column of the record schema",
            f"Add a header row with {', '.join(map(quote, sorted(schema.required)))}.",
        )
    return header.index


def _columns(grid: Grid, header: int, schema: Columns, conventions: Conventions) -> list[_Column]:
    columns: dict[str, _Column] = {}
    as_text = ColumnReader(Shape(frozenset({"text"})), False, conventions)
    for position, cell in enumerate(grid.rows[header]):
        try:
            heading = as_text.read(cell)
        except CellProblem as problem:
            raise _placed(problem, grid, header, column_name(position)) from None
        if heading is ABSENT:
            continue
        key, name = schema.key(heading), column_name(position, heading)
        if key in columns:
            message = f"{grid.place(header)}: {columns[key].name} and {name} name the same field"
            raise RecordsError("bad_header", message, "Rename or delete one of them.")
        columns[key] = _Column(position, key, name, schema.shape(key), key in schema.required)
    return list(columns.values())


def _body(grid: Grid, header: int) -> Grid:
    """The rows below the header, less the copies of it that paged or joined exports hold."""
    headings = grid.rows[header]
    rows, numbers = grid.rows[header + 1 :], grid.numbers[header + 1 :]
    if width(headings) > 1 and headings in rows:
        kept = [row != headings for row in rows]
        rows, numbers = list(compress(rows, kept)), list(compress(numbers, kept))
    return Grid(rows, numbers, grid.sheet)


def _check_unnamed(grid: Grid, header: int, body: Grid) -> None:
    for position, heading in enumerate(grid.rows[header]):
        if is_filled(heading) or not any(map(is_filled, set(_cells(body, position)))):
            continue
        index = list(map(is_filled, _cells(body, position))).index(True)
        raise RecordsError(
            "bad_header",
            f"{body.place(index)}, {column_name(position)}: a value in a column "
            f"that the header (row {grid.numbers[header]}) does not name",
            "Name or delete the column. In CSV, quote a value that holds the separator. "
            "Leave an empty row below a title.",
        )


def _check_above(grid: Grid, header: int, columns: list[_Column], conventions: Conventions) -> None:
    """Rows above the header are skipped, so none of them may be a record."""
    for index, row in enumerate(grid.rows[:header]):
        if _could_be_record(row, columns, conventions):
            raise RecordsError(
                "bad_header",
                f"{grid.place(index)} looks like a record, but is above the header "
                f"(row {grid.numbers[header]})",
                "Move it below the header, or delete it.",
            )


def _could_be_record(row: Row, columns: list[_Column], conventions: Conventions) -> bool:
    filled = [column for column in columns if is_filled(row[column.position])]
    if len(filled) < 2 or 2 * len(filled) <= len(columns):
        return False
    try:
        for column in filled:
            ColumnReader(column.shape, column.required, conventions).read(row[column.position])
    except CellProblem:
        return False
    return True


def _check_required(grid: Grid, header: int, schema: Columns, columns: list[_Column]) -> None:
    if missing := sorted(set(schema.required) - {column.key for column in columns}):
        raise RecordsError(
            "bad_header",
            f"{grid.place(header)}: no column is headed {', '.join(map(quote, missing))}",
            f"Rename or add one. The headings are {', '.join(quote(c.key) for c in columns[:20])}.",
        )


def _records(body: Grid, columns: list[_Column], conventions: Conventions) -> list[dict[str, Any]]:
    records: list[dict[str, Any]] = [{} for _ in body.rows]
    for column in columns:
        key = column.key
        for record, value in zip(records, _values(body, column, conventions), strict=True):
            if value is not ABSENT:
                record[key] = value
    return records


def _values(body: Grid, column: _Column, conventions: Conventions) -> Iterable[Any]:
    reader = ColumnReader(column.shape, column.required, conventions)
    cells = _cells(body, column.position)
    known: dict[Cell, Any] = dict.fromkeys(cells)
    try:
        for cell in known:
            known[cell] = reader.read(cell)
        for cell, value in known.items():
            if isinstance(value, Ambiguous):
                known[cell] = reader.settle(value)
    except CellProblem as problem:
        raise _placed(problem, body, cells.index(cell), column.name) from None
    found = map(known.__getitem__, cells)
    return map(_unshared, found) if reader.nested else found


def _unshared(value: Any) -> Any:
    return deepcopy(value) if isinstance(value, list | dict) else value


def _cells(body: Grid, position: int) -> list[Cell]:
    return list(map(itemgetter(position), body.rows))


def _placed(problem: CellProblem, grid: Grid, index: int, column: str) -> RecordsError:
    message = f"{grid.place(index)}, {column}: {problem.problem}"
    return RecordsError(problem.code, message, problem.hint)
