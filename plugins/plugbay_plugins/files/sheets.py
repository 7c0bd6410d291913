"""CSV with each cell's place in the text, so that an edit rewrites only the cells that it names."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import plugbay
from plugbay_abi import ToolError
from plugbay_plugins.files import texts
from plugbay_plugins.files.splices import Splice

_NUMBER = re.compile(r"[+-]?(\d+([.,]\d+)*|[.,]\d+)([eE][+-]?\d+)?%?")
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r]")
_LONE_EMPTY_CELL = '""'  # Without its quotes it would be no row at all.


class Row(NamedTuple):
    start: int
    stop: int  # Before its line end.
    next: int


class Sheet:
    """Rows are numbered as in a spreadsheet: from 1, with titles and empty rows counted."""

    def __init__(self, text: str, separator: str | None, header_row: int | None) -> None:
        self._text = text
        start = len(texts.BOM) * text.startswith(texts.BOM)
        try:
            self.separator, found = plugbay.csv_layout(text[start:], separator)
        except plugbay.RecordsError as error:
            raise ToolError(error.message, code=error.code, hint='Pass "separator".') from None
        mark = re.escape(self.separator)
        pad = "" if self.separator == " " else " *+"
        cell = rf'(?:{pad}"(?:[^"]++|"")*+"[^{mark}\r\n]*+|(?!{pad}")[^{mark}\r\n]*+)'
        self._cell = re.compile(rf"({cell})(?:{mark}|\Z)")
        self._rows = list(
            self._split(re.compile(rf"({cell}(?:{mark}{cell})*+)(?:\r\n?|\n|\Z)"), start)
        )
        self.header_row = header_row or found
        if not 0 < self.header_row <= len(self._rows):
            raise ToolError("the file has no header row", code="bad_csv", hint="Use files/write.")
        headings = self.values(self.header_row)
        while len(headings) > 1 and not headings[-1].strip():  # A separator ends the line.
            headings.pop()
        self.columns = _column_names(headings)

    def __len__(self) -> int:
        return len(self._rows)

    def values(self, number: int) -> list[str]:
        return [_value(self._text[start:stop]) for start, stop in self._spans(number)]

    def splices(self, changes: dict[str, Any]) -> list[Splice]:
        deleted = {self._data_row(number) for number in changes.get("delete", ())}
        cells: dict[int, dict[int, Any]] = {}
        for change in changes.get("set", ()):
            number, index = self._data_row(change["row"]), self._index(change["column"])
            if number in deleted or index in cells.setdefault(number, {}):
                raise ToolError(f"row {number} is changed in two ways", code="invalid_arguments")
            cells[number][index] = change["value"]
        splices = list(self._deleting(deleted))
        for number, values in cells.items():
            splices += self._setting(number, values)
        # Stable, so that an empty last cell is filled before the cells that are added behind it.
        splices.sort(key=lambda splice: splice.start)
        if appended := changes.get("append"):
            splices.append(self._appending(appended, len(self) in deleted))
        return splices

    def _deleting(self, numbers: set[int]) -> Iterator[Splice]:
        start = 0
        for number in sorted(numbers):
            row = self._rows[number - 1]
            if number - 1 not in numbers:
                start = row.start
            if number + 1 not in numbers:
                # A CR before it and a blank row's LF after it would be read as one line end.
                joins = self._text[start - 1] == "\r" and self._text.startswith("\n", row.next)
                yield Splice(start, row.next, "\r" if joins else "")

    def _setting(self, number: int, values: dict[int, Any]) -> Iterator[Splice]:
        spans = self._spans(number)
        for index in values.keys() & range(len(spans)):
            old = self._text[slice(*spans[index])]
            if _value(old) != values[index]:
                new = self._written(values[index], old.startswith('"'))
                yield Splice(*spans[index], new if len(spans) > 1 else new or _LONE_EMPTY_CELL)
        if missing := range(len(spans), max(values) + 1):
            more = "".join(self.separator + self._written(values.get(n, "")) for n in missing)
            yield Splice(spans[-1][1], spans[-1][1], more)

    def _appending(self, rows: list[dict[str, Any]], is_last_deleted: bool) -> Splice:
        first, at = self._rows[0], len(self._text)
        end = self._text[first.stop : first.next] or "\n"
        is_open = not (is_last_deleted or self._text.endswith(("\n", "\r")))
        return Splice(at, at, end * is_open + "".join(self._new_row(row) + end for row in rows))

    def _new_row(self, cells: dict[str, Any]) -> str:
        values = {self._index(column): value for column, value in cells.items()}
        written = (self._written(values.get(n, "")) for n in range(len(self.columns)))
        return self.separator.join(written) or _LONE_EMPTY_CELL

    def _written(self, value: str | float, quoted: bool = False) -> str:
        text = str(value)
        if _FORMULA.match(text) and not _NUMBER.fullmatch(text) and text != "-":
            text = f"'{text}"  # So that a spreadsheet shows it, and does not run it.
        if (
            quoted
            or text != text.strip()
            or self.separator in text
            or re.search(r'["\r\n,;\t|]', text)
        ):
            return '"' + text.replace('"', '""') + '"'
        return text

    def _index(self, column: str) -> int:
        folded = [n for n, name in enumerate(self.columns) if name.casefold() == column.casefold()]
        if column in self.columns or len(folded) == 1:
            return self.columns.index(column) if column in self.columns else folded[0]
        hint = f"Its columns are: {', '.join(self.columns[:100])}."
        raise ToolError(f"the file has no column {column!r}", code="no_match", hint=hint)

    def _data_row(self, number: float) -> int:
        if not self.header_row < number <= len(self):
            message = f"row {number} is not among the data's, {self.header_row + 1} to {len(self)}"
            raise ToolError(message, code="no_match")
        return int(number)

    def _split(self, row: re.Pattern[str], at: int) -> Iterator[Row]:
        number = 1
        while at < len(self._text):
            if not (found := row.match(self._text, at)):
                raise ToolError(f"row {number}: a quoted value is not closed", code="bad_csv")
            yield Row(at, found.end(1), at := found.end())
            number += 1

    def _spans(self, number: int) -> list[tuple[int, int]]:
        at, stop, _ = self._rows[number - 1]
        spans = []
        while at <= stop:
            found = self._cell.match(self._text, at, stop)
            assert found is not None  # Its row matched.
            spans.append(found.span(1))
            at = found.end(1) + 1
        return spans


def _value(cell: str) -> str:
    if not (bare := cell.lstrip(" ")).startswith('"'):
        return bare
    quoted = re.match(r'"((?:[^"]++|"")*+)"(.*)', bare, re.S)
    assert quoted is not None
    return quoted[1].replace('""', '"') + quoted[2]


def _column_names(headings: list[str]) -> list[str]:
    """An empty or repeated heading gets its position, so that each column has one name."""
    names: dict[str, None] = {}
    for position, heading in enumerate(headings, 1):
        name = heading.strip()
        while not name or name in names:
            name += f"#{position}"
        names[name] = None
    return list(names)
