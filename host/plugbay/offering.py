"""A tool's name and schema in the form that models take."""

import hashlib
import re
from typing import Any

from plugbay.packages.model import Tool


def plain_name(name: str) -> str:
    """Most models take only 64 letters, digits, hyphens and underscores."""
    plain = name.replace("/", "__")
    if re.fullmatch(r"[A-Za-z0-9_-]{1,64}", plain) and "__" not in name:
        return plain
    mark = hashlib.sha256(name.encode()).hexdigest()[:6]
    return f"{re.sub('[^A-Za-z0-9_-]', '_', plain)[:57]}_{mark}"


def input_with_records(tool: Tool) -> tuple[dict[str, Any], str | None]:
    """Its input schema, with a property for its records, and that property's name."""
    schema: dict[str, Any] = (tool.input if isinstance(tool.input, dict) else {}) | {
        "type": "object"
    }
    if tool.records is None:
        return schema, None
    properties, key = schema.get("properties", {}), "records"
    while key in properties:
        key += "_"
    records = {"type": "array", "items": embedded(tool.records, "records")}
    return schema | {"properties": properties | {key: records}}, key


def embedded(schema: Any, name: str) -> Any:
    """With an id of its own, its references still count from its own top."""
    has_references = isinstance(schema, dict) and "'$ref'" in repr(schema)
    return {"$id": f"urn:plugbay:{name}", **schema} if has_references else schema
