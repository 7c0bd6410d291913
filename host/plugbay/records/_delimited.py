"""Splits CSV and TSV text into a grid."""

import csv
import io
import re
from collections import Counter
from dataclasses import replace

from plugbay.errors import RecordsError
from plugbay.records import _bounds
from plugbay.records._file import column_name, quote
from plugbay.records._grid import Grid, Row
from plugbay.records._header import SEARCHED_ROWS, find_header, width
from plugbay.records._schema import Columns
from plugbay_abi import limits

_SEPARATORS = (",", ";", "\t", "|")
_SEP_LINE = re.compile(r'"?sep=([^"\r\n])"?[,;\t ]*(?=[\r\n]|\Z)', re.IGNORECASE)
_SAMPLE_CHARS = 256 * 1024


def csv_layout(text: str, separator: str | None = None) -> tuple[str, int]:
    """The separator, and the number of the row that names the columns, or 0 if there is none."""
    rest, separator = _separated(text, columns := Columns(None), separator)
    grid = _split(rest, separator, SEARCHED_ROWS, strict=False)
    if not grid.rows:
        return separator, 0
    index = find_header(grid, columns).index
    is_wide = 2 * sum(width(row) > 1 for row in grid.rows) > len(grid.rows)
    while is_wide and index + 1 < len(grid.rows) and _is_above_a_table(grid.rows[index]):
        index += 1
    return separator, grid.numbers[index]


def _is_above_a_table(row: Row) -> bool:
    """With no schema to name the columns: a lone cell, or a label and its value."""
    return len(row) == 1 or (width(row) == 2 and [str(c)[-1:] == ":" for c in row[:2]] == [1, 0])


def read_delimited(text: str, columns: Columns) -> Grid:
    text, separator = _separated(text, columns)
    grid = _split(text, separator, limits.RECORDS + SEARCHED_ROWS + 1, strict=True)
    _bounds.check_count(len(grid.rows) - SEARCHED_ROWS)
    return _padded(grid)


def _separated(text: str, columns: Columns, separator: str | None = None) -> tuple[str, str]:
    # The limit is process-wide and its default, 128 KiB, is below what a value may hold.
    csv.field_size_limit(max(csv.field_size_limit(), limits.VALUE_BYTES))
    if declared := _SEP_LINE.match(text):
        return text[declared.end() :], separator or declared[1]
    return text, separator or _separator(text[:_SAMPLE_CHARS], columns)


def _split(text: str, separator: str, most: int, *, strict: bool) -> Grid:
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    rows: list[Row] = []
    numbers = []
    number = 0
    try:
        for number, row in enumerate(reader, 1):
            if "".join(row).strip():
                rows.append(tuple(row))  # unlike lists, these cost the garbage collector nothing
                numbers.append(number)
                if len(rows) == most:
                    break
    except csv.Error as error:
        raise RecordsError(
            "bad_csv",
            f"row {number + 1}: a quoted value is not closed properly ({error})",
            'Put quotes around the whole value, and write each quote inside it as "".',
        ) from None
    return Grid(rows, numbers)


def _separator(sample: str, columns: Columns) -> str:
    scores = {
        separator: _score(_split(sample, separator, SEARCHED_ROWS, strict=False), columns)
        for separator in _SEPARATORS
    }
    best = max(scores.values())
    tied = [separator for separator, score in scores.items() if score == best]
    if len(tied) == 1 or best[-1] == 1:
        return tied[0]
    if "\t" in tied:
        return "\t"
    raise RecordsError(
        "ambiguous_separator",
        f"the columns could be separated by {' or '.join(map(quote, tied))}",
        f"Add a first line such as sep={tied[-1]}",
    )


def _score(grid: Grid, columns: Columns) -> tuple[int, int, int]:
    """Properties that the header names, rows that split alike, and the columns in those rows."""
    header = find_header(grid, columns)
    lengths = Counter(map(len, grid.rows))
    if header.matched:
        length = len(grid.rows[header.index])
        return len(header.matched), lengths[length], length
    alike, length = max(((n, size) for size, n in lengths.items() if size > 1), default=(0, 1))
    splits = length > 1 and (len(grid.rows[header.index]) > 1 or 2 * alike > len(grid.rows))
    return (0, alike, length) if splits else (0, 0, 1)


def _padded(grid: Grid) -> Grid:
    lengths = list(map(len, grid.rows))
    longest = max(lengths, default=0)
    if longest == min(lengths, default=0):
        return grid
    corner = f"{column_name(longest - 1)} in {grid.place(lengths.index(longest))}"
    _bounds.check_area(longest * len(lengths), sum(lengths), corner)
    return replace(grid, rows=[row + ("",) * (longest - len(row)) for row in grid.rows])
