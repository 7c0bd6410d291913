"""What an approver reads, made from the input that the server holds and sent."""

import base64
import functools
import textwrap
from typing import Any

import orjson

from plugbay.calls import Document, Request
from plugbay.relay import documents
from plugbay.relay.documents import Json
from plugbay.server import calls, uploads
from plugbay.server.calls import Call
from plugbay.server.store import Store
from plugbay.text import visible
from plugbay_abi import values

_TABLE_SHOWN = 64 * 1024
_SOURCES = (
    "Sources:\n  The risk, the grants, the digest and any script or change are the device's word."
    "\n  All else is what the server sent to it."
)


def summary(store: Store, call: Call) -> str:
    frozen = orjson.loads(calls.frozen_input(store, call.key) or b"{}")
    download, said = functools.partial(uploads.chunks, store, call.account), call.receipt or {}
    is_script, records = "script" in frozen, frozen.get("records")
    request = Request(
        *(call.id, "cloud", call.account, call.key, None, call.tool, 0, 0, 0),
        version=call.package.version,
        documents=tuple(documents.from_json(each, download) for each in call.documents),
        frozen_arguments=orjson.dumps({"args": frozen["args"]} if is_script else _parsed(frozen)),
        frozen_records=orjson.dumps(records) if records else b"",
        script=is_script,
        frozen_stdin=base64.b64decode(frozen.get("stdin") or ""),
        risk=said.get("risk", "high"),
        grants=tuple(said.get("grants", ())),
        digest=said.get("digest"),
        frozen_plan=orjson.dumps([said.get("preview", "")]),
    )
    table = frozen.get("records_file") or frozen.get("record_lines")
    shown = [_table(documents.from_json(table, download))] if table else []
    return "\n".join((request.summary, *shown, _SOURCES))


def _parsed(frozen: Json) -> Any:
    """An honest device refuses text that is not exact JSON. It is shown as the text that it is."""
    try:
        return values.parse(frozen.get("arguments", ""))
    except values.InexactValue:
        return frozen.get("arguments")


def _table(table: Document) -> str:
    """The server parses no file, so it shows how the file begins."""
    start = next(table.chunks(), b"")[:_TABLE_SHOWN]
    lines = [f"{table.name} ({table.size:,} bytes, SHA-256 {table.sha256})"]
    if is_text := b"\0" not in start:
        lines.append(start.decode(errors="backslashreplace").replace("\r\n", "\n").rstrip("\n"))
    if left := table.size - len(start) * is_text:
        lines.append(f"NOT SHOWN: {left:,} more bytes")
    return "Records, from a file:\n" + textwrap.indent(visible("\n".join(lines)), "  ")
