"""Reading a message strictly. The SDK would keep the last of two keys, and round a long number."""

import contextlib
import json
from typing import Any, Literal, NamedTuple

import mcp_types as types
import orjson

from plugbay_abi import values
from plugbay_abi.limits import MIB

MESSAGE_BYTES = 128 * MIB


class Refusal(NamedTuple):
    """Only a request gets `error` back. It takes a response's place, since a call waits for one."""

    error: bytes
    of: Literal["request", "response", "notification"]


def parse(message: bytes) -> Any | Refusal:
    try:
        return values.parse(message)
    except values.InexactValue as problem:
        text = values.encodable(f"{problem}. {problem.hint}")
    with contextlib.suppress(ValueError, RecursionError):
        return refuse(json.loads(message), text)
    return refuse(None, text)


def refuse(message: Any, text: str, code: int = types.PARSE_ERROR) -> Refusal:
    """`message` is as much as could be read of it."""

    def error(number: Any) -> bytes:
        shown = {"code": code, "message": text}
        return orjson.dumps({"jsonrpc": "2.0", "id": number, "error": shown})

    with contextlib.suppress(orjson.JSONEncodeError):  # Its id may be what is wrong with it.
        match message:
            case {"id": str() | int() as number} if not isinstance(number, bool):
                is_response = "method" not in message and message.keys() & {"result", "error"}
                return Refusal(error(number), "response" if is_response else "request")
            case {"method": _} if "id" not in message:
                return Refusal(error(None), "notification")
    return Refusal(error(None), "request")
