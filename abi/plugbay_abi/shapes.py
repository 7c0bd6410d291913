"""Writing the schemas of the host and its built-in providers."""

from typing import Any

TEXT, FLAG, INTEGER = {"type": "string"}, {"type": "boolean"}, {"type": "integer"}
COUNT = INTEGER | {"minimum": 0}


def array(items: Any) -> dict[str, Any]:
    return {"type": "array", "items": items}


def or_null(schema: dict[str, Any]) -> dict[str, Any]:
    return {"anyOf": [schema, {"type": "null"}]}


def growing(required: dict[str, Any], /, **optional: Any) -> dict[str, Any]:
    """A result, which a later version may add to."""
    return {"type": "object", "properties": required | optional, "required": list(required)}


def closed(required: dict[str, Any] | None = None, /, **optional: Any) -> dict[str, Any]:
    """An object with these properties and no others."""
    return {
        "type": "object",
        "properties": (required or {}) | optional,
        "required": list(required or ()),
        "additionalProperties": False,
    }
