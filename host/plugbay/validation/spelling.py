"""Finding the slips in a schema. JSON Schema ignores a keyword that it does not know."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from plugbay.validation.alternatives import BY_NAME
from plugbay_abi.keywords import ASSERTING, KNOWN, meant
from plugbay_abi.values import pointer, steps

_Path = tuple[str | int, ...]

_HOLDERS = (
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "items", "prefixItems", "contains"),
    *("additionalProperties", "propertyNames", "unevaluatedProperties", "unevaluatedItems"),
)
_TYPES = "string", "number", "integer", "boolean", "array", "object"
_MOST_NAMED = 10
_MOST_GUESSED = 1000  # Different keys. Each guess is slow.


def slips(schema: Any) -> str:
    """The keys that were surely meant to check something, and do not. Empty if there are none."""
    parts = dict(_parts(schema))
    on_the_way = {path[:end] for path in parts for end in range(1, len(path) + 1)}
    strange = dict.fromkeys(key for part in parts.values() for key in part if _is_strange(key))
    guesses = {key: meant(key, 0.8) for key in itertools.islice(strange, _MOST_GUESSED)}
    found: list[str] = []
    for path, part in parts.items():
        for key, value in part.items():
            if len(found) == _MOST_NAMED:
                break
            if key == "properties" and _holds_the_closing(value):
                found.append(f"{pointer([*path, key])}: move additionalProperties out of it")
            elif (
                key in strange
                and (*path, key) not in on_the_way
                and (advice := _advice(guesses.get(key), value))
            ):
                found.append(f"{pointer([*path, key])} is no keyword: {advice}")
    if not found:
        return ""
    return "; ".join(found) + ". Such a key checks nothing, so begin one of your own with x-"


def _parts(schema: Any) -> Iterator[tuple[_Path, dict[str, Any]]]:
    """Each subschema, with those that a reference finds under other keys, as OpenAPI's do."""
    unread: list[tuple[_Path, Any]] = [((), schema)]
    seen = set()
    for path, part in unread:
        if isinstance(part, list):
            unread += (((*path, number), each) for number, each in enumerate(part))
        if not isinstance(part, dict) or path in seen:
            continue
        seen.add(path)
        yield path, part
        for key, value in part.items():
            if key in BY_NAME and isinstance(value, dict):
                unread += (((*path, key, name), each) for name, each in value.items())
            elif key in _HOLDERS:
                unread.append(((*path, key), value))
            elif key == "$ref" and str(value).startswith("#/"):
                with contextlib.suppress(LookupError, TypeError):
                    unread.append(_target(schema, value))


def _target(schema: Any, reference: str) -> tuple[_Path, Any]:
    path = tuple(steps(unquote(reference)))
    for step in path:
        schema = schema[step]
    return path, schema


def _holds_the_closing(properties: Any) -> bool:
    return isinstance(properties, dict) and properties.get("additionalProperties") is False


def _is_strange(key: str) -> bool:
    return key not in KNOWN and not key.startswith("x-")


def _advice(keyword: str | None, value: Any) -> str | None:
    if keyword in ASSERTING:
        return f'write "{keyword}"'
    if isinstance(value, dict) and value.get("type") in _TYPES:
        return 'put a field under "properties"'
    return None
