"""Refuses a row of totals, which read as a record would count everything twice."""

import math
import re
from itertools import accumulate, chain
from typing import Any

from plugbay.errors import RecordsError
from plugbay.records._file import quote
from plugbay.records._grid import Grid, is_filled

_WORD = r"(?:grand |sub-?)?totals?|sum|(?:zwischen|gesamt)?summe|gesamt|合计|总计|小计"
_LABEL = re.compile(rf"\s*(?:{_WORD})[:：]?\s*", re.IGNORECASE)  # noqa: RUF001
_MENTION = re.compile(rf"\b(?:{_WORD})\b", re.IGNORECASE)


def check_last_row(body: Grid) -> None:
    """A last row that is only a label and figures. Checked first, as its cells may not read."""
    if len(body.rows) < 2:
        return
    label, *rest = filter(is_filled, body.rows[-1])
    if not (isinstance(label, str) and _LABEL.fullmatch(label) and rest):
        return
    if not any(isinstance(cell, str) and re.search(r"[^\W\d]{2}", cell) for cell in rest):
        raise _refusal(body, -1, label)


def check_sums(body: Grid, records: list[dict[str, Any]]) -> None:
    """Any row that mentions a total, and holds the sum of a column so far."""
    cells = set(chain.from_iterable(body.rows))
    labels = {cell for cell in cells if isinstance(cell, str) and _MENTION.search(cell)}
    sums: dict[str, list[float]] = {}
    for index, row in enumerate(body.rows if labels else ()):
        label = next(filter(is_filled, row))
        # One row above is no evidence, unless the label could be nothing else.
        if label not in labels or index < (1 if _LABEL.fullmatch(str(label)) else 2):
            continue
        for key, value in records[index].items():
            if _figure(value):
                if key not in sums:
                    sums[key] = list(accumulate(_figure(each.get(key)) for each in records))
                if math.isclose(_figure(value), sums[key][index - 1], abs_tol=0.005):
                    raise _refusal(body, index, str(label))


def _figure(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        return 0.0


def _refusal(body: Grid, index: int, label: str) -> RecordsError:
    return RecordsError(
        "totals_row",
        f"{body.place(index)} starts with {quote(label)} and looks like a row of totals",
        "Delete it or, if it is a record, make it the first one.",
    )
