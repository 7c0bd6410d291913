"""The endpoint's rules can reject, so its accepting a request means something."""

import contextlib
import http.client
import json

from model_endpoint import KEY, Endpoint, Say

USER, SAID = {"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes"}


def call(kind, call_id="c", name="f", value=None):
    if kind == "openai":
        function = {"name": name, "arguments": value or "{}"}
        return {"role": "assistant", "tool_calls": [{"id": call_id, "function": function}]}
    use = {"type": "tool_use", "id": call_id, "name": name, "input": value or {}}
    return {"role": "assistant", "content": [use]}


def result(kind, *ids):
    if kind == "openai":
        return [{"role": "tool", "tool_call_id": each, "content": "ok"} for each in ids]
    blocks = [{"type": "tool_result", "tool_use_id": each, "content": "ok"} for each in ids]
    return [{"role": "user", "content": blocks}]


def tool(kind, name, schema):
    if kind == "openai":
        return {"function": {"name": name, "parameters": schema}}
    return {"name": name, "input_schema": schema}


def post(endpoint, kind, messages, encoding="utf-8", **more):
    body = {"model": "m", "stream": True, "max_tokens": 9, "messages": messages} | more
    data = json.dumps(body, ensure_ascii=encoding == "utf-8").encode(encoding)
    headers = {"Authorization": f"Bearer {KEY}", "anthropic-version": "2023-06-01"}
    path = "/v1/chat/completions" if kind == "openai" else "/v1/messages"
    with contextlib.closing(http.client.HTTPConnection(endpoint.url[len("http://") :])) as client:
        client.request("POST", path, data, headers | {"Content-Type": "application/json"})
        with client.getresponse() as response:
            return response.status


def test_each_rule_rejects(kind):
    pair = [call(kind), *result(kind, "c")]
    branched = {"type": "object", "oneOf": [{}]}
    cases = [
        ("directly after", [USER, call(kind)], {}),
        ("directly after", [USER, call(kind), USER, *result(kind, "c")], {}),
        ("an open call", [USER, call(kind), *result(kind, "c", "c")], {}),
        ("an open call", [USER, SAID, *result(kind, "c")], {}),
        ("unique", [USER, *pair, *pair], {}),
        ("legal id", [USER, call(kind, "a.b"), *result(kind, "a.b")], {}),
        ("legal tool name", [USER, call(kind, name="a/b"), *result(kind, "c")], {}),
        ("must be a", [USER, call(kind, value=[1]), *result(kind, "c")], {}),
        ("empty", [USER | {"content": " "}], {}),
        ("role order", [USER, USER], {}),
        ("role order", [SAID, USER], {}),
        ("role order", [USER, SAID], {}),
        ("surrogate", [USER | {"content": "\ud800"}], {}),
        ("UTF-8", [USER | {"content": "é"}], {"encoding": "latin-1"}),
        ("legal tool name", [USER], {"tools": [tool(kind, "a" * 65, {"type": "object"})]}),
        ("plain object", [USER], {"tools": [tool(kind, "f", branched)]}),
    ]
    with Endpoint([Say("ok")]) as endpoint:
        for rule, messages, more in cases:
            assert post(endpoint, kind, messages, **more) == 400, rule
            assert rule in endpoint.rejected.pop()
        assert post(endpoint, kind, [USER, *pair]) == 200
        assert endpoint.rejected == []
