"""The host's tools as MCP has them."""

import hashlib
import re
from typing import Any, NamedTuple

import mcp_types as types
import orjson

from plugbay import Tool

CALL, RUN, RECEIPT = "plugbay__call", "plugbay__run", "plugbay__receipt"
RECORDS = "records"

_WORD = r"[A-Za-z0-9-]+(_[A-Za-z0-9-]+)*"
_REVERSIBLE = re.compile(rf"{_WORD}/{_WORD}(\.{_WORD})*")

_TEXT = {"type": "string"}
_FILES = {
    "type": "array",
    "items": {
        "type": "object",
        "description": "A name with text or base64, or the uri of an earlier call's document.",
        "properties": dict.fromkeys(("name", "text", "base64", "uri"), _TEXT),
        "additionalProperties": False,
        "oneOf": [{"required": keys} for keys in (["name", "text"], ["name", "base64"], ["uri"])],
    },
}
_OWN = {
    CALL: (
        "Call another of these tools, by its name, with input files.",
        {"tool": _TEXT, "arguments": {"type": "object"}, "documents": _FILES},
        ["tool"],
    ),
    RUN: (
        "Run a skill's script in a sandbox, among copies of `files`. Read the skill first.",
        {
            "skill": _TEXT,
            "script": _TEXT | {"description": "A path in the skill's folder, or -m MODULE."},
            "args": {"type": "array", "items": _TEXT},
            "stdin": _TEXT,
            "files": _FILES,
        },
        ["skill", "script"],
    ),
    RECEIPT: ("Get the outcome of a call that was waiting for a person.", {"id": _TEXT}, ["id"]),
}
OWN_SCHEMAS = {
    name: {
        "type": "object",
        "properties": parts,
        "required": required,
        "additionalProperties": False,
    }
    for name, (_, parts, required) in _OWN.items()
}


class Offer(NamedTuple):
    name: str  # The host's.
    listed: types.Tool
    records_key: str | None
    is_wrapped: bool  # Its result is given as {"result": ...}, since MCP needs an object.


def offers(tools: dict[str, Tool]) -> dict[str, Offer]:
    found = {}
    for name, tool in tools.items():
        schema, key = _input(tool)
        output, is_wrapped = _output(tool)
        listed = types.Tool(
            name=_mcp_name(name),
            title=name,
            description=tool.description,
            input_schema=schema,
            output_schema=output,
        )
        found[listed.name] = Offer(name, listed, key, is_wrapped)
    return found


def own_tools() -> list[types.Tool]:
    return [types.Tool(name=n, description=_OWN[n][0], input_schema=OWN_SCHEMAS[n]) for n in _OWN]


def _mcp_name(name: str) -> str:
    """Most models take only 64 letters, digits, hyphens and underscores. No two may collide."""
    plain = re.sub("[/.]", "__", name)
    if len(plain) <= 64 and _REVERSIBLE.fullmatch(name) and plain not in _OWN:
        return plain
    mark = hashlib.sha256(name.encode()).hexdigest()[:12]
    return f"{re.sub('[^A-Za-z0-9_-]', '_', plain)[:49]}___{mark}"


def _input(tool: Tool) -> tuple[dict[str, Any], str | None]:
    schema = _for_any_client(_as_object(tool.input) | {"type": "object"})
    if tool.records is None:
        return schema, None
    properties, key = schema.get("properties", {}), RECORDS
    while key in properties:
        key += "_"
    records = {"type": "array", "items": _embedded(tool.records)}
    return schema | {"properties": properties | {key: records}}, key


def _output(tool: Tool) -> tuple[dict[str, Any] | None, bool]:
    if tool.script or not isinstance(tool.output, dict) or not tool.output:
        return None, False
    if tool.output.get("type") == "object":
        return _for_any_client(tool.output), False
    wrapped = {"result": _embedded(tool.output)}
    return {"type": "object", "properties": wrapped, "required": ["result"]}, True


def _for_any_client(schema: dict[str, Any]) -> dict[str, Any]:
    """The handshake protocol has no `true` or `false` for a field's schema."""
    fields = {name: _as_object(part) for name, part in schema.get("properties", {}).items()}
    return schema | {"properties": fields} if fields else schema


def _as_object(schema: Any) -> dict[str, Any]:
    if isinstance(schema, dict):
        return schema
    return {"not": {}} if schema is False else {}


def _embedded(schema: Any) -> Any:
    """With an id of its own, its references still count from its own top."""
    text = orjson.dumps(schema)
    if b'"$ref"' not in text and b'"$schema"' not in text:
        return schema
    return {"$id": f"urn:plugbay:{hashlib.sha256(text).hexdigest()[:16]}", **schema}
