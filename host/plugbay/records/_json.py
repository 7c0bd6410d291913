"""Reads JSON and JSON Lines. No value is changed."""

import io
import re
from typing import Any

from plugbay.errors import RecordsError
from plugbay.records import _bounds
from plugbay.records._file import Places, RecordsFile
from plugbay.records._schema import Columns
from plugbay_abi import values

_SUFFIXES = (".json", ".jsonl", ".ndjson")
# Comments are passed over so that they are reported as bad JSON rather than read as a title.
_COMMENTS = r"(?:(?://|/\*|#)[^\r\n]*+\s*+)*+"
_OPENING = re.compile(r"\s*+" + _COMMENTS + r"""(?:\{\s*["'}]|\[\s*(?:[\[\]{"]|[-.\d]+\s*,))""")
_TABLE_OPENING = re.compile(r"(?![\[{])[^{]*[,;\t|]")
_SECOND_VALUE = re.compile(r"\s*+\{[^\r\n]*\}[ \t]*[\r\n]\s*+[^,\]}]")


def is_json(text: str, suffix: str) -> bool:
    if _OPENING.match(text):
        return True
    return suffix in _SUFFIXES and not _TABLE_OPENING.match(text[:4096].lstrip())


def read_json(text: str, suffix: str, columns: Columns) -> RecordsFile:
    by_name = suffix in _SUFFIXES[1:] and not re.match(r"\s*+(?:\[|\{\s*[\r\n])", text)
    if by_name or _SECOND_VALUE.match(text):
        records, places = _lines(text)
    else:
        records = _unwrap(_parse(text, ""), columns)
        _bounds.check_count(len(records))
        places = Places("record", range(1, len(records) + 1))
    for index, record in enumerate(records):
        if not isinstance(record, dict):
            message = f"{places.name(index)}: a record must be a JSON object"
            raise RecordsError("bad_json", message, 'Write each record as {"field": value}.')
    return RecordsFile(records, places)


def _lines(text: str) -> tuple[list[Any], Places]:
    lines, numbers = [], []
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if not line.isspace():
            lines.append(line.rstrip("\n"))
            numbers.append(number)
            _bounds.check_count(len(lines))
    records = [_parse(line, f"line {n}") for line, n in zip(lines, numbers, strict=True)]
    return records, Places("line", numbers)


def _unwrap(document: Any, columns: Columns) -> list[Any]:
    """Take the array out of `{"rows": [...]}` when the schema shows that this is no record."""
    if isinstance(document, dict) and columns.names and document.keys().isdisjoint(columns.names):
        arrays = [value for value in document.values() if isinstance(value, list)]
        # Other keys may be a count or a date, but only if it cannot be a record itself.
        if len(arrays) == 1 and (len(document) == 1 or columns.required):
            return arrays[0]
    return document if isinstance(document, list) else [document]


def _parse(text: str, line: str) -> Any:
    try:
        return values.parse(text)
    except values.InexactValue as error:
        place, pointer = line, error.pointer
        is_array = not line and re.match(r"\s*+\[", text)
        if is_array and (item := re.fullmatch(r"/([0-9]+)(/.*)?", pointer)):
            place, pointer = f"record {int(item[1]) + 1}", item[2] or ""
        problem = error.problem.replace("at line 1, ", "at ") if line else error.problem
        message = ": ".join(filter(None, (place, pointer, problem)))
        raise RecordsError("bad_json", message, error.hint) from None
