"""What a history, its tools and the settings become on the wire."""

import json

import pytest

from model_endpoint import KEY, Say
from plugbay import Message, ModelError, ModelTool, ToolCall
from plugbay_plugins.builtin import plugbay_model

RAW = '{ "b":1.50,\n"a": 123456789012345678901234567890, "b": "\\u00e9" }'


def history(arguments, name="tool", call_id="c1", result="done"):
    call = Message("assistant", calls=(ToolCall(name, arguments, call_id),))
    return Message("user", "Go"), call, Message("tool", result, call_id=call_id, is_error=True)


def test_arguments_are_replayed_as_they_were_written(connect, kind):
    model = connect(kind, [Say("ok")])
    model.ask(*history(RAW))
    expected = RAW if kind == "anthropic" else json.dumps(RAW)
    assert expected.encode() in model.endpoint.raw_requests[0]


@pytest.mark.parametrize("raw", ['{"a": ', "[1]", "null", '{"a": NaN}', '{"a": "\\ud800"}', ""])
def test_arguments_that_are_no_object_are_replayed(connect, kind, raw):
    model = connect(kind, [Say("ok")])
    model.ask(*history(raw))
    turn = model.sent["messages"][1]
    if kind == "openai":
        assert turn["tool_calls"][0]["function"]["arguments"] == raw
    else:
        assert turn["content"][0]["input"] == ({"invalid_arguments": raw} if raw else {})


def test_a_server_that_parses_past_arguments_gets_objects_from_then_on(connect):
    model = connect("openai", [Say("invalid tool call arguments", status=400), Say("a"), Say("b")])
    assert [model.ask(*history("{")).message.text for _ in range(2)] == ["a", "b"]
    calls = [body["messages"][1]["tool_calls"][0] for body in model.endpoint.requests]
    wrapped = '{"invalid_arguments":"{"}'
    assert [call["function"]["arguments"] for call in calls] == ["{", wrapped, wrapped]


def test_a_server_that_refuses_max_tokens_gets_the_newer_field(connect):
    model = connect("openai", lambda body: Say("Use 'max_completion_tokens'", status=400))
    with pytest.raises(ModelError, match="model_failed"):
        model.ask()
    first, second = model.endpoint.requests
    assert first["max_tokens"] == second["max_completion_tokens"] == 8192
    assert "max_tokens" not in second


def test_an_untidy_history_is_accepted(connect, kind):
    model = connect(kind, [Say("ok")])
    model.ask(
        Message("assistant", "summary"),
        Message("user", "one"),
        Message("assistant", " \n"),
        Message("user", "two \ud800"),
        Message("user", ""),
        Message("assistant", "three"),
        *history('{"a": "\udc00"}', "no/such tool" * 9, "odd id \ud800" * 9, "")[1:],
        Message("user", "steer"),
        Message("assistant", "last"),
        system="\udfff",
        tools=[ModelTool("t", "\ud800", {"properties": {"n": {"maximum": 2**70}}})],
    )
    sent = model.endpoint.raw_requests[0].decode()
    places = [sent.index(word) for word in ("summary", "one", "two \ufffd", "three", "steer")]
    assert places == sorted(places)
    assert str(2**70) in sent


@pytest.mark.parametrize("opaque", [{"other": {"x": "alien"}}, "own", "own list"])
def test_foreign_or_damaged_opaque_fields_are_left_out(connect, kind, opaque):
    if isinstance(opaque, str):
        opaque = {f"{kind}:m": "alien" if opaque == "own" else [{"type": "text"}, "alien"]}
    user, call, result = history("{}")
    calls = (call.calls[0]._replace(opaque=opaque),)
    model = connect(kind, [Say("ok")])
    model.ask(user, call._replace(opaque=opaque, calls=calls), result)
    assert b"alien" not in model.endpoint.raw_requests[0]


