"""What a person reads before approving a call."""

from typing import TYPE_CHECKING

import orjson

from plugbay.text import pretty, visible

if TYPE_CHECKING:
    from plugbay.calls import Request

_RECORDS_SHOWN = 1000
_STDIN_SHOWN = 64 * 1024


def summarise(request: "Request") -> str:
    """Headings start at the margin and all else is indented, so no input can pose as a heading."""
    version = f" {request.version}" if request.version else ""
    parts = {
        "Tool": f"{request.tool}{version}, {request.risk} risk",
        "For": f"{request.account}, on the {request.track} track",
        "Grants": ", ".join(request.grants),
        "Arguments": pretty(request.arguments),
        "Records": _records(request),
        "Documents": "\n".join(
            f"{each.name} ({each.size:,} bytes, SHA-256 {each.sha256})"
            for each in request.documents
        ),
        "Stdin": _stdin(request),
        "Script" if request.script else "Change": request.plan.preview,
        "Digest": request.digest or "",
    }
    indented = {name: "  " + text.replace("\n", "\n  ") for name, text in parts.items() if text}
    return visible("\n".join(f"{name}:\n{text}" for name, text in indented.items()))


def _records(request: "Request") -> str:
    records = request.records
    lines = [orjson.dumps(record).decode() for record in records[:_RECORDS_SHOWN]]
    return "\n".join(lines) + _left_out(len(records) - _RECORDS_SHOWN, "records")


def _stdin(request: "Request") -> str:
    data = request.stdin if request.frozen_stdin else b""
    text = data[:_STDIN_SHOWN].decode(errors="backslashreplace")
    return text + _left_out(len(data) - _STDIN_SHOWN, "bytes")


def _left_out(count: int, what: str) -> str:
    return f"\nNOT SHOWN: {count:,} more {what}" if count > 0 else ""
