"""JSON and text as the model APIs send and accept them."""

import json
import re
from typing import Any

import orjson

_NEXT = re.compile(r"[^\s,:]")
_decoder = json.JSONDecoder()


def paired(text: str, errors: str = "surrogatepass") -> str:
    """Joins the halves of a character that two events parted."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", errors)


def well_formed(text: str) -> str:
    return text if text.isascii() else paired(text, "replace")


def encode(value: Any) -> bytes:
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError:
        return orjson.dumps(_encodable(value))


def portable(value: Any) -> Any:
    """`value` with no lone surrogate, so that it can be stored."""
    return orjson.loads(encode(value))


def _encodable(value: Any) -> Any:
    if isinstance(value, str):
        return well_formed(value)
    if isinstance(value, dict):
        return {_encodable(key): _encodable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_encodable(item) for item in value]
    return orjson.Fragment(str(value)) if type(value) is int else value


def is_object(text: str) -> bool:
    try:
        return isinstance(orjson.loads(text), dict)
    except orjson.JSONDecodeError:
        return False


def as_object(arguments: str) -> str:
    """A call's arguments, for an API that takes only an object as a past call's input."""
    if is_object(arguments):
        return arguments
    return encode({"invalid_arguments": arguments}).decode() if arguments.strip() else "{}"


def source(text: str, *path: str | int) -> str:
    """The value at `path` as written. Parsing would hide a repeated key or round a number."""
    for step in path:
        found = members(text)
        if isinstance(step, int):
            text = found[step]
        else:  # Of a repeated key, the last, which is the one that was parsed.
            text = dict(zip(map(json.loads, found[::2]), found[1::2], strict=True))[step]
    return text


def members(text: str) -> list[str]:
    """An array's items, or an object's keys and values in turn, as written."""
    found, at = [], len(text) - len(text.lstrip()) + 1
    while (start := _NEXT.search(text, at)) and start[0] not in "]}":
        at = _decoder.raw_decode(text, start.start())[1]
        found.append(text[start.start() : at])
    return found
