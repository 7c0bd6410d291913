"""Finds the row that names the columns."""

from dataclasses import dataclass

from plugbay.records._grid import Grid, Row, is_filled
from plugbay.records._schema import Columns

SEARCHED_ROWS = 100


@dataclass(frozen=True)
class Header:
    index: int
    matched: frozenset[str]


def find_header(grid: Grid, columns: Columns) -> Header:
    """The first row that names the most properties or, if none names any, the table's top."""
    rows = grid.rows[:SEARCHED_ROWS]
    matches = [_matched(row, columns) for row in rows]
    best = max(matches, key=len, default=frozenset())
    if not best:
        return Header(_top_of_widest_block(rows, grid.numbers), best)
    tied = [index for index, matched in enumerate(matches) if len(matched) == len(best)]
    # A detail above the table, such as "Date, 2024-01-31", can name a property too.
    widest = max(width(rows[index]) for index in tied)
    index = next(index for index in tied if 2 * width(rows[index]) > widest)
    return Header(index, matches[index])


def width(row: Row) -> int:
    return sum(map(is_filled, row))


def _matched(row: Row, columns: Columns) -> frozenset[str]:
    headings = {cell.strip() for cell in row if isinstance(cell, str)}
    return frozenset(name for heading in headings for name in columns.candidates(heading))


def _top_of_widest_block(rows: list[Row], numbers: list[int]) -> int:
    """With no names to go by, only an empty row tells a title from a header."""
    index = max(range(len(rows)), key=lambda index: width(rows[index]), default=0)
    while index and numbers[index - 1] == numbers[index] - 1:
        index -= 1
    return index
