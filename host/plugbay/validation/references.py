"""Bounding what references can make a schema cost.

Without them, each part of a schema meets each part of a value at most once. With them a few lines
can apply one part a billion times, or nest deep enough to overflow the validator's stack.
"""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import orjson
from jsonschema_rs import ReferencingError, Registry, Resolved, Resolver

from plugbay_abi.limits import MIB

MAX_REFERENCES = 5000
MAX_REPEATS = 10_000
MAX_CHAIN = 32

_MAX_FOLLOWED_PARTS, _MAX_FOLLOWED_BYTES = 200_000, 32 * MIB
_MAX_ERRORS, _MAX_COPIED_BYTES = 20_000, 32 * MIB
_ROOT = "json-schema:///"
_REFERENCES = "$ref", "$dynamicRef", "$recursiveRef"
_IN_PLACE = "allOf", "anyOf", "oneOf", "not", "if", "then", "else"
_OTHERS = {
    str: ("additionalProperties", "unevaluatedProperties"),
    int: ("items", "additionalItems", "unevaluatedItems"),
}


@dataclass(eq=False)
class _Part:
    """A subschema, and those that it applies. A step into a value is a key or an index."""

    in_place: list["_Part"] = field(default_factory=list)
    by_step: dict[str | int, list["_Part"]] = field(default_factory=dict)
    otherwise: dict[type, list["_Part"]] = field(default_factory=dict)
    always: dict[type, list["_Part"]] = field(default_factory=dict)
    width: int = 0  # How many parts meet a value that it is applied to, repeats included.
    chain: int = 0
    errors: int = 1  # About how many it can give for one value.

    @property
    def descends(self) -> bool:
        return any((self.by_step, *self.otherwise.values(), *self.always.values()))

    def below(self, step: str | int) -> list["_Part"]:
        return (self.by_step.get(step) or self.otherwise[type(step)]) + self.always[type(step)]


