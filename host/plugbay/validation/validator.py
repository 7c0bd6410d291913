import contextlib
import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import jsonschema_rs
import orjson

from plugbay.validation import alternatives, explain, lists, references, spelling
from plugbay_abi.limits import MIB
from plugbay_abi.values import pointer

Schema = dict[str, Any] | bool

_PATTERN_BYTES, _ALL_PATTERNS_BYTES = 10 * MIB, 256 * MIB


class SchemaError(ValueError):
    """A schema that cannot be compiled."""


@dataclass(frozen=True)
class Violation:
    pointer: str
    problem: str
    hint: str

    def __str__(self) -> str:
        return f"{self.pointer}: {self.problem}" if self.pointer else self.problem


class Validator:
    def __init__(self, schema: Schema) -> None:
        try:
            count = references.count(text := orjson.dumps(schema))
            if count > references.MAX_REFERENCES:
                raise ValueError(f"it has over {references.MAX_REFERENCES:,} references")
            # Twelve characters of a pattern can compile to megabytes.
            self._pattern_bytes = min(
                _PATTERN_BYTES, _ALL_PATTERNS_BYTES // (_patterns(schema) or 1)
            )
            self._compiled = _compile(schema, self._pattern_bytes)
            self._graph = references.Graph(schema, _no_retrieval) if count else None
        except jsonschema_rs.ValidationError as error:
            raise SchemaError(explain.schema_problem(error)) from None
        except (ValueError, orjson.JSONEncodeError, jsonschema_rs.ReferencingError) as error:
            raise SchemaError(str(error)) from None
        self._schema = schema
        self._has_alternatives = any(f'"{key}"'.encode() in text for key in alternatives.KEYWORDS)

    @functools.cached_property
    def all_valid_objects(self) -> Callable[[list[Any]], bool]:
        """Checks in one step that a list holds valid objects, made of nothing but JSON values.

        It is False for NaN, and raises ValueError for a type that JSON does not have.
        """
        registry = jsonschema_rs.Registry([(lists.RECORD, self._schema)], retriever=_no_retrieval)
        is_table = _compile(lists.TABLE).is_valid(self._schema)
        schema = lists.of(self._schema, is_table)
        return _compile(schema, self._pattern_bytes, registry=registry).is_valid

    def violation(self, value: Any, place: tuple[str | int, ...] = ()) -> Violation | None:
        """The first thing wrong with `value`, which lies at `place` in a larger one."""
        if self._compiled.is_valid(value):
            return None
        if (costly := self._too_costly_to_explain(value)) is not None:
            part = explain.describe(functools.reduce(operator.getitem, costly, value))
            problem = f"expected a value that meets the schema, got {part}"
            hint = "It is too large, or too deep among alternatives, to say which part is wrong."
            return Violation(pointer([*place, *costly]), problem, hint)
        if error := _first_error(self._compiled, value):
            path, problem, hint = explain.value_problem(error, self._schema)
            return Violation(pointer([*place, *path]), problem, hint)
        return None

    def _too_costly_to_explain(self, value: Any) -> list[str | int] | None:
        """The path of the invalid part of `value`, if no more can be said of it quickly."""
        if not self._has_alternatives:
            return None
        error = self._locator and _first_error(self._locator, value)
        if error and not alternatives.are_the_cause(error):
            return None
        path = error.instance_path if error else []
        with contextlib.suppress(ValueError, jsonschema_rs.ReferencingError):
            self._graph = self._graph or references.Graph(self._schema, _no_retrieval)
        return None if self._graph and self._graph.can_explain(value, path) else path

    @functools.cached_property
    def _locator(self) -> jsonschema_rs.Validator | None:
        """None where a reference or an `unevaluated` keyword must see into the alternatives."""
        if b'"unevaluated' not in orjson.dumps(self._schema):
            with contextlib.suppress(ValueError, jsonschema_rs.ReferencingError):
                return _compile(alternatives.hidden(self._schema), self._pattern_bytes)
        return None


def _first_error(
    validator: jsonschema_rs.Validator, value: Any
) -> jsonschema_rs.ValidationError | None:
    try:
        validator.validate(value)
    except jsonschema_rs.ValidationError as error:
        return error
    return None


def check_written(schema: Schema) -> None:
    """As `Validator`, and also refuses a slip that its author can mend."""
    Validator(schema)
    if problem := spelling.slips(schema):
        raise SchemaError(problem)


def _compile(
    schema: Schema, pattern_bytes: int = _PATTERN_BYTES, **options: Any
) -> jsonschema_rs.Validator:
    return jsonschema_rs.validator_for(
        schema,
        validate_formats=False,
        offline=True,
        # Even with a cap on backtracking, one lookahead takes quadratic time.
        pattern_options=jsonschema_rs.RegexOptions(size_limit=pattern_bytes),
        **options,
    )


def _patterns(schema: Schema) -> int:
    count = 0
    unread: list[Any] = [schema]
    while unread:
        if isinstance(part := unread.pop(), dict):
            by_key = part.get("patternProperties")
            count += ("pattern" in part) + (len(by_key) if isinstance(by_key, dict) else 0)
            unread += part.values()
        elif isinstance(part, list):
            unread += part
    return count


def _no_retrieval(uri: str) -> NoReturn:
    raise LookupError(uri)
