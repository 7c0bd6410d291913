import collections
import dataclasses
import datetime
import decimal
import enum
import json
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugbay_abi import values

JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=12,
)


@given(JSON, st.sampled_from([None, 2]), st.booleans())
def test_any_json_value_survives_with_its_types(value, indent, ascii_only):
    assert repr(values.parse(values.dump(value))) == repr(value)
    text = json.dumps(value, indent=indent, ensure_ascii=ascii_only)
    assert repr(values.parse(text)) == repr(value)


@pytest.mark.parametrize(
    ("text", "pointer", "problem"),
    [
        ('{"a": NaN}', "/a", "not a JSON number"),
        ("[-Infinity]", "/0", "not a JSON number"),
        ('{"a":{"b":1,"b":2}}', "/a/b", "twice"),
        ('{"a b": 1, "a b": 1}\n', "/a b", "twice"),
        ('{"a/b":18446744073709551616}', "/a~1b", "64 bits"),
        ("[-9223372036854775809]", "/0", "64 bits"),
        ("[1e400]", "/0", "exactly"),
        ("[1e-400]", "/0", "exactly"),
        ("[0.1000000000000000000001]", "/0", "exactly"),
        ("[9007199254740993.0]", "/0", "exactly"),
        ('["\\ud800"]', "/0", "surrogate"),
        ('{"a": 1,}', "", "line 1, column"),
        (b'"\xff"', "", "UTF-8"),
        ("[" * 255 + "]" * 255, "", "254 levels"),
        ("[" * 100_000, "", "254 levels"),
        ("9" * 5000, "", "digits"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_text_that_would_change_is_refused(text, pointer, problem):
    with pytest.raises(values.InexactValue, match=problem) as caught:
        values.parse(text)
    assert caught.value.pointer == pointer


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("7.50", 7.5),
        ("1E2", 100.0),
        ("0.10000000000000001", 0.1),
        ("-0.00", -0.0),
        ("1.0", 1.0),
        ("5.960464477539063e-8 ", 2**-24),
    ],
)
def test_other_spellings_of_the_same_float_are_kept(text, value):
    assert repr(values.parse(text)) == repr(value)


@dataclasses.dataclass
class Point:
    x: int


@pytest.mark.parametrize(
    "value",
    [
        *(float("nan"), float("inf"), 2**64, b"bytes", {1}, {1: 2}, "\ud800", Point(1)),
        *(uuid.UUID(int=1), datetime.date(2026, 1, 1), decimal.Decimal(1)),
    ],
    ids=ascii,
)
def test_python_values_with_no_exact_json_are_refused(value):
    with pytest.raises(values.InexactValue) as caught:
        values.dump({"a": [None, value]})
    assert caught.value.pointer == "/a/1"


def test_containers_and_enums_become_their_plain_values():
    colour = enum.Enum("Colour", {"RED": "red"})
    value = {"n": collections.Counter("aa"), "t": (1, None), "e": colour.RED}
    assert values.dump(value) == b'{"n":{"a":2},"t":[1,null],"e":"red"}'


def test_a_value_that_contains_itself_is_refused():
    loop = []
    loop.append(loop)
    with pytest.raises(values.InexactValue, match="contains itself"):
        values.dump(loop)


def test_a_refusal_never_quotes_a_lone_surrogate():
    with pytest.raises(values.InexactValue) as caught:
        values.parse(rb'{"\ud800": [NaN]}')
    assert str(caught.value) == "text holds a lone surrogate"
