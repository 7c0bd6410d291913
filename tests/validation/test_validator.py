import socket

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plugbay import SchemaError, Validator

CLOSED = {"properties": {"hours": {}}, "additionalProperties": False}


@pytest.mark.parametrize(
    ("schema", "value", "message", "hint"),
    [
        (
            {"properties": {"hours": {"type": "number"}}},
            {"hours": "7.5"},
            '/hours: expected number, got string "7.5"',
            "Send 7.5 without quotes.",
        ),
        ({"type": "boolean"}, 1, "expected boolean, got integer 1", "Send true or false."),
        ({"type": "integer"}, True, "expected integer, got boolean true", ""),
        ({"type": "string"}, 7, "expected string, got integer 7", 'Send "7" in quotes.'),
        ({"required": ["a/b"]}, {}, "/a~1b: expected a value, got none", 'Add the key "a/b".'),
        (
            CLOSED,
            {"huors": 1},
            "/huors: expected no such key, got integer 1",
            'Did you mean "hours"?',
        ),
        (
            {"additionalProperties": False},
            {"a": 1},
            "/a: expected no such key, got integer 1",
            "Remove it.",
        ),
        ({"items": {"maximum": 24}}, [1, 25], "/1: expected at most 24, got integer 25", ""),
        ({"enum": ["a", "b"]}, None, 'expected one of ["a","b"], got null', ""),
        ({"pattern": "^a$"}, "a\n", 'expected text matching "^a$", got string "a\\n"', ""),
        (
            {"anyOf": [{"type": "null"}, {"type": "array", "items": {"type": "string"}}]},
            [None],
            "/0: expected string, got null",
            "",
        ),
        (
            {"anyOf": [{"type": "null"}, {"type": "array"}]},
            1,
            "expected null or array, got integer 1",
            "",
        ),
        (
            {"maxLength": 1},
            "x" * 10**6,
            f'expected at most 1 characters, got string "{"x" * 59}…',
            "",
        ),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_error_says_where_what_was_expected_and_what_came(schema, value, message, hint):
    violation = Validator(schema).violation(value)
    assert (str(violation), violation.hint) == (message, hint)


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"multipleOf": 0.01}, 4.02),
        ({"type": "integer"}, 1.0),
        ({"format": "date"}, "not asserted"),
    ],
)
def test_what_the_specification_allows(schema, value):
    assert Validator(schema).violation(value) is None


def test_another_draft_applies_when_the_schema_names_it():
    draft7 = {"$schema": "http://json-schema.org/draft-07/schema#", "dependencies": {"a": ["b"]}}
    validator = Validator(draft7 | {"properties": {"t": {"items": [{"type": "null"}]}}})
    assert validator.violation({"t": [1]}).pointer == "/t/0"
    assert not validator.all_valid_objects([{"a": 1}])
    assert validator.all_valid_objects([{"t": [None, 1]}])


def test_nothing_is_fetched(tmp_path):
    (tmp_path / "schema.json").write_text("{}")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/schema.json"
        for schema in (
            {"$ref": url},
            {"$schema": url},
            {"$ref": (tmp_path / "schema.json").as_uri()},
        ):
            with pytest.raises(SchemaError):
                Validator(schema)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_patterns_match_in_linear_time_or_are_refused():
    assert Validator({"pattern": "^(a+)+$"}).violation("a" * 100_000 + "!")
    for pattern in ("(?=.*x)a", r"^(a|aa)+\1$", "("):
        with pytest.raises(SchemaError, match="bounded time"):
            Validator({"pattern": pattern})


