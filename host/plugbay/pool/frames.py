"""Checking what a worker sends. A worker is package code, so nothing it says is trusted."""

import functools

from plugbay.calls import Ended
from plugbay.validation import Validator
from plugbay_abi import ABI, limits, values
from plugbay_abi.shapes import TEXT, array, closed
from plugbay_abi.wire import MAX_HEAD_BYTES, Head

MAX_BODY_BYTES = limits.VALUE_BYTES + 2 * limits.CHUNK_BYTES

_KEY = {"type": "string", "maxLength": limits.STORE_KEY_CHARS}
_TEXTS = array(TEXT)
_NAMES = {"type": "array", "items": _KEY, "maxItems": limits.PRELOADS}


_HEADS = {
    "ready": closed({"abi": {"const": ABI}}),
    "records": closed({}),
    "chunk": closed({}),
    "debug": closed({}),
    "document": closed(
        {"name": TEXT, "media_type": {"type": ["string", "null"], "pattern": "^[ -~]{3,200}$"}}
    ),
    "progress": closed(
        {
            "done": {"type": "number"},
            "total": {"type": ["number", "null"]},
            "message": {"type": "string", "maxLength": 500},
        }
    ),
    "get": closed({"key": _KEY}),
    "put": closed({"key": _KEY}),
    "secret": closed({"name": _KEY}),
    "keys": closed({"prefix": _KEY}),
    "exit": closed(
        {"code": {"type": "integer", "minimum": -64, "maximum": 255}},
        modules=_NAMES,
        sources=_NAMES,
        retire={"const": True},
    )
    | {"dependentRequired": {"modules": ["sources"]}},
    "preloaded": closed({"refused": {"type": ["string", "null"], "maxLength": 1024}}),
    "end": closed(
        {},
        error=closed({"code": TEXT, "message": TEXT, "hint": TEXT, "traceback": TEXT}),
        partial=closed({"message": TEXT, "done": _TEXTS, "undone": _TEXTS}),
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
        head = values.parse(text)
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
