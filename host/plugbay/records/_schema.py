"""What a record schema says about columns. It validates nothing."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from plugbay.errors import RecordsError
from plugbay.records._file import quote
from plugbay_abi.values import steps

# Kinds are disjoint, so that allOf is an intersection and anyOf a union.
MOMENTS = frozenset({"date", "date-time", "time"})
_STRINGS = MOMENTS | {"text", "choice"}
ANY = _STRINGS | {"number", "integer", "boolean", "null", "array", "object"}
_KINDS_OF_TYPE = {"string": _STRINGS, "number": frozenset({"number", "integer"})}
_KIND_OF_VALUE = {
    str: "choice",
    bool: "boolean",
    int: "integer",
    float: "number",
    list: "array",
    dict: "object",
    type(None): "null",
}


@dataclass(frozen=True)
class Shape:
    """What one schema allows. Subschemas stay unread, since they may refer back to it."""

    kinds: frozenset[str] = ANY
    choices: frozenset[str] = frozenset()
    properties: Mapping[str, Any] = field(default_factory=dict)
    required: frozenset[str] = frozenset()
    additional: Any = True


class Columns:
    """The properties of a record, as a table's headings name them."""

    def __init__(self, schema: dict[str, Any] | bool | None) -> None:
        self._root = schema
        self._shapes: dict[int, Shape] = {}
        self._record = self._shape(schema)
        self.required = self._record.required
        self.names = self.required.union(self._record.properties)
        self._spellings: dict[str, list[str]] = {}
        for name in sorted(self.names):
            self._spellings.setdefault(fold(name), []).append(name)

    def candidates(self, heading: str) -> list[str]:
        return [heading] if heading in self.names else self._spellings.get(fold(heading), [])

    def key(self, heading: str) -> str:
        names = self.candidates(heading)
        if len(names) > 1:
            message = f"the heading {quote(heading)} could be {' or '.join(map(quote, names))}"
            raise RecordsError("bad_header", message, "Spell it exactly as one of them.")
        return names[0] if names else heading

    def shape(self, key: str) -> Shape:
        return self._shape(self._record.properties.get(key, self._record.additional))

    def _shape(self, schema: Any) -> Shape:
        if not isinstance(schema, dict):
            return Shape()
        if id(schema) not in self._shapes:
            self._shapes[id(schema)] = Shape()  # ends a cycle of references
            self._shapes[id(schema)] = _combined(_both, list(self._parts(schema)))
        return self._shapes[id(schema)]

    def _parts(self, schema: dict[str, Any]) -> Iterator[Shape]:
        yield from _own_parts(schema)
        yield self._shape(_resolve(self._root, schema.get("$ref", "")))
        yield from map(self._shape, schema.get("allOf", ()))
        for keyword in ("anyOf", "oneOf"):
            if schema.get(keyword):
                yield _combined(_either, list(map(self._shape, schema[keyword])))


def fold(heading: str) -> str:
    folded = unicodedata.normalize("NFKC", heading).casefold()
    return re.sub(r"[\s_-]+", "", folded) or folded


def _own_parts(schema: dict[str, Any]) -> Iterator[Shape]:
    yield Shape(
        properties=schema.get("properties", {}),
        required=frozenset(schema.get("required", ())),
        additional=schema.get("additionalProperties", True),
    )
    if types := schema.get("type"):
        names = [types] if isinstance(types, str) else types
        yield Shape(frozenset(kind for name in names for kind in _KINDS_OF_TYPE.get(name, [name])))
    if schema.get("format") in MOMENTS:
        others = ANY - _STRINGS if types else frozenset({"null"})
        yield Shape(others | {schema["format"], "choice"})
    if "enum" in schema:
        yield _listed(schema["enum"])
    if "const" in schema:
        yield _listed([schema["const"]])


def _listed(values: list[Any]) -> Shape:
    kinds = {_KIND_OF_VALUE[type(value)] for value in values}
    if "number" in kinds:
        kinds.add("integer")
    return Shape(frozenset(kinds), frozenset(value for value in values if isinstance(value, str)))


def _resolve(root: Any, reference: str) -> Any:
    if reference != "#" and not reference.startswith("#/"):
        return True
    try:
        for key in steps(unquote(reference)):
            root = root[int(key) if isinstance(root, list) else key]
    except (LookupError, TypeError, ValueError):
        return True
    return root


def _combined(combine: Callable[[Shape, Shape], Shape], shapes: list[Shape]) -> Shape:
    """By halves, as each step nests the schemas of a shared property one level deeper."""
    if not (half := len(shapes) // 2):
        return shapes[0]
    return combine(_combined(combine, shapes[:half]), _combined(combine, shapes[half:]))


def _both(one: Shape, other: Shape) -> Shape:
    return Shape(
        one.kinds & other.kinds,
        one.choices | other.choices,
        _merge("allOf", one.properties, other.properties),
        one.required | other.required,
        other.additional if one.additional is True else one.additional,
    )


def _either(one: Shape, other: Shape) -> Shape:
    return Shape(
        one.kinds | other.kinds,
        one.choices | other.choices,
        _merge("anyOf", one.properties, other.properties),
        one.required & other.required,
    )


def _merge(keyword: str, one: Mapping[str, Any], other: Mapping[str, Any]) -> dict[str, Any]:
    shared = {name: {keyword: [one[name], other[name]]} for name in one.keys() & other.keys()}
    return {**one, **other, **shared}