@pytest.mark.parametrize("keyword", ["oneOf", "anyOf", "allOf"])
def test_branches_at_the_top_of_a_schema_are_lifted(connect, kind, keyword):
    schema = {
        keyword: [{"properties": {"a": {"const": 1}}, "required": ["a"]}, {"$ref": "#/$defs/b"}],
        "$defs": {"b": {"properties": {"a": {"const": 2}, "b": {}}, "$ref": "#"}},
    }
    before = json.dumps(schema)
    model = connect(kind, [Say("ok")])
    model.ask(tools=[ModelTool("t", "Does it.", schema)])
    tool = model.sent["tools"][0].get("function", model.sent["tools"][0])
    properties = tool.get("parameters", tool.get("input_schema"))["properties"]
    assert properties == {"a": {"anyOf": [{"const": 1}, {"const": 2}]}, "b": {}}
    assert keyword in tool["description"]
    assert json.dumps(schema) == before


def test_anthropic_caches_the_tools_the_system_text_and_the_last_two_turns(connect):
    model = connect("anthropic", [Say("ok")])
    messages = [Message(role, "text") for role in ["user", "assistant"] * 2 + ["user"]]
    model.ask(*messages, system="Be brief.", tools=[ModelTool("t", "", {})])
    marks = ["cache_control" in turn["content"][-1] for turn in model.sent["messages"]]
    assert marks == [False, False, True, False, True]
    assert "cache_control" in model.sent["system"][0]
    assert "cache_control" in model.sent["tools"][0]


def test_a_missing_key_is_named(kind):
    with pytest.raises(ModelError, match=f"model_unavailable: {kind.upper()}_API_KEY"):
        plugbay_model(f"{kind}:m", None, "")


def test_a_local_server_needs_no_key(connect):
    model = connect("openai", [Say("ok")], env={"OPENAI_API_KEY": ""}, key=None)
    assert model.ask().message.text == "ok"


def test_anthropic_takes_a_bearer_token(connect):
    env = {"ANTHROPIC_API_KEY": "", "ANTHROPIC_AUTH_TOKEN": KEY + "\n"}
    assert connect("anthropic", [Say("ok")], env=env).ask().message.text == "ok"


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("{}_API_KEY", "sk-one\ntwo"),
        ("{}_BASE_URL", "localhost:11434"),
        ("{}_BASE_URL", "http://127.0.0.1:99999"),
        ("PLUGBAY_CONTEXT_TOKENS", "32k"),
        ("PLUGBAY_OUTPUT_TOKENS", "0"),
    ],
)
def test_a_bad_setting_is_named(connect, kind, variable, value):
    variable = variable.format(kind.upper())
    with pytest.raises(ModelError, match=f"model_unavailable: {variable}") as caught:
        connect(kind, [], env={variable: value})
    assert "sk-one" not in str(caught.value)


@pytest.mark.parametrize(("output", "expected"), [("", 1000), ("77", 77)])
def test_the_token_limits_can_be_set(connect, kind, output, expected):
    env = {"PLUGBAY_CONTEXT_TOKENS": "4000", "PLUGBAY_OUTPUT_TOKENS": output}
    model = connect(kind, [Say("ok")], env=env)
    model.ask()
    assert (model.model.context_tokens, model.sent["max_tokens"]) == (4000, expected)


def test_openai_is_told_what_every_array_holds(connect):
    rows = {"type": ["array", "null"], "items": {"anyOf": [{"type": "array"}]}}
    schema = {"properties": {"type": {"type": "array", "default": {"type": "array"}}, "b": rows}}
    model = connect("openai", [Say("ok")])
    model.ask(tools=[ModelTool("t", "", schema)])
    sent = model.sent["tools"][0]["function"]["parameters"]["properties"]
    assert sent["type"] == {"type": "array", "default": {"type": "array"}, "items": {}}
    assert sent["b"]["items"]["anyOf"] == [{"type": "array", "items": {}}]


def test_anthropic_gets_an_odd_argument_name_in_the_description(connect):
    fields = {"n": {}, "größe": {"type": "number"}}
    schema = {"properties": fields, "required": ["größe"], "additionalProperties": False}
    model = connect("anthropic", [Say("ok")])
    model.ask(tools=[ModelTool("t", "", schema)])
    (sent,) = model.sent["tools"]
    assert sent["input_schema"] == {"type": "object", "properties": {"n": {}}}
    assert sent["description"].count("größe") == 2
