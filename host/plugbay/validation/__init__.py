"""Strict JSON Schema validation: no coercion, no defaults, no fetching, no backtracking."""

from plugbay.validation.validator import Schema, SchemaError, Validator, Violation, check_written

__all__ = ["Schema", "SchemaError", "Validator", "Violation", "check_written"]
