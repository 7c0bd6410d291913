"""Receipts as the page shows them: as text with nothing hidden, and small whatever they hold."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import orjson

from plugbay import Receipt, Status, View, visible
from plugbay.text import pretty

TEXT_CHARS = 50_000
SUMMARY_CHARS = 300_000
ROWS = 50

_COLUMNS, _CELL_CHARS, _DOCUMENTS, _LINES = 40, 300, 200, 200


def _value(receipt: Receipt) -> bytes:
    is_absent = receipt.value is None and (receipt.status != "completed" or receipt.request.script)
    return b"" if is_absent else pretty(receipt.value).encode()


def _arguments(receipt: Receipt) -> bytes:
    """Those of a refused call may not be JSON."""
    request = receipt.request
    if not request.digest and request.raw:
        return request.raw.encode()
    return pretty(request.arguments).encode() if request.frozen_arguments else b""


PARTS: dict[str, Callable[[Receipt], bytes]] = {
    "arguments": _arguments,
    "value": _value,
    "logs": lambda receipt: receipt.logs.encode(),
    "traceback": lambda receipt: receipt.traceback.encode(),
    "stdin": lambda receipt: receipt.request.stdin if receipt.request.frozen_stdin else b"",
    "stdout": lambda receipt: receipt.stdout,
    "stderr": lambda receipt: receipt.stderr,
    "summary": lambda receipt: receipt.request.summary.encode() if _asks(receipt) else b"",
}


def call(receipt: Receipt) -> dict[str, Any]:
    request = receipt.request
    asked = "id", "track", "tool", "version", "conversation", "digest", "risk", "grants"
    ended = "step", "exit_code", "duration_ms", "approved"
    return {
        **{name: getattr(request, name) for name in asked},
        **{name: getattr(receipt, name) for name in ended},
        "time": request.time.isoformat(),
        "status": receipt.status.value,
        "error": receipt.error and {k: short(v, 4000) for k, v in vars(receipt.error).items()},
        "parts": {
            name: _part(name, data) for name, read in PARTS.items() if (data := read(receipt))
        },
        "records": table(receipt.records) if receipt.records else None,
        "has_input_records": bool(request.frozen_records),
        "documents": _documents(receipt.documents),
        "input_documents": _documents(request.documents),
        "lists": {name: _lines(getattr(receipt, name)) for name in ("done", "undone", "deleted")}
        | {"progress": _lines([each.message for each in receipt.progress if each.message])},
        "view": _view(receipt.view) if receipt.view and receipt.status == "pending" else None,
    }


def table(records: Sequence[dict[str, Any]], start: int = 0, count: int = ROWS) -> dict[str, Any]:
    """Cells are text, so that no number is rounded on its way to the screen."""
    shown = records[start : start + count]
    every = dict.fromkeys(itertools.chain.from_iterable(shown))
    columns = list(itertools.islice(every, _COLUMNS))
    return {
        "total": len(records),
        "start": start,
        "columns": [short(name, _CELL_CHARS) for name in columns],
        "hidden_columns": len(every) - len(columns),
        "numeric": [
            all(type(row.get(name, 0)) in (int, float) for row in shown) for name in columns
        ],
        "rows": [[_cell(row[name]) if name in row else "" for name in columns] for row in shown],
    }


def short(text: str, most: int) -> str:
    return visible(text[:most]) + "…" * (len(text) > most)


def _asks(receipt: Receipt) -> bool:
    return receipt.status is Status.PENDING and not receipt.view


def _part(name: str, data: bytes) -> dict[str, Any]:
    most = SUMMARY_CHARS if name == "summary" else TEXT_CHARS
    text = visible(data[:most].decode(errors="backslashreplace").replace("\r\n", "\n"))
    return {"text": text, "size": len(data), "is_cut": len(data) > most}


def _cell(value: Any) -> str:
    return short(value if isinstance(value, str) else orjson.dumps(value).decode(), _CELL_CHARS)


def _documents(documents: Sequence[Any]) -> dict[str, Any]:
    files = [(index, each) for index, each in enumerate(documents) if each.kind == "file"]
    shown = [{"index": i, "name": visible(d.name), "size": d.size} for i, d in files[:_DOCUMENTS]]
    return {"total": len(files), "shown": shown}


def _lines(lines: Sequence[str]) -> list[str]:
    more = [f"and {len(lines) - _LINES:,} more"] * (len(lines) > _LINES)
    return [short(line, _CELL_CHARS) for line in lines[:_LINES]] + more


def _view(view: View) -> dict[str, Any]:
    shown = {"kind": view.kind, "title": visible(view.title), "schema": view.schema}
    actions = [{"value": each, "label": visible(each)} for each in view.actions]
    return shown | {"actions": actions, "table": table(view.rows)}
