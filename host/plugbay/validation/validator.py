from dataclasses import dataclass
from typing import Any

import jsonschema_rs

from plugbay.validation import explain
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
            self._compiled = jsonschema_rs.validator_for(
                schema,
                validate_formats=False,
                offline=True,
                # Even with a cap on backtracking, one lookahead takes quadratic time.
                pattern_options=jsonschema_rs.RegexOptions(),
            )
        except jsonschema_rs.ValidationError as error:
            raise SchemaError(explain.schema_problem(error)) from None
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            raise SchemaError(str(error)) from None
        self._schema = schema
        self.is_valid = self._compiled.is_valid

    def violation(self, value: Any, place: tuple[str | int, ...] = ()) -> Violation | None:
        """The first thing wrong with `value`, which lies at `place` in a larger one."""
        try:
            self._compiled.validate(value)
        except jsonschema_rs.ValidationError as error:
            path, problem, hint = explain.value_problem(error, self._schema)
            return Violation(pointer([*place, *path]), problem, hint)
        return None
