import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import jsonschema_rs

from plugbay.validation import explain, lists
from plugbay_abi.values import pointer

Schema = dict[str, Any] | bool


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
            self._compiled = _compile(schema)
        except jsonschema_rs.ValidationError as error:
            raise SchemaError(explain.schema_problem(error)) from None
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            raise SchemaError(str(error)) from None
        self._schema = schema

    @functools.cached_property
    def all_valid_objects(self) -> Callable[[list[Any]], bool]:
        """Checks in one step that a list holds valid objects, made of nothing but JSON values.

        It is False for NaN, and raises ValueError for a type that JSON does not have.
        """
        registry = jsonschema_rs.Registry([(lists.RECORD, self._schema)], retriever=_no_retrieval)
        is_table = _compile(lists.TABLE).is_valid(self._schema)
        return _compile(lists.of(self._schema, is_table), registry=registry).is_valid

    def violation(self, value: Any, place: tuple[str | int, ...] = ()) -> Violation | None:
        """The first thing wrong with `value`, which lies at `place` in a larger one."""
        try:
            self._compiled.validate(value)
        except jsonschema_rs.ValidationError as error:
            path, problem, hint = explain.value_problem(error, self._schema)
            return Violation(pointer([*place, *path]), problem, hint)
        return None


def _compile(schema: Schema, **options: Any) -> jsonschema_rs.Validator:
    return jsonschema_rs.validator_for(
        schema,
        validate_formats=False,
        offline=True,
        # Even with a cap on backtracking, one lookahead takes quadratic time.
        pattern_options=jsonschema_rs.RegexOptions(),
        **options,
    )


def _no_retrieval(uri: str) -> NoReturn:
    raise LookupError(uri)