KEYS = st.sampled_from("abc")
TYPES = st.sampled_from(["string", "number", "integer", "boolean", "null", "array", "object"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 2) | st.sampled_from([0.5, 1.0, "", "a", "1"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner),
    max_leaves=6,
)
SCHEMAS = st.recursive(
    st.booleans()
    | st.fixed_dictionaries({"type": TYPES})
    | st.fixed_dictionaries({"const": VALUES})
    | st.dictionaries(st.sampled_from(["minimum", "maxLength", "minItems"]), st.integers(0, 2))
    | st.fixed_dictionaries(
        {"required": st.lists(KEYS, unique=True), "uniqueItems": st.booleans()}
    ),
    lambda inner: (
        st.dictionaries(
            st.sampled_from(["items", "not", "contains", "propertyNames", "unevaluatedProperties"]),
            inner,
        )
        | st.dictionaries(
            st.sampled_from(["anyOf", "oneOf"]), st.lists(inner, min_size=1, max_size=2)
        )
        | st.fixed_dictionaries(
            {"properties": st.dictionaries(KEYS, inner)}, optional={"additionalProperties": inner}
        )
    ),
    max_leaves=5,
)


@settings(max_examples=400)
@given(SCHEMAS, VALUES)
def test_it_agrees_with_the_reference_validator(schema, value):
    expected = jsonschema.Draft202012Validator(schema).is_valid(value)
    violation = Validator(schema).violation(value)
    assert (violation is None) == expected
    assert expected or "too large" not in violation.hint
    assert Validator(schema).all_valid_objects([value]) == (expected and isinstance(value, dict))


SELF = {"$ref": "#"}


def chain(length, link, last=True, reference="#/$defs/n{}".format, name=lambda n: {}):
    links = [link({"$ref": reference(n + 1)}) for n in range(length)] + [{"allOf": [last]}]
    return {"$ref": reference(0), "$defs": {f"n{n}": name(n) | s for n, s in enumerate(links)}}


def twice(schema):
    return {"allOf": [schema, schema]}


def nested(depth, value, wrap=lambda value: [value]):
    for _ in range(depth):
        value = wrap(value)
    return value


@pytest.mark.parametrize(
    ("schema", "problem"),
    [
        (chain(27, twice), "32 schemas deep"),
        (chain(14, twice), "10,000 times"),
        (chain(14, twice, True, "#a{}".format, lambda n: {"$anchor": f"a{n}"}), "10,000 times"),
        (chain(14, twice, True, "urn:a:{}".format, lambda n: {"$id": f"urn:a:{n}"}), "10,000"),
        (chain(300, lambda link: link, {"items": SELF}), "32 schemas deep"),
        ({"anyOf": [SELF]}, "loop"),
        (chain(5000, lambda link: {"items": link}), "5,000 references"),
        ({"allOf": [{"pattern": rf"\p{{L}}{{90}}{n}"} for n in range(300)]}, "too large"),
    ],
    ids=range(8),
)
def test_a_schema_that_multiplies_its_own_cost_is_refused(schema, problem):
    with pytest.raises(SchemaError, match=problem):
        Validator(schema)


def test_recursive_alternatives_do_not_cost_more_at_each_level():
    branches = [{"properties": {"op": {"const": op}, "of": SELF}} for op in "+-*"]
    validator = Validator({"type": "object", "oneOf": branches})

    def expression(depth, leaf):
        return nested(depth, leaf, lambda inner: {"of": inner, "op": "*"})

    assert validator.violation(expression(200, {"op": "+"})) is None
    assert validator.violation(expression(2, 5)).pointer == "/of/of"
    assert "too deep" in validator.violation(expression(200, 5)).hint


def test_a_deep_value_gets_a_pointer_unless_each_level_would_copy_megabytes():
    validator = Validator({"anyOf": [{"type": "string"}, {"type": "array", "items": SELF}]})
    assert validator.violation(nested(100, 5)).pointer == "/0" * 100
    assert "too deep" in validator.violation(nested(250, ["x" * 10**6, 5])).hint


def test_a_large_value_among_alternatives_is_located_and_not_explained():
    texts = {"anyOf": [{"type": "array", "items": {"type": "string"}}, {"type": "null"}]}
    wide = {"anyOf": [{"const": n} for n in range(1000)]}
    validator = Validator({"properties": {"enum": {"items": texts}, "0": wide}})
    for value, place in (({"enum": [None, [1] * 10**5]}, "/enum/1"), ({"0": "x" * 10**6}, "/0")):
        violation = validator.violation(value)
        assert (violation.pointer, "too large" in violation.hint) == (place, True)
    assert validator.violation({"enum": [None] * 10**5 + [[1]]}).pointer == "/enum/100000/0"


def test_a_reference_into_alternatives_is_explained():
    schema = {"anyOf": [{"type": "null"}, {"items": {"$ref": "#/anyOf/0"}, "type": "array"}]}
    assert str(Validator(schema).violation([None, 1])) == "/1: expected null, got integer 1"


def test_two_matches_of_one_of_are_put_into_words():
    assert "exactly one" in Validator({"oneOf": [{}, {}]}).violation(1).problem


def test_a_tagged_union_names_the_wrong_field_of_the_member_that_was_meant():
    cat = {"properties": {"lives": {"maximum": 9}, "kind": {"const": "cat"}}}
    dog = {"properties": {"kind": {"const": "dog"}}, "required": ["breed"]}
    pets = Validator({"properties": {"pet": {"oneOf": [dog, cat]}}})
    assert pets.violation({"pet": {"kind": "cat", "lives": 10}}).pointer == "/pet/lives"
    assert pets.violation({"pet": {"kind": "cow"}}).pointer == "/pet"
