"""Finding a slip in a schema. JSON Schema ignores a keyword that it does not know."""

from typing import Any

import orjson

from plugbay_abi.keywords import ASSERTING, KNOWN, meant
from plugbay_abi.values import pointer

_BY_NAME = "properties", "patternProperties", "dependentSchemas", "$defs", "definitions"
_HOLDERS = (
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "items", "prefixItems", "contains"),
    *("additionalProperties", "propertyNames", "unevaluatedProperties", "unevaluatedItems"),
)


def slip(schema: Any) -> str | None:
    """The first key that was surely meant to check something, and does not."""
    has_references = b'"$ref"' in orjson.dumps(schema)  # Then a schema may lie under any key.
    unread: list[tuple[tuple[str | int, ...], Any]] = [((), schema)]
    while unread:
        path, part = unread.pop()
        if isinstance(part, list):
            unread += (((*path, number), each) for number, each in enumerate(part))
        for key, value in part.items() if isinstance(part, dict) else ():
            if key in _BY_NAME and isinstance(value, dict):
                unread += (((*path, key, name), each) for name, each in value.items())
            elif key in _HOLDERS:
                unread.append(((*path, key), value))
            elif advice := _advice(key, value, has_references):
                return f"{pointer([*path, key])} is no keyword, so it checks nothing. {advice}"
    return None


def _advice(key: str, value: Any, has_references: bool) -> str | None:
    if key in KNOWN or key.startswith("x-"):
        return None
    if isinstance(value, dict) and "type" in value and not has_references:
        return 'Put a field under "properties", or begin a key of your own with x-'
    if (keyword := meant(key, 0.8)) in ASSERTING:
        return f'Write "{keyword}", or begin a key of your own with x-'
    return None
