"""Dates and times as people spell them, written as ISO 8601."""

import datetime as dt
import re
from typing import Any

from plugbay.records._evidence import Evidence
from plugbay.records._file import quote
from plugbay.records._grid import CellProblem

_LONGEST = 80
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for spelling in (name, name[:3], name[:4])
}
_YEAR = r"(?P<year>\d{4}|\d\d)"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_CLEAR_DATES = [
    re.compile(r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)"),
    re.compile(r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)"),
    re.compile(rf"{_DAY}[-/. ]*(?P<month>[a-z]+)[-/., ]+{_YEAR}"),
    re.compile(rf"(?P<month>[a-z]+)[-/. ]+{_DAY}[-/, ]+{_YEAR}"),
]
_EITHER_ORDER = re.compile(rf"(\d\d?)[-/.] ?(\d\d?)[-/.] ?{_YEAR}")
_CLOCK = re.compile(
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r" ?(?P<half>[ap]m)? ?(?P<zone>z|utc|[+-](?:[01]\d|2[0-3])(?::?[0-5]\d)?)?",
    re.ASCII,
)
_DATE_AND_CLOCK = re.compile(r"(.+?)(?:t|,? )(\d\d?:\d\d.*)")
_MIDNIGHT = "00:00:00"


def read_moment(text: str, kinds: frozenset[str], orders: Evidence) -> Any:
    """Return the ISO text, an `Ambiguous` one, or None if `text` is none of `kinds`."""
    if len(text) > _LONGEST:
        return None
    spelled = " ".join(text.lower().split())
    if "time" in kinds and (clock := _clock(spelled)):
        return clock
    parts = _DATE_AND_CLOCK.fullmatch(spelled)
    suffix = _suffix(_clock(parts[2]) if parts else "", kinds)
    if suffix is None:
        return None
    return _date(parts[1] if parts else spelled, suffix, orders)


def _suffix(clock: str | None, kinds: frozenset[str]) -> str | None:
    """What follows the date. None if a time is invalid or would be lost."""
    if clock is None:
        return None
    if "date-time" in kinds and (clock or "date" not in kinds):
        return "T" + (clock or _MIDNIGHT)
    return "" if "date" in kinds and clock in ("", _MIDNIGHT) else None


def _date(text: str, suffix: str, orders: Evidence) -> Any:
    for pattern in _CLEAR_DATES:
        if match := pattern.fullmatch(text):
            day = _day(_year(match, orders), match["month"], match["day"])
            return day + suffix if day else None
    if not (match := _EITHER_ORDER.fullmatch(text)):
        return None
    year = _year(match, orders)
    days = {"dmy": _day(year, match[2], match[1]), "mdy": _day(year, match[1], match[2])}
    readings = {order: day + suffix for order in orders.allowed if (day := days[order])}
    return orders.choose(text, readings) if readings else None


def _year(match: re.Match[str], orders: Evidence) -> int:
    year = int(match["year"])
    if len(match["year"]) == 4:
        return year
    if not orders.chosen:
        raise CellProblem(
            f"{quote(match.string)} has a two-digit year",
            "Write the year in full, or pass --dates dmy or --dates mdy for a year in 1969-2068.",
            "ambiguous_cell",
        )
    return year + (1900 if year >= 69 else 2000)


def _day(year: int, month: str, day: str) -> str | None:
    try:
        return dt.date(year, _MONTHS.get(month) or int(month), int(day)).isoformat()
    except ValueError:
        return None


def _clock(text: str) -> str | None:
    if not (match := _CLOCK.fullmatch(text)):
        return None
    hour, minute, second = int(match["hour"]), match["minute"], match["second"] or "00"
    if hour > (12 if match["half"] else 23) or minute > "59" or second > "60":
        return None
    if match["half"]:
        hour = hour % 12 + (12 if match["half"] == "pm" else 0)
    fraction = f".{match['fraction'] or ''}".rstrip("0").rstrip(".")
    return f"{hour:02}:{minute}:{second}{fraction}{_zone(match['zone'])}"


def _zone(text: str | None) -> str:
    if not text:
        return ""
    return "Z" if text.isalpha() else f"{text[:3]}:{text[3:].lstrip(':') or '00'}"


def sheet_moment_text(cell: dt.date | dt.time | dt.timedelta) -> str:
    if not isinstance(cell, dt.timedelta):
        return cell.isoformat()
    hours, rest = divmod(abs(cell), dt.timedelta(hours=1))
    sign = "-" if cell < dt.timedelta() else ""
    return f"{sign}{hours:02}:{str(rest).removeprefix('0:')}"
