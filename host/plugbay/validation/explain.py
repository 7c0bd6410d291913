"""Putting a validation error into words: where, what was expected, what came and what to do."""

import contextlib
from typing import Any

import orjson
from jsonschema_rs import ValidationError

from plugbay.validation import alternatives
from plugbay_abi.values import pointer

_Path = list[str | int]

_EXPECTED = {
    "const": "{}",
    "enum": "one of {}",
    "minimum": "at least {}",
    "maximum": "at most {}",
    "exclusiveMinimum": "more than {}",
    "exclusiveMaximum": "less than {}",
    "multipleOf": "a multiple of {}",
    "minLength": "at least {} characters",
    "maxLength": "at most {} characters",
    "pattern": "text matching {}",
    "minItems": "at least {} items",
    "maxItems": "at most {} items",
    "additionalItems": "at most {} items",
    "unevaluatedItems": "no further items",
    "uniqueItems": "items that are all different",
    "contains": 'an item that matches "contains"',
    "minContains": 'at least {} items that match "contains"',
    "maxContains": 'at most {} items that match "contains"',
    "minProperties": "at least {} keys",
    "maxProperties": "at most {} keys",
    "not": "a value that does not match {}",
    "anyOf": "a value that matches one of the alternatives",
    "oneOf": "a value that matches exactly one of the alternatives",
    "falseSchema": "no value here",
}
_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string", dict: "object"}


def value_problem(error: ValidationError, schema: Any) -> tuple[_Path, str, str]:
    keyword, path, value = error.kind.name, error.instance_path, error.instance
    detail: Any = next(iter(error.kind.as_dict().values()), None)
    branches = getattr(error.kind, "context", None) if keyword in alternatives.KEYWORDS else None
    if branches and all(branches):  # One with no errors matched, as did another.
        near = [errors for errors in branches if not _has_another_type(errors[0], path)]
        near = [errors for errors in near if not _has_another_tag(errors, path)] or near
        if len(near) == 1:  # Only one alternative has its type and tag, so it is the one meant.
            return value_problem(near[0][0], schema)
        if not near:
            keyword = "type"
            detail = [name for errors in branches for name in errors[0].kind.as_dict()["types"]]
    if keyword == "type":
        return (
            path,
            f"expected {' or '.join(detail)}, got {describe(value)}",
            _retype(value, detail),
        )
    if keyword == "required":
        return [*path, detail], "expected a value, got none", f"Add the key {_show(detail)}."
    if keyword in ("additionalProperties", "unevaluatedProperties"):
        problem = f"expected no such key, got {describe(value[detail[0]])}"  # type: ignore
        return [*path, detail[0]], problem, _known_keys(detail[0], error.schema_path, schema)
    if keyword == "propertyNames":
        problem = f"a key is not allowed: {value_problem(detail, schema)[1]}"
        return [*path, detail.instance], problem, ""
    expected = _EXPECTED.get(keyword, f'a value that meets "{keyword}"').format(_show(detail, 300))
    return path, f"expected {expected}, got {describe(value)}", ""


def _has_another_type(error: ValidationError, path: _Path) -> bool:
    return error.kind.name == "type" and error.instance_path == path


def _has_another_tag(errors: list[ValidationError], path: _Path) -> bool:
    """A constant field, such as `kind`, tells the members of a union apart."""
    return any(e.kind.name == "const" and e.instance_path[:-1] == path for e in errors)


def schema_problem(error: ValidationError) -> str:
    if error.kind.name == "format":
        return (
            f"{pointer(error.instance_path)}: the pattern {_show(error.instance)} is invalid, too "
            "large, or uses lookaround or a backreference, which cannot be matched in bounded time "
            '(use "not" or "allOf" instead)'
        ).removeprefix(": ")
    if "retriev" in error.message.lower():
        outside = error.message.partition(" is not present")[0].removeprefix("Resource ")
        return f"it refers to {outside}, and schemas are never fetched (copy it into $defs)"
    if error.instance_path[-1:] == ["type"]:
        kinds = "string, number, integer, boolean, array, object or null"
        return f"{pointer(error.instance_path)}: a type is {kinds}, not {_show(error.instance)}"
    return f"{pointer(error.instance_path)}: {error.message[:300]}".removeprefix(": ")


def describe(value: Any) -> str:
    if value is None:
        return "null"
    return f"{_TYPES.get(type(value), 'array')} {_show(value)}"


def _show(value: Any, most: int = 60) -> str:
    text = orjson.dumps(value, default=str)[: 4 * most + 4].decode(errors="ignore")
    return text if len(text) <= most else text[:most] + "…"


def _retype(value: Any, wanted: list[str]) -> str:
    if isinstance(value, str) and len(value) < 10_000:
        with contextlib.suppress(ValueError):
            kind = describe(orjson.loads(value)).partition(" ")[0]
            if kind in wanted or (kind == "integer" and "number" in wanted):
                return f"Send {_show(orjson.loads(value))} without quotes."
    if "string" in wanted and isinstance(value, int | float):
        return f'Send "{_show(value)}" in quotes.'
    return "Send true or false." if wanted == ["boolean"] else ""


def _known_keys(key: str, schema_path: _Path, schema: Any) -> str:
    import difflib

    try:
        for step in schema_path[:-1]:
            schema = schema[step]
        known = list(schema["properties"])
    except (LookupError, TypeError):
        return "Remove it."
    if close := difflib.get_close_matches(key[:100], known, 1):
        return f"Did you mean {_show(close[0])}?"
    return f"The keys are {_show(known, 300)}." if known else "Remove it."
