"""Checking what a worker sends. A worker is package code, so nothing it says is trusted."""

import functools
from typing import Any

import orjson

from plugbay.calls import Ended
from plugbay.validation import Validator
from plugbay_abi import ABI, limits
from plugbay_abi.wire import MAX_HEAD_BYTES, Head

MAX_BODY_BYTES = limits.VALUE_BYTES + 2 * limits.CHUNK_BYTES

_TEXT = {"type": "string"}
_KEY = {"type": "string", "maxLength": limits.STORE_KEY_CHARS}
_TEXTS = {"type": "array", "items": _TEXT}
_NAMES = {"type": "array", "items": _KEY, "maxItems": limits.PRELOADS}


def _object(required: dict[str, Any], **optional: Any) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": required | optional,
        "required": list(required),
        "additionalProperties": False,
    }


_HEADS = {
    "ready": _object({"abi": {"const": ABI}}),
    "records": _object({}),
    "chunk": _object({}),
    "debug": _object({}),
    "document": _object(
        {"name": _TEXT, "media_type": {"type": ["string", "null"], "pattern": "^[ -~]{3,200}$"}}
    ),
    "progress": _object(
        {
            "done": {"type": "number"},
            "total": {"type": ["number", "null"]},
            "message": {"type": "string", "maxLength": 500},
        }
    ),
    "get": _object({"key": _KEY}),
    "put": _object({"key": _KEY}),
    "secret": _object({"name": _KEY}),
    "keys": _object({"prefix": _KEY}),
    "exit": _object(
        {"code": {"type": "integer", "minimum": -64, "maximum": 255}},
        modules=_NAMES,
        sources=_NAMES,
        retire={"const": True},
    )
    | {"dependentRequired": {"modules": ["sources"]}},
    "preloaded": _object({"refused": {"type": ["string", "null"], "maxLength": 1024}}),
    "end": _object(
        {},
        error=_object({"code": _TEXT, "message": _TEXT, "hint": _TEXT, "traceback": _TEXT}),
        partial=_object({"message": _TEXT, "done": _TEXTS, "undone": _TEXTS}),
        view={"const": True},
        logged={"const": True},
        retire={"const": True},
    ),
}


def protocol_error(what: str) -> Ended:
    hint = "Package code must leave the worker's descriptors alone."
    return Ended("protocol_error", f"the worker sent {what}", hint)


def check_lengths(head_size: int, body_size: int) -> None:
    if head_size > MAX_HEAD_BYTES or body_size > MAX_BODY_BYTES:
        raise protocol_error(f"an oversized frame ({head_size + body_size:,} bytes)")


def parse_head(text: bytes) -> tuple[str, Head]:
    if text == b'{"op":"end"}':
        return "end", {}
    try:
        head = orjson.loads(text)
        op = head.pop("op")
        violation = _validator(op).violation(head)
    except (ValueError, LookupError, TypeError, AttributeError):
        raise protocol_error("a malformed frame") from None
    if violation:
        raise protocol_error(f"a malformed {op} frame ({violation})")
    return op, head


@functools.cache
def _validator(op: str) -> Validator:
    return Validator(_HEADS[op])
