"""A slip in a schema must not turn a check off."""

import pytest

import plugbay
from plugbay.validation import spelling


@pytest.mark.parametrize(
    ("schema", "said"),
    [
        ({"requried": ["n"]}, '/requried is no keyword: write "required"'),
        ({"properties": {"n": {"minimun": 0}}}, '/properties/n/minimun .* "minimum"'),
        (
            {"anyOf": [{}, {"properties": {"n": {"max": 0}}}]},
            '/anyOf/1/properties/n/max .* "maximum"',
        ),
        ({"properties": {"a": {"tpye": "string", "emun": []}}}, '"type"; .* "enum"'),
        ({"properties": {"a": {"item": {"type": "string"}}}}, 'write "items"'),
        ({"$ref": "#/parts/a~1b", "parts": {"a/b": {"maxLenght": 2}}}, "/parts/a~1b/maxLenght"),
        ({"properties": {"additionalProperties": False}}, "move additionalProperties out"),
        ({"properties": {"a": {"pattern": "(?!a)"}}}, "/properties/a/pattern: the pattern"),
        ({"additional_properties": False}, '"additionalProperties"'),
        ({"hours": {"type": "number"}}, 'put a field under "properties"'),
        ({"properties": {"n": {"type": "float"}}}, 'a type is string, number.*, not "float"'),
    ],
)
def test_it_is_refused_at_install(install, schema, said):
    with pytest.raises(plugbay.PackageError, match=said):
        install("def take(call): pass", tools={"take": {"records": schema}})


@pytest.mark.parametrize(
    "schema",
    [
        {"properties": {"requried": {}, "min": {"type": "number"}}, "default": {"max": 1}},
        {
            "example": {"type": "string"},
            "nullable": True,
            "discriminator": {},
            "x-minimun": 0,
            "$comment": "",
        },
        {"$ref": "#/parts", "parts": {"type": "object"}},
    ],
)
def test_names_values_and_other_vocabularies_are_no_slips(schema):
    assert spelling.slips(schema) == ""
