"""The cells of a CSV file or a sheet, before they have a header or types."""

import datetime as dt
import enum
from dataclasses import dataclass
from typing import Literal

from plugbay.records._file import Places


class Flag(enum.Enum):
    """A TRUE or FALSE cell. Cells are dict keys, where a bool would collide with 1 or 0."""

    FALSE = False
    TRUE = True


@dataclass(frozen=True, slots=True)
class Formatted:
    """A number cell that shows other text than its digits, as 7 does under the format 000."""

    value: float
    code: str


@dataclass(frozen=True, slots=True)
class Broken:
    """A cell with no usable value. It is an error only inside the table."""

    problem: str
    hint: str


Cell = str | float | Flag | Formatted | Broken | dt.date | dt.time | dt.timedelta
Row = tuple[Cell, ...]


@dataclass(frozen=True)
class Grid:
    """The rows that are not empty, with their numbers in the file."""

    rows: list[Row]
    numbers: list[int]
    sheet: str | None = None

    def place(self, index: int) -> str:
        return Places("row", self.numbers, sheet=self.sheet).name(index)


@dataclass(frozen=True)
class Conventions:
    decimal: Literal[".", ","] | None
    dates: Literal["dmy", "mdy"] | None


class CellProblem(Exception):
    """A cell cannot be read. Whoever catches this knows where the cell is."""

    def __init__(self, problem: str, hint: str, code: str = "bad_cell") -> None:
        super().__init__(problem, hint, code)
        self.problem = problem
        self.hint = hint
        self.code = code


def is_filled(cell: Cell) -> bool:
    return not isinstance(cell, str) or bool(cell.strip())
