"""JSON-RPC 2.0: one request in, and its events and reply out, whatever carries them."""

import contextlib
import json
import logging
from collections.abc import Callable
from typing import Any

import orjson

from plugbay import PlugbayError
from plugbay_abi import values

Emit = Callable[[str, dict[str, Any]], None]
Send = Callable[[dict[str, Any]], None]

_CODES = {
    "parse_error": -32700,
    "invalid_request": -32600,
    "unknown_method": -32601,
    "invalid_params": -32602,
    "internal_error": -32603,
}
_HOST_ERROR = -32000


def respond(line: bytes, request: Callable[[str, dict[str, Any], Emit], Any], send: Send) -> None:
    number, wants_reply = None, True

    def emit(event: str, fields: dict[str, Any]) -> None:
        send(notification(event, {"request": number, **fields}))

    try:
        message = _parse(line)
        number, wants_reply = message.get("id"), "id" in message
        result = request(message["method"], message.get("params", {}), emit)
        if wants_reply:
            send({"jsonrpc": "2.0", "id": number, "result": result})
    except PlugbayError as error:
        if wants_reply:
            send(failure(_id_of(line) if number is None else number, error))
    except Exception as error:
        logging.getLogger("plugbay").exception("a request failed")
        if wants_reply:
            text = f"{type(error).__name__}: {error}"
            send(failure(number, PlugbayError("internal_error", text)))


def notification(event: str, fields: dict[str, Any]) -> dict[str, Any]:
    return {"jsonrpc": "2.0", "method": event, "params": fields}


def failure(number: Any, error: PlugbayError) -> dict[str, Any]:
    data = {part: values.encodable(getattr(error, part)) for part in ("code", "message", "hint")}
    shown = {"code": _CODES.get(error.code, _HOST_ERROR), "message": values.encodable(error)}
    return {"jsonrpc": "2.0", "id": number, "error": shown | {"data": data}}


def as_line(message: dict[str, Any]) -> bytes:
    try:
        return orjson.dumps(message, option=orjson.OPT_APPEND_NEWLINE)
    except orjson.JSONEncodeError:  # A value may be as deep as orjson goes, before it is wrapped.
        return json.dumps(message, separators=(",", ":")).encode() + b"\n"


def _parse(line: bytes) -> dict[str, Any]:
    try:
        message = values.parse(line.rstrip())
    except values.InexactValue as error:
        raise PlugbayError("parse_error", str(error), error.hint) from None
    match message:
        case {"jsonrpc": "2.0", "method": str()} if isinstance(message.get("params", {}), dict):
            if isinstance(message.get("id"), str | int | None):
                return dict(message)
    hint = 'Send one {"jsonrpc": "2.0", "id", "method", "params": {…}} to a line, and no batch.'
    raise PlugbayError("invalid_request", "that is not a JSON-RPC request", hint)


def _id_of(line: bytes) -> Any:
    """Of a request that was refused as inexact, so that its caller does not wait for ever."""
    with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
        number = json.loads(line)["id"]
        return number if orjson.dumps(number) and isinstance(number, str | int) else None
    return None
