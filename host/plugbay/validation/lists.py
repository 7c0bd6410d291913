"""The schema for a list of records, which also refuses whatever is not a JSON value."""

from typing import Any

RECORD = "json-schema:///record"
_SCALAR = {"enum": ["string", "number", "integer", "boolean", "null"]}
_ANNOTATIONS = ["type", "title", "description"]
_COLUMN_KEYWORDS = ["enum", "format", "pattern", "minLength", "maxLength", "minimum", "maximum"]
# Matches a record schema that pins each of its columns to scalars, and refers to nothing.
TABLE = {
    "type": "object",
    "propertyNames": {"enum": [*_ANNOTATIONS, "required", "properties", "additionalProperties"]},
    "properties": {
        "type": {"const": "object"},
        "additionalProperties": {"const": False},
        "properties": {
            "additionalProperties": {
                "type": "object",
                "required": ["type"],
                "propertyNames": {"enum": [*_ANNOTATIONS, *_COLUMN_KEYWORDS]},
                "properties": {"type": {"anyOf": [_SCALAR, {"type": "array", "items": _SCALAR}]}},
            }
        },
    },
}
_JSON = {
    "type": ["string", "number", "boolean", "null", "array", "object"],
    "items": {"$ref": "#/$defs/json"},
    "additionalProperties": {"$ref": "#/$defs/json"},
}


def of(record: Any, is_table: bool) -> dict[str, Any]:
    """A table's columns need no second visit to prove that they are JSON."""
    item = {"type": "object", "additionalProperties": _JSON}
    return {"items": item | (record if is_table else {"$ref": RECORD}), "$defs": {"json": _JSON}}
