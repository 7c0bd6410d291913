"""The file tools: text and CSV, in the files and folders that a person has granted.

This module only declares them, because every host lists them and few call them.
"""

from functools import partial
from typing import Any

from plugbay import Host, ProviderTool, Request, Tool
from plugbay_abi.shapes import FLAG, TEXT, array, closed

_ROW = {"type": "integer", "minimum": 1, "maximum": 10**9}
_CELL = {"type": ["string", "number"]}
_SOME_TEXT = TEXT | {"minLength": 1}
_HANDLE = {"handle": TEXT | {"description": "A grant's handle, from files/list."}}
_PATH = {
    "path": TEXT | {"description": "A path inside the granted folder. Not for a granted file."}
}
_FILE = _PATH | {"encoding": TEXT | {"description": "If it is not UTF-8, as in cp1252."}}
_WINDOW = {"start": _ROW, "limit": {"type": "integer", "minimum": 1, "maximum": 100_000}}
_CSV = _FILE | {
    "separator": {"enum": [",", ";", "\t", "|"]},
    "header_row": _ROW | {"description": "The row that names the columns, if it was misjudged."},
}
_READING = {
    "list": (
        "With no handle, list the granted files and folders. With one, list a folder.",
        closed(**_HANDLE, **_PATH, recursive=FLAG, start=_ROW),
    ),
    "search": (
        "Find the lines that hold `text`, in the files whose paths match `glob`.",
        closed({**_HANDLE, "text": _SOME_TEXT}, **_FILE, glob=TEXT, match_case=FLAG),
    ),
    "read": (
        "Read a text file: `limit` lines, from the line `start`.",
        closed(_HANDLE, **_FILE, **_WINDOW),
    ),
    "read_csv": (
        "Read a CSV file as text cells: `limit` rows, from the row `start`.",
        closed(_HANDLE, **_CSV, **_WINDOW),
    ),
}
_CHANGING = {
    "write": (
        "Create a text file, or replace all of one.",
        closed({**_HANDLE, "text": TEXT}, **_FILE),
    ),
    "edit": (
        "Replace `old`, which must occur once unless `all` is set, with `new`.",
        closed({**_HANDLE, "old": _SOME_TEXT, "new": TEXT}, **_FILE, all=FLAG),
    ),
    "edit_csv": (
        "Set cells, delete rows and append rows. Rows have the numbers that read_csv gives.",
        closed(
            _HANDLE,
            **_CSV,
            set=array(closed({"row": _ROW, "column": TEXT, "value": _CELL})),
            delete=array(_ROW),
            append=array({"type": "object", "additionalProperties": _CELL, "minProperties": 1}),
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
