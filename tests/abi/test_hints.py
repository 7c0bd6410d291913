import dataclasses
import datetime
from typing import Annotated, Any, Literal, NotRequired, TypedDict

import pytest

from plugbay_abi import Call, Keywords, ToolError, hints


class Node(TypedDict):
    name: str
    children: "NotRequired[list[Node]]"


def returning(hint):
    def function(): ...

    function.__annotations__ = {"return": hint}
    return function


@pytest.mark.parametrize(
    ("hint", "schema"),
    [
        (Any, {}),
        (None, {"type": "null"}),
        (int | None, {"type": ["integer", "null"]}),
        ("list[float]", {"type": "array", "items": {"type": "number"}}),
        (dict[str, bool], {"type": "object", "additionalProperties": {"type": "boolean"}}),
        (Literal["a", 1], {"enum": ["a", 1]}),
        (
            Annotated[int, "Days.", Keywords(minimum=1)] | None,
            {
                "anyOf": [
                    {"type": "integer", "description": "Days.", "minimum": 1},
                    {"type": "null"},
                ]
            },
        ),
    ],
)
def test_schema_of_a_hint(hint, schema):
    assert hints.output_schema(returning(hint)) == schema


def test_input_refuses_unknown_keys_and_leaves_out_the_context():
    def tool(month: str, call: Call, limit: int = 5, anything=None): ...

    assert hints.input_schema(tool) == {
        "type": "object",
        "properties": {
            "month": {"type": "string"},
            "limit": {"type": "integer", "default": 5},
            "anything": {"default": None},
        },
        "required": ["month"],
        "additionalProperties": False,
    }


def test_a_recursive_typed_dict():
    schema = hints.output_schema(returning(Node))
    assert schema["required"] == ["name"]
    assert schema["properties"]["children"]["items"] == {"$ref": "#/$defs/Node"}
    assert schema["$defs"]["Node"]["properties"] == schema["properties"]


@pytest.mark.parametrize(
    ("hint", "advice"),
    [
        (datetime.date, "fromisoformat"),
        (list[dataclasses.make_dataclass("Point", ["x"])], "TypedDict"),
        (set[int], r"list\["),
        (dict[int, str], r"dict\[str"),
        (Annotated[int, object()], "Keywords"),
    ],
)
def test_a_hint_with_no_json_form_says_what_to_write(hint, advice):
    with pytest.raises(ToolError) as caught:
        hints.output_schema(returning(hint))
    assert advice.replace("\\", "") in caught.value.hint
