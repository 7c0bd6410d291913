"""A tool's name and schemas in the form that models and MCP clients take."""

import hashlib
import re
from typing import Any

import orjson

from plugbay.packages.model import Tool
from plugbay_abi.shapes import TEXT, array, closed

_WORD = r"[A-Za-z0-9-]+(_[A-Za-z0-9-]+)*"
_REVERSIBLE = re.compile(rf"{_WORD}/{_WORD}(\.{_WORD})*")

CALL, READ, RECEIPT, RUN = "plugbay__call", "plugbay__read", "plugbay__receipt", "plugbay__run"
_RESERVED = CALL, READ, RECEIPT, RUN
RUN_DESCRIPTION = (
    "Run a skill's script in a sandbox, among copies of `files`. Read the skill first."
)


def call_schema(file: dict[str, Any], **more: Any) -> dict[str, Any]:
    """Each face has its own ways to give a `file`."""
    return closed({"tool": TEXT}, arguments={"type": "object"}, documents=array(file), **more)


def run_schema(file: dict[str, Any]) -> dict[str, Any]:
    script = TEXT | {"description": "A path in the skill's folder, or -m MODULE."}
    required = {"skill": TEXT, "script": script}
    return closed(required, args=array(TEXT), stdin=TEXT, files=array(file))


def plain_name(name: str) -> str:
    """Most models take only 64 letters, digits, hyphens and underscores. No two may collide."""
    plain = re.sub("[/.]", "__", name)
    if len(plain) <= 64 and _REVERSIBLE.fullmatch(name) and plain not in _RESERVED:
        return plain
    mark = hashlib.sha256(name.encode()).hexdigest()[:12]
    return f"{re.sub('[^A-Za-z0-9_-]', '_', plain)[:49]}___{mark}"


def input_with_records(tool: Tool) -> tuple[dict[str, Any], str | None]:
    """Its input schema, with a property for its records, and that property's name."""
    schema = for_any_client(_as_object(tool.input) | {"type": "object"})
    if tool.records is None:
        return schema, None
    properties, key = schema.get("properties", {}), "records"
    while key in properties:
        key += "_"
    records = {"type": "array", "items": embedded(tool.records)}
    return schema | {"properties": properties | {key: records}}, key


def for_any_client(schema: dict[str, Any]) -> dict[str, Any]:
    """MCP's handshake protocol has no `true` or `false` for a field's schema."""
    fields = {name: _as_object(part) for name, part in schema.get("properties", {}).items()}
    return schema | {"properties": fields} if fields else schema


def _as_object(schema: Any) -> dict[str, Any]:
    if isinstance(schema, dict):
        return schema
    return {"not": {}} if schema is False else {}


def embedded(schema: Any) -> Any:
    """With an id of its own, its references still count from its own top."""
    text = orjson.dumps(schema)
    if b'"$ref"' not in text and b'"$schema"' not in text:
        return schema
    return {"$id": f"urn:plugbay:{hashlib.sha256(text).hexdigest()[:16]}", **schema}
