"""The file tools: text and CSV, in the files and folders that a person has granted.

This module only declares them, because every host lists them and few call them.
"""

from functools import partial
from typing import Any

from plugbay import Host, ProviderTool, Request, Tool

_TEXT = {"type": "string"}
_FLAG = {"type": "boolean"}
_ROW = {"type": "integer", "minimum": 1, "maximum": 10**9}
_CELL = {"type": ["string", "number"]}
_WHERE = {
    "handle": _TEXT | {"description": "A grant's handle, from files/list."},
    "path": _TEXT | {"description": "A path inside the granted folder. Not for a granted file."},
}
_FILE = _WHERE | {"encoding": _TEXT | {"description": "If it is not UTF-8, as in cp1252."}}
_WINDOW = {"start": _ROW, "limit": {"type": "integer", "minimum": 1, "maximum": 100_000}}
_CSV = _FILE | {
    "separator": {"enum": [",", ";", "\t", "|"]},
    "header_row": _ROW | {"description": "The row that names the columns, if it was misjudged."},
}


def _object(properties: dict[str, Any], *required: str) -> dict[str, Any]:
    closed = {"type": "object", "additionalProperties": False}
    return closed | {"properties": properties, "required": list(required)}


def _array(items: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": items}


_READING = {
    "list": (
        "With no handle, list the granted files and folders. With one, list a folder.",
        _object(_WHERE | {"recursive": _FLAG, "start": _ROW}),
    ),
    "search": (
        "Find the lines that hold `text`, in the files whose paths match `glob`.",
        _object(
            _FILE | {"text": _TEXT | {"minLength": 1}, "glob": _TEXT, "match_case": _FLAG},
            "handle",
            "text",
        ),
    ),
    "read": (
        "Read a text file: `limit` lines, from the line `start`.",
        _object(_FILE | _WINDOW, "handle"),
    ),
    "read_csv": (
        "Read a CSV file as text cells: `limit` rows, from the row `start`.",
        _object(_CSV | _WINDOW, "handle"),
    ),
}
_CHANGING = {
    "write": (
        "Create a text file, or replace all of one.",
        _object(_FILE | {"text": _TEXT}, "handle", "text"),
    ),
    "edit": (
        "Replace `old`, which must occur once unless `all` is set, with `new`.",
        _object(
            _FILE | {"old": _TEXT | {"minLength": 1}, "new": _TEXT, "all": _FLAG},
            "handle",
            "old",
            "new",
        ),
    ),
    "edit_csv": (
        "Set cells, delete rows and append rows. Rows have the numbers that read_csv gives.",
        _object(
            _CSV
            | {
                "set": _array(
                    _object(
                        {"row": _ROW, "column": _TEXT, "value": _CELL}, "row", "column", "value"
                    )
                ),
                "delete": _array(_ROW),
                "append": _array(
                    {"type": "object", "additionalProperties": _CELL, "minProperties": 1}
                ),
            },
            "handle",
        ),
    ),
}


def offer(host: Host) -> list[ProviderTool]:
    reading = [
        ProviderTool(
            Tool(f"files/{name}", description=text, input=schema),
            partial(_call, "listing" if name == "list" else name, host),
            outside_effects=False,
        )
        for name, (text, schema) in _READING.items()
    ]
    changing = [
        ProviderTool(
            Tool(f"files/{name}", description=text, risk="high", input=schema),
            partial(_call, "apply", host),
            plan=partial(_call, "plan", host),
        )
        for name, (text, schema) in _CHANGING.items()
    ]
    return reading + changing


def _call(function: str, host: Host, request: Request) -> Any:
    from plugbay_plugins.files import tools

    return getattr(tools, function)(host, request)
