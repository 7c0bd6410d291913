"""Numbers as people spell them, kept exactly or refused."""

import math
import re
from typing import Any

from plugbay.records._evidence import Evidence
from plugbay.records._file import quote
from plugbay.records._grid import CellProblem
from plugbay_abi import values

# Short enough to be exact, and with no mark that could separate thousands.
_PLAIN = re.compile(r"-?[0-9]{1,11}(?:([.,])(?:[0-9]{1,2}|[0-9]{4}))?")
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_LOOKALIKES = _FULL_WIDTH | str.maketrans("\u2212\u00a0\u202f\u2009\u2019", "-   '")
_SHOWN_IN_FULL_BELOW = 1e11
_SHEET_DIGITS_BELOW = 1e15


def _spelling(mark: str, separator: str) -> re.Pattern[str]:
    groups = rf"[1-9]\d{{0,2}}(?P<by>[{separator} '])\d{{3}}(?:(?P=by)\d{{3}})*"
    lakhs = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if separator == "," else ""
    return re.compile(
        rf"(?P<sign>[+-]?)(?=[{mark}]?\d)(?P<whole>\d*|{groups}{lakhs})"
        rf"(?:[{mark}](?P<fraction>\d+))?(?P<exponent>[eE][+-]?\d+)?",
        re.ASCII,
    )


_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}


def read_number(text: str, marks: Evidence) -> Any:
    """Return the number, an `Ambiguous` one, or None if `text` spells none."""
    if plain := _PLAIN.fullmatch(text):
        if not plain[1]:
            return int(text)
        if plain[1] in marks.allowed:
            marks.shown.add(plain[1])
            return float(text.replace(",", "."))
    spelled = text if text.isascii() else text.translate(_LOOKALIKES)
    readings = {
        mark: _exact(match)
        for mark in marks.allowed
        if (match := _SPELLINGS[mark].fullmatch(spelled))
    }
    return marks.choose(text, readings) if readings else None


def _exact(match: re.Match[str]) -> Any:
    literal = match["sign"].strip("+") + (re.sub(r"\D", "", match["whole"]).lstrip("0") or "0")
    if match["fraction"]:
        literal += "." + match["fraction"]
    try:
        return values.parse(literal + (match["exponent"] or ""))
    except values.InexactValue as error:
        hint = "Round it, or make the field a string in the schema."
        raise CellProblem(error.problem, hint) from None


def whole(number: float, text: str) -> int:
    if isinstance(number, int):
        return number
    if not number.is_integer():
        raise CellProblem(f"expected an integer, got {quote(text)}", "Write a whole number.")
    # Spreadsheets save long integers as 1.23457E+11, and the other digits are gone.
    if abs(number) >= (_SHOWN_IN_FULL_BELOW if "e" in text.lower() else 2**53):
        raise CellProblem(f"{quote(text)} may have lost digits", "Write only its digits, in full.")
    return int(number)


def sheet_number(number: float) -> float:
    """Sheets hold only doubles, so a long integer arrives rounded."""
    if not math.isfinite(number) or 2**53 <= abs(number) < 1e21:
        raise _rounded(number)
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def sheet_number_text(number: float, code: str = "") -> str:
    """The text that a number cell shows under the number format `code`."""
    if not abs(number) < _SHEET_DIGITS_BELOW:
        raise _rounded(number)
    if not code:
        return f"{number:.15g}"
    if re.fullmatch(r"0+(\.0+)?", code):
        text = f"{abs(number):0{len(code)}.{len(code.partition('.')[2])}f}"
        if float(text) == abs(number):
            return "-" + text if number < 0 else text
    raise CellProblem(
        f"expected text, got the number {number:.15g}, which its format shows differently",
        "Format the column as Text and enter the value as it should be read.",
    )


def _rounded(number: float) -> CellProblem:
    return CellProblem(
        f"the number {number:.0f} has more digits than a sheet keeps",
        "Format the column as Text and enter the value again.",
    )
