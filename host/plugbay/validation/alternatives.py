"""Finding which `anyOf` or `oneOf` a value fails, without gathering each alternative's errors.

Elsewhere the validator stops at the first error. Under these two it gathers them all, each with a
copy of its part of the value. Under `not` it only decides.
"""

from typing import Any

from jsonschema_rs import ValidationError

KEYWORDS = "anyOf", "oneOf"
BY_NAME = "properties", "patternProperties", "dependentSchemas", "$defs", "definitions"

_MARK = "plugbay: hidden alternatives"
_LEFT_ALONE = "const", "enum", "not", "dependentRequired"


def hidden(schema: Any) -> Any:
    """The same schema, with each set of alternatives under a double negation."""
    if isinstance(schema, list):
        return list(map(hidden, schema))
    if not isinstance(schema, dict):
        return schema
    result = {key: _hidden_under(key, value) for key, value in schema.items()}
    for keyword in KEYWORDS:
        if keyword in result and isinstance(result.get("allOf", []), list):
            negated = {"title": _MARK, "not": {keyword: result.pop(keyword)}}
            result["allOf"] = [*result.get("allOf", ()), {"not": negated}]
    return result


def are_the_cause(error: ValidationError) -> bool:
    """Of an error against a schema from `hidden`."""
    negated = error.kind.as_dict().get("schema") if error.kind.name == "not" else None
    return isinstance(negated, dict) and negated.get("title") == _MARK


def _hidden_under(keyword: str, value: Any) -> Any:
    if keyword in BY_NAME and isinstance(value, dict):
        return {name: hidden(member) for name, member in value.items()}
    return value if keyword in (*_LEFT_ALONE, *KEYWORDS) else hidden(value)