class Graph:
    """Raises ValueError for a schema that costs too much whatever the value."""

    def __init__(self, schema: Any, retriever: Any) -> None:
        resolver = Registry([(_ROOT, schema)], retriever=retriever).resolver(_ROOT)
        text = orjson.dumps(schema)
        self._is_dynamic = b'"$dynamicAnchor"' in text or b'"$recursiveAnchor"' in text
        self._followed_bytes = 0
        self._parts: list[_Part] = []
        self._targets: dict[object, _Part] = {}
        self._unread: list[tuple[_Part, Any, Resolver]] = []
        self._root = self._new(schema, self._inside(schema, resolver))
        while self._unread:
            self._read(*self._unread.pop())
        for part in self._parts:
            self._measure(part, 1)

    def can_explain(self, value: Any, path: Sequence[str | int]) -> bool:
        """Whether every error in the part of `value` at `path` can be gathered cheaply.

        The validator remembers its answers while it decides, but not while it gathers errors.
        Three alternatives that each refer back to the schema then triple the errors at each level,
        and each error holds a copy of all that lies below it.
        """
        outer, step = Counter([self._root]), None
        for below in path:
            value, outer, step = value[below], _applied(outer, step), below
        errors, copied = 0, 0
        places = [(value, outer, step)]
        while places:
            value, outer, step = places.pop()
            applied = _applied(outer, step)
            here = sum(part.errors * times for part, times in applied.items())
            inner = Counter({part: times for part, times in applied.items() if part.descends})
            steps = _steps(value) if inner else ()
            errors += here + len(inner) * len(steps)
            copied += here * len(orjson.dumps(value, default=str))
            if errors > _MAX_ERRORS or copied > _MAX_COPIED_BYTES:
                return False
            places += ((value[below], inner, below) for below in steps)
        return True

    def _new(self, schema: Any, resolver: Resolver) -> _Part:
        if len(self._parts) == _MAX_FOLLOWED_PARTS or self._followed_bytes > _MAX_FOLLOWED_BYTES:
            raise ValueError("it is too large once its references are followed")
        self._parts.append(part := _Part())
        self._unread.append((part, schema if isinstance(schema, dict) else {}, resolver))
        return part

    def _read(self, part: _Part, schema: Any, resolver: Resolver) -> None:
        def parts(*found: Any) -> list[_Part]:
            flat = (s for each in found for s in (each if isinstance(each, list) else [each]))
            return [
                self._new(s, self._inside(s, resolver)) for s in flat if isinstance(s, dict | bool)
            ]

        def members(keyword: str) -> dict[str, Any]:
            return found if isinstance(found := schema.get(keyword), dict) else {}

        if isinstance(schema.get("required"), list):
            part.errors += len(schema["required"])
        if isinstance(schema.get("enum"), list):  # Its error holds a copy of every option.
            part.errors += len(schema["enum"]) // 50
        dependent = *members("dependentSchemas").values(), *members("dependencies").values()
        part.in_place = parts(*map(schema.get, _IN_PLACE), *dependent)
        for keyword in _REFERENCES:
            if isinstance(schema.get(keyword), str):
                part.in_place.append(self._target(keyword, schema[keyword], resolver))
        part.by_step = {key: parts(each) for key, each in members("properties").items()}
        if isinstance(first := schema.get("prefixItems"), list):
            part.by_step.update(enumerate(map(parts, first)))
        part.otherwise = {kind: parts(*map(schema.get, names)) for kind, names in _OTHERS.items()}
        part.always = {
            str: parts(schema.get("propertyNames"), *members("patternProperties").values()),
            int: parts(schema.get("contains")),
        }

    def _target(self, keyword: str, reference: str, resolver: Resolver) -> _Part:
        scope = self._is_dynamic and frozenset(resolver.dynamic_scope)
        key = keyword, reference, resolver.base_uri, scope
        if key not in self._targets:
            lookup = resolver.lookup if keyword == "$ref" else resolver.lookup_dynamic_ref
            # The schema compiled, so a reference that leads nowhere is one that its draft ignores.
            self._targets[key] = self._new(*self._follow(lookup, reference) or (True, resolver))
        return self._targets[key]

    def _inside(self, schema: Any, resolver: Resolver) -> Resolver:
        """An id moves the base that references count from, unless the schema's draft ignores it."""
        for name in (schema.get("$id"), schema.get("id")) if isinstance(schema, dict) else ():
            is_id = isinstance(name, str) and not name.startswith("#")
            if is_id and (found := self._follow(resolver.lookup, name)) and found[0] == schema:
                return found[1]
        return resolver

    def _follow(self, lookup: Callable[[str], Resolved], uri: Any) -> tuple[Any, Resolver] | None:
        try:
            found = lookup(uri)
        except ReferencingError:
            return None
        self._followed_bytes += len(orjson.dumps(contents := found.contents))
        return contents, found.resolver

    def _measure(self, part: _Part, depth: int) -> None:
        if depth + max(part.chain - 1, 0) > MAX_CHAIN:
            raise ValueError(
                f"its references loop, or lead over {MAX_CHAIN} schemas deep, without moving "
                "into a property or an item"
            )
        if part.width:
            return
        for each in part.in_place:
            self._measure(each, depth + 1)
        part.chain = 1 + max((each.chain for each in part.in_place), default=0)
        part.width = 1 + sum(each.width for each in part.in_place)
        if part.width > len(self._parts) + MAX_REPEATS:
            raise ValueError(
                f"its references apply the same parts to one value over {MAX_REPEATS:,} times"
            )


def count(text: bytes) -> int:
    """At least the number of references in a schema's JSON."""
    return sum(text.count(f'"{keyword}":'.encode()) for keyword in _REFERENCES)


def _steps(value: Any) -> Collection[str | int]:
    if isinstance(value, dict):
        return value.keys()
    return range(len(value)) if isinstance(value, list | tuple) else ()


def _applied(outer: Counter[_Part], step: str | int | None) -> Counter[_Part]:
    """How often each part meets the value that lies `step` below, or with None the same value."""
    applied: Counter[_Part] = Counter()
    for part, times in outer.items():
        unread = [part] if step is None else part.below(step)
        while unread:
            applied[each := unread.pop()] += times
            unread += each.in_place
    return applied
