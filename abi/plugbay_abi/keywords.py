"""Schema keywords in a type hint."""

from typing import Any

_KNOWN = """
    additionalProperties allOf anyOf const contains contentEncoding contentMediaType default
    dependentRequired deprecated description enum examples exclusiveMaximum exclusiveMinimum format
    items maxContains maxItems maxLength maxProperties maximum minContains minItems minLength
    minProperties minimum multipleOf not oneOf pattern patternProperties prefixItems properties
    propertyNames required title uniqueItems
"""
_ELSEWHERE = {"ge": "minimum", "le": "maximum", "gt": "exclusiveMinimum", "lt": "exclusiveMaximum"}


class Keywords:
    """`Annotated[float, Keywords(minimum=0)]` adds these to the schema derived from the hint.

    A plain dict would not do: a hint in a union must be hashable.
    """

    def __init__(self, **keywords: Any) -> None:
        # JSON Schema ignores a keyword that it does not know, so a typo would check nothing.
        for name in keywords.keys() - _KNOWN.split():
            import difflib

            meant = _ELSEWHERE.get(name) or difflib.get_close_matches(name, _KNOWN.split(), 1, 0)[0]
            raise TypeError(f"{name!r} is not a JSON Schema keyword. Did you mean {meant!r}?")
        self.keywords = keywords
