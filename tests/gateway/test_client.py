"""The `gateway:` model, against the real server and against broken ones."""

import asyncio
import contextlib
import http.server
import json
import threading
import uuid

import pytest

from plugbay import Message, ModelError, ModelTool, Prompt, Reply, SignIn, ToolCall, Usage
from plugbay.server import accounts, credits
from plugbay_plugins.builtin import plugbay_model
from support import eventually

ADMISSION = {
    "version": 1,
    "account": "a",
    "organisation": "o",
    "balance": 1,
    "models": [{"name": "m", "context_tokens": 9}],
}
TEXT = b'event: text\ndata: {"text":"half"}\n\n'
REPLY = (
    b'event: reply\ndata: {"message":{"role":"assistant"},"is_cut":false,'
    b'"usage":{"input_tokens":1,"output_tokens":1}}\n\n'
)
STREAM = {"Content-Type": "text/event-stream"}


def prompt(order):
    return Prompt(uuid.uuid4().hex, "", [Message("user", order)], [])


def failure(model, order="hello"):
    with pytest.raises(ModelError) as raised:
        asyncio.run(model.reply(prompt(order), lambda text: None))
    return raised.value.code


@pytest.fixture
def model(gateway, caller, host):
    SignIn(gateway.url, caller.token).keep(host)
    return plugbay_model("gateway:puppet:a", host, "default")


@contextlib.contextmanager
def answering(host, status, headers, body, admission=ADMISSION):
    """Signs in to a server with one answer for every model call. Yields the paths it is asked."""
    paths = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.answer(
                *(
                    (200, {}, json.dumps(admission).encode())
                    if admission
                    else (status, headers, body)
                )
            )

        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.answer(status, headers, body)

        def answer(self, status, headers, body):
            paths.append(self.path)
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            SignIn(f"http://127.0.0.1:{server.server_port}/under", "token").keep(host)
            yield paths
        finally:
            server.shutdown()


def test_raw_arguments_and_opaque_fields_go_both_ways_intact(model):
    raws = '{ "n": 1.50, "n":"7" ', "", "\u2028\x85\r\n\ndata: 工\0"
    calls = tuple(ToolCall("t", raw, "c", {"own": [None, 0.1, 2**63]}) for raw in raws)
    message = Message("assistant", "a\n\nb", calls, opaque={"signed": {"z": 1, "a": "é"}})
    tools = [ModelTool("t", "does", {"type": "object"})]
    texts = []
    asked = Prompt("echo", "rules", [message, Message("user", "echo")], tools)
    assert asyncio.run(model.reply(asked, texts.append)) == Reply(message, Usage(7, 3), True)
    assert texts == ["first", "\ud83d", json.dumps(["rules", tools])]
    assert model.context_tokens == 4321


def test_failures_keep_their_codes(model, gateway, caller, host):
    assert failure(model, "context_overflow") == "context_overflow"
    assert failure(model, "crash") == "model_failed"
    with pytest.raises(ModelError, match=r"unknown_model.*gateway:puppet:a"):
        plugbay_model("gateway:puppet:b", host, "default")
    with pytest.raises(ModelError, match="not_signed_in"):
        plugbay_model("gateway:puppet:a", host, "other")
    with gateway.store() as store:
        credits.give(store, caller.name, -1000)
        assert failure(model) == "no_credits"
        accounts.revoke(store, accounts.tokens(store, caller.name)[0].id)
    assert failure(model) == "unauthorized"
    SignIn.forget(host)
    assert failure(model) == "not_signed_in"


def test_cancelling_a_reply_reaches_the_servers_model(model, caller, marks):
    asked = prompt("wait")

    async def cancel_at_the_first_text():
        task = asyncio.create_task(model.reply(asked, lambda text: task.cancel()))
        await asyncio.wait([task])
        assert task.cancelled()

    asyncio.run(cancel_at_the_first_text())
    eventually((marks / f"{asked.id}.cancelled").exists)
    assert caller.charges == []


@pytest.mark.parametrize(
    ("status", "headers", "body", "code"),
    [
        (200, STREAM, TEXT, "stream_ended"),
        (200, STREAM, TEXT + REPLY[:-1], "stream_ended"),
        (200, STREAM | {"Content-Length": "999"}, TEXT, "stream_ended"),
        (200, STREAM, b"event: reply\ndata: {}\n\n", "bad_gateway"),
        (500, {}, b"<html>", "bad_gateway"),
        (307, {"Location": "/moved"}, b"", "gateway_redirect"),
    ],
)
def test_a_broken_answer_is_never_a_reply(host, status, headers, body, code):
    with answering(host, status, headers, body) as paths:
        assert failure(plugbay_model("gateway:m", host, "default")) == code
    assert paths == ["/under/v1/admission", "/under/v1/model-calls"]


def test_keep_alives_and_unknown_events_are_passed_over(host):
    with answering(host, 200, STREAM, b":\n\nevent: new\ndata: 1\n\n" + REPLY):
        model = plugbay_model("gateway:m", host, "default")
        assert asyncio.run(model.reply(prompt("hello"), pytest.fail)).usage == (1, 1)


@pytest.mark.parametrize(
    ("admission", "code"),
    [(None, "gateway_redirect"), ({"version": 2}, "unsupported_version"), ([1], "bad_gateway")],
)
def test_admission_is_checked(host, admission, code):
    with answering(host, 302, {"Location": "/moved"}, b"", admission) as paths:
        with pytest.raises(ModelError, match=code):
            SignIn.read(host).admission()
        assert len(paths) == 1


def test_a_proxy_never_sees_a_plain_request(gateway, caller, host, monkeypatch):
    with answering(host, 502, {}, b"") as paths:
        for name in "http_proxy", "HTTP_PROXY":
            monkeypatch.setenv(name, SignIn.read(host).url.removesuffix("/under"))
        for name in "no_proxy", "NO_PROXY":
            monkeypatch.delenv(name, raising=False)
        assert SignIn(gateway.url, caller.token).admission().account == caller.name
    assert paths == []
