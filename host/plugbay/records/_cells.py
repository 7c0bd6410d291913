"""Gives the cells of one column the type that the schema asks for."""

import re
from typing import Any

from plugbay.records import _dates, _numbers
from plugbay.records._evidence import Ambiguous, Evidence
from plugbay.records._file import quote
from plugbay.records._grid import Broken, Cell, CellProblem, Conventions, Flag, Formatted
from plugbay.records._schema import ANY, MOMENTS, Shape
from plugbay_abi import values

ABSENT = object()

_TRUTHS = dict.fromkeys(("true", "yes", "y", "1"), True)
_TRUTHS |= dict.fromkeys(("false", "no", "n", "0"), False)
_LITERALS = {"true": True, "false": False}
_SHORT_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,14}|-?(?:0|[1-9][0-9]{0,7})\.[0-9]{0,6}[1-9]")
_EXPECTED = {
    "date": ("a date", "2024-01-31"),
    "date-time": ("a date and time", "2024-01-31 09:30"),
    "time": ("a time", "09:30"),
    "number": ("a number", "7.5"),
    "integer": ("an integer", "7"),
    "boolean": ("true or false", "true"),
    "array": ("a JSON array", '["a", "b"]'),
    "object": ("a JSON object", '{"a": 1}'),
}


class ColumnReader:
    """Call `read` on every distinct cell of the column, and only then `settle` on each."""

    def __init__(self, shape: Shape, required: bool, conventions: Conventions) -> None:
        self._kinds = kinds = shape.kinds
        untyped = kinds >= ANY - {"null"}
        self._only_text = untyped or ("text" in kinds and kinds.isdisjoint({"integer", "boolean"}))
        self._expected = [kind for kind in _EXPECTED if kind in kinds]
        self._numeric = "integer" in kinds
        self._moments = kinds & MOMENTS
        self.nested = "text" not in kinds and not kinds.isdisjoint({"array", "object"})
        self._empty = None if required and "null" in kinds and not untyped else ABSENT
        self._choices = shape.choices
        self._spellings = _by_spelling(shape.choices)
        self._marks = Evidence("--decimal", (".", ","), conventions.decimal)
        self._orders = Evidence("--dates", ("dmy", "mdy"), conventions.dates)

    def read(self, cell: Cell) -> Any:
        if isinstance(cell, str):
            return self._text(cell.strip())
        if isinstance(cell, float):
            return self._number(cell, "")
        if isinstance(cell, Formatted):
            return self._number(cell.value, cell.code)
        if isinstance(cell, Flag):
            return cell.value if "boolean" in self._kinds else self._text(cell.name)
        if isinstance(cell, Broken):
            raise CellProblem(cell.problem, cell.hint)
        return self._text(_dates.sheet_moment_text(cell))

    def settle(self, value: Ambiguous) -> Any:
        settled = value.settle()
        return settled if isinstance(settled, str) else self._fit(settled, value.text)

    def _number(self, number: float, code: str) -> Any:
        if self._numeric:
            return self._fit(_numbers.sheet_number(number), repr(number))
        if "text" in self._kinds or not self._expected:
            return self._text(_numbers.sheet_number_text(number, code))
        return self._text(f"{number:.15g}")

    def _fit(self, number: float, text: str) -> Any:
        if "number" in self._kinds:
            return number
        if "text" in self._kinds and number % 1:
            return text
        return _numbers.whole(number, text)

    def _text(self, text: str) -> Any:
        if not text:
            return self._empty
        if self._only_text or text in self._choices:
            return text
        if "text" in self._kinds:
            return self._text_or_literal(text)
        if self._spellings and (choice := self._spellings.get(text.casefold())):
            return choice
        if (value := self._typed(text)) is not None:
            return value
        if "null" in self._kinds and text.lower() == "null":
            return None
        if not self._expected:
            return text
        raise self._mismatch(text)

    def _text_or_literal(self, text: str) -> Any:
        """Where text is allowed too, another type is taken only if nothing is lost."""
        if self._numeric and _SHORT_NUMBER.fullmatch(text):
            return self._fit(values.parse(text), text)
        return _LITERALS.get(text.lower(), text) if "boolean" in self._kinds else text

    def _typed(self, text: str) -> Any:
        if self._moments and (moment := _dates.read_moment(text, self._moments, self._orders)):
            return moment
        if self._numeric and (number := _numbers.read_number(text, self._marks)) is not None:
            return number if isinstance(number, Ambiguous) else self._fit(number, text)
        if "boolean" in self._kinds and text.lower() in _TRUTHS:
            return _TRUTHS[text.lower()]
        if {"[": "array", "{": "object"}.get(text[0]) in self._kinds:
            return _json(text)
        return None

    def _mismatch(self, text: str) -> CellProblem:
        expected, example = _EXPECTED[self._expected[0]]
        hint = f"Write it like {example}."
        if self._moments and re.fullmatch(r"(\d{5}|0)([.,]\d+)?", text):
            hint = "If it is a spreadsheet's serial number, format the column as a date or time."
        elif self._moments and self._orders.chosen:
            hint = f"Write it like {example}, or check --dates {self._orders.chosen}."
        elif self._numeric and self._marks.chosen:
            mark = self._marks.chosen
            hint = f"Write it like {example.replace('.', mark)}, or check --decimal {quote(mark)}."
        return CellProblem(f"expected {expected}, got {quote(text)}", hint)


def _by_spelling(choices: frozenset[str]) -> dict[str, str | None]:
    """Choices that differ only in letter case have to be spelled exactly."""
    spellings: dict[str, str | None] = {}
    for choice in choices:
        spellings[choice.casefold()] = None if choice.casefold() in spellings else choice
    return spellings


def _json(text: str) -> Any:
    try:
        return values.parse(text)
    except values.InexactValue as error:
        raise CellProblem(error.problem, error.hint) from None
