"""Seeded values for a JSON Schema. It only proposes: the validator says which are valid."""

import contextlib
import math
import random
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

import orjson
from rstr.xeger import Xeger

from plugbay import Validator
from plugbay_abi import values

_TRIES, _DEEPEST, _MOST_PARTS, _LONGEST = 60, 6, 2000, 10_000
_TEXTS = ["", "a", "007", "1", "true", "null", " two words ", "é字🙂", "=1+1", "<b>&\"'", "a\nb"]
_NUMBERS = [0, 1, -1, 2, 7, 100, 0.5, 7.25, -2.5]
_FORMATS = {"email": "a@example.com", "uri": "https://example.com/", "time": "08:30:00Z"}
_SCALARS = ["string", "integer", "number", "boolean", "null"]
_IMPLIED = {"properties": "object", "required": "object", "items": "array", "pattern": "string"}


class Generator:
    def __init__(self, schema: Any, seed: str) -> None:
        self._schema = schema
        self._validator = Validator(schema)
        self._random = random.Random(seed)
        self._room = 0

    def valid(self) -> dict[str, Any] | None:
        """An object that fits the schema, or None if none was found."""
        for _ in range(_TRIES):
            self._room = _MOST_PARTS
            # A proposal can fail in many ways on an odd schema, and there is another after it.
            with contextlib.suppress(Exception):
                value = values.parse(orjson.dumps(self._value(self._schema, 0)))
                if isinstance(value, dict) and not self._validator.violation(value):
                    return value
        return None

    def invalid(self, value: dict[str, Any]) -> dict[str, Any] | None:
        """`value` with one thing wrong, or None if the schema takes all that was tried."""
        for _ in range(_TRIES):
            wrong = self._spoilt(value, True)
            if self._validator.violation(wrong):
                return dict(wrong)
        return None

    def _value(self, schema: Any, depth: int) -> Any:
        self._room -= 1
        if self._room < 0:
            raise OverflowError
        schema, pick = self._flat(schema), self._random.choice
        if "const" in schema:
            return schema["const"]
        if "enum" in schema:
            return pick(schema["enum"])
        if schema.get("examples") and self._random.random() < 0.5:
            return pick(schema["examples"])
        implied = [kind for key, kind in _IMPLIED.items() if key in schema]
        kinds = schema.get("type") or implied or [*_SCALARS, "array", "object"]
        match "object" if depth == 0 else pick(kinds) if isinstance(kinds, list) else kinds:
            case "object":
                return self._object(schema, depth + 1)
            case "array":
                return self._array(schema, depth + 1)
            case "string":
                return self._text(schema)
            case "integer" | "number" as kind:
                return self._number(schema, kind == "integer")
            case "boolean":
                return pick([True, False])
        return None

    def _flat(self, schema: Any) -> dict[str, Any]:
        """With its reference followed, one branch of each choice taken, and all merged."""
        flat = dict(schema) if isinstance(schema, dict) else {}
        parts = list(flat.pop("allOf", ()))
        parts += [self._random.choice(flat.pop(key)) for key in ("anyOf", "oneOf") if key in flat]
        if reference := flat.pop("$ref", None):
            target = self._schema
            for key in values.steps(unquote(reference)):
                target = target[int(key) if isinstance(target, list) else key]
            parts.append(target)
        for part in map(self._flat, parts):
            required = [*flat.get("required", ()), *part.get("required", ())]
            properties = part.get("properties", {}) | flat.get("properties", {})
            both = (
                {"required": required, "properties": properties} if required or properties else {}
            )
            flat = part | flat | both
        return flat

    def _object(self, schema: dict[str, Any], depth: int) -> dict[str, Any]:
        properties, rest = schema.get("properties", {}), schema.get("additionalProperties", True)
        optional = [name for name in properties if self._random.random() < 0.6]
        if rest is not False and not properties and depth > 1:
            optional = self._random.sample(_TEXTS, self._random.randint(0, 2))
        names = dict.fromkeys([*schema.get("required", ()), *optional * (depth < _DEEPEST)])
        return {name: self._value(properties.get(name, rest), depth) for name in names}

    def _array(self, schema: dict[str, Any], depth: int) -> list[Any]:
        first, rest = schema.get("prefixItems", []), schema.get("items", True)
        first, rest = (rest, False) if isinstance(rest, list) else (first, rest)
        least = int(schema.get("minItems", 0))
        more = self._random.randint(0, 3) if depth < _DEEPEST and rest is not False else 0
        count = int(min(max(least, len(first)) + more, schema.get("maxItems", math.inf)))
        return [self._value(first[i] if i < len(first) else rest, depth) for i in range(count)]

    def _text(self, schema: dict[str, Any]) -> str:
        day = f"2026-{self._random.randint(1, 12):02}-{self._random.randint(1, 28):02}"
        formats = _FORMATS | {"date": day, "date-time": f"{day}T08:30:00Z"}
        formatted = formats.get(schema.get("format", ""))
        if formatted and not Validator({"pattern": schema.get("pattern", "")}).violation(formatted):
            return formatted
        if "pattern" in schema:
            return Xeger(_Dice(self._random.random()), star_plus_limit=8).xeger(schema["pattern"])
        text = self._random.choice(_TEXTS).ljust(
            min(int(schema.get("minLength", 0)), _LONGEST), "x"
        )
        return text[: int(schema.get("maxLength", _LONGEST))]

    def _number(self, schema: dict[str, Any], is_whole: bool) -> float:
        low = schema.get("minimum", schema.get("exclusiveMinimum"))
        high = schema.get("maximum", schema.get("exclusiveMaximum"))
        edges = [edge + step for edge in (low, high) if edge is not None for step in (-1, 0, 1)]
        edges += [] if low is None or high is None else [(low + high) / 2]
        near = [*_NUMBERS, *edges]
        if step := schema.get("multipleOf"):
            near = [(round(number / step) + more) * step for number in near for more in (-1, 0, 1)]
        near = [int(number) for number in near] if is_whole else near
        validator = Validator(
            {k: v for k, v in schema.items() if k.endswith(("imum", "multipleOf"))}
        )
        return self._random.choice([n for n in near if not validator.violation(n)])

    def _spoilt(self, value: Any, is_top: bool = False) -> Any:
        pick = self._random.choice
        if isinstance(value, dict | list) and value and self._random.random() < 0.8:
            key = pick(list(value) if isinstance(value, dict) else range(len(value)))
            copy = value.copy()
            if self._random.random() < 0.2:
                del copy[key]
            else:
                copy[key] = self._spoilt(value[key])
            return copy
        if is_top:
            return value | {"unexpected": 1}
        if self._random.random() < 0.6:
            return pick(list(_lookalikes(value)))
        return pick([None, [value], {}, "", -(10**9), 10**9, 0.5])


def _lookalikes(value: Any) -> Iterator[Any]:
    """What a lenient host would turn back into `value`'s type."""
    if isinstance(value, str):
        yield from (7, True)
    else:
        yield orjson.dumps(value).decode()
    if type(value) in (bool, int, float):
        yield int(value) if isinstance(value, bool) else True


class _Dice(random.Random):
    """For patterns, whose characters come in a set's order and whose nested repeats multiply."""

    _left = _LONGEST

    def choice(self, seq: Any) -> Any:
        return super().choice(sorted(seq) if isinstance(seq[0], str) else seq)

    def randint(self, a: int, b: int) -> int:
        self._left -= (repeats := super().randint(a, b))
        if self._left < 0:
            raise OverflowError
        return repeats
