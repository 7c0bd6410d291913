"""Schema keywords in a type hint."""

from typing import Any

_ASSERTING = """
    $dynamicRef $recursiveRef $ref additionalItems additionalProperties allOf anyOf const contains
    dependencies dependentRequired dependentSchemas else enum exclusiveMaximum exclusiveMinimum if
    items maxContains maxItems maxLength maxProperties maximum minContains minItems minLength
    minProperties minimum multipleOf not oneOf pattern patternProperties prefixItems properties
    propertyNames required then type unevaluatedItems unevaluatedProperties uniqueItems
"""
_OTHERS = """
    $anchor $comment $defs $dynamicAnchor $id $recursiveAnchor $schema $vocabulary contentEncoding
    contentMediaType contentSchema default definitions deprecated description example examples
    format id readOnly title writeOnly
"""
ASSERTING = frozenset(_ASSERTING.split())
KNOWN = ASSERTING.union(_OTHERS.split())
_ELSEWHERE = {
    **dict.fromkeys(("ge", "min", "minValue"), "minimum"),
    **dict.fromkeys(("le", "max", "maxValue"), "maximum"),
    "gt": "exclusiveMinimum",
    "lt": "exclusiveMaximum",
    "choices": "enum",
    "props": "properties",
    "regex": "pattern",
    "unique": "uniqueItems",
}


def meant(name: str, likeness: float) -> str | None:
    """The keyword that is most like `name`, if one is that alike, from 0 to 1."""
    import difflib

    by_letters = {keyword.lower(): keyword for keyword in KNOWN}
    letters = name[:64].lower()
    shuffled = [each for each in by_letters if sorted(each) == sorted(letters)]
    close = shuffled or difflib.get_close_matches(letters, by_letters, 1, likeness)
    return _ELSEWHERE.get(name) or (by_letters[close[0]] if close else None)


class Keywords:
    """`Annotated[float, Keywords(minimum=0)]` adds these to the schema derived from the hint.

    A plain dict would not do: a hint in a union must be hashable.
    """

    def __init__(self, **keywords: Any) -> None:
        # JSON Schema ignores a keyword that it does not know, so a typo would check nothing.
        for name in keywords.keys() - KNOWN:
            guess = meant(name, 0)
            raise TypeError(f"{name!r} is not a JSON Schema keyword. Did you mean {guess!r}?")
        self.keywords = keywords
