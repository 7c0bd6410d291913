"""How a stream ends: whole, cut, failed or cancelled."""

import asyncio
import json
import threading

import pytest

from model_endpoint import KEY, Endpoint, Say
from plugbay import Message, ModelError, Usage
from plugbay_plugins.models import _connections
from support import eventually


def failure(model):
    with pytest.raises(ModelError) as caught:
        model.ask()
    return caught.value


def test_text_streams_and_arguments_stay_raw(connect, kind):
    calls = [("a", '{ "x":1.50, "x": "é\\n" }'), ("b", '{"cut": "her'), ("c", '"\ud800"')]
    model = connect(kind, [Say("One two\u2028three", calls, usage=(7, 3))])
    reply = model.ask()
    assert model.texts == ["One ", "two\u2028", "three"]
    assert reply.message.text == "One two\u2028three"
    assert [call[:2] for call in reply.message.calls] == calls
    assert (reply.usage, reply.is_cut) == (Usage(7, 3), False)


def test_a_cut_reply_without_usage(connect, kind):
    reply = connect(kind, [Say("So", [("a", "")], usage=None, cut=True)]).ask()
    assert (reply.usage, reply.is_cut, reply.message.calls[0].arguments) == (None, True, "")


def test_a_dropped_connection_is_no_reply_and_is_not_retried(connect, kind):
    model = connect(kind, lambda body: Say("Half", [("a", "{}")], drop=True))
    assert failure(model).code == "model_failed"
    assert (model.texts, len(model.endpoint.requests)) == (["Half"], 1)


@pytest.mark.parametrize(
    "events",
    [
        [],
        [{"choices": [{"delta": {"content": "Hi"}}]}, "[DONE]"],
        [{"choices": [{"delta": {}, "finish_reason": "error"}]}],
        [{"type": "message_delta", "delta": {"stop_reason": "end_turn"}}],
        [{"type": "message_stop"}],
        [{"type": "error", "error": {"message": "Overloaded"}}],
        [{"type": "content_block_delta", "choices": [{"delta": {"content": 5}}]}],
        ["{"],
        ["[]"],
        ["[" * 100_000],
        [b"data: \xff\n\n"],
        [b"<html>Sign in</html>"],
    ],
)
def test_an_unfinished_or_malformed_stream_is_no_reply(connect, kind, events):
    assert failure(connect(kind, [Say(events=events)])).code == "model_failed"


@pytest.mark.parametrize(
    ("status", "text", "code"),
    [
        (400, "This model's maximum context length is 8192 tokens", "context_overflow"),
        (400, "prompt is too long: 210000 tokens > 200000 maximum", "context_overflow"),
        (400, "the request exceeds the available context size", "context_overflow"),
        (413, "Too large", "context_overflow"),
        (429, "Slow down, or use a smaller context window", "model_failed"),
        (404, "No such model", "model_failed"),
        (307, "Elsewhere", "model_failed"),
        (500, "Broken", "model_failed"),
    ],
)
def test_a_refusal_has_a_code_and_the_reason(connect, kind, status, text, code):
    error = failure(connect(kind, [Say(text, status=status)]))
    assert (error.code, error.message) == (code, f"{kind}:m: HTTP {status}: {text}")


def test_an_overflow_can_be_reported_in_the_stream(connect):
    model = connect("openai", [Say(events=[b'error: {"message": "over the context size"}\n\n'])])
    assert failure(model).code == "context_overflow"


def test_a_busy_server_is_asked_again(connect, kind):
    model = connect(kind, [Say("Busy", status=429, retry=True), Say("ok")])
    assert model.ask().message.text == "ok"


def test_a_server_that_has_gone_is_a_failure(connect, kind, monkeypatch):
    monkeypatch.setattr(f"{kind}._base_client.INITIAL_RETRY_DELAY", 0)
    with Endpoint([]) as gone:
        model = connect(kind, [], env=gone.env)
    assert "the connection failed" in failure(model).message


@pytest.mark.parametrize(
    "say",
    [
        Say(f"Wrong key {KEY[:12]}***", status=401),
        Say(f"{'x' * 975} {KEY}", status=400),
        Say(events=[{"error": {"message": f"\ud800 {KEY}"}}]),
    ],
)
def test_an_error_never_holds_the_key(connect, kind, say):
    error = failure(connect(kind, [say]))
    assert KEY[:8].encode() not in str(error).encode()
    assert error.__cause__ is error.__context__ is None


def test_a_wrong_key_is_refused_by_name(connect, kind):
    variable = f"{kind.upper()}_API_KEY"
    model = connect(kind, [Say("ok")], env={variable: "wrong"})
    assert variable in failure(model).hint
    assert model.endpoint.rejected == ["the key is wrong"]


def test_a_reply_is_bounded(connect, kind):
    endless = Say(events=[b"data: ", *[b"x" * (1 << 20)] * 33])
    many = [("a", "")] * 1024
    huge = Say("x" * (8 << 20), status=400)
    model = connect(kind, [endless, Say(calls=[*many, ("b", "")]), huge, Say(calls=many)])
    assert "32 MiB" in failure(model).message
    assert "1024 tool calls" in failure(model).message
    assert failure(model).message.startswith(f'{kind}:m: HTTP 400: {{"type"')
    assert len(model.ask().message.calls) == 1024


def test_cancelling_closes_the_connection(connect, kind):
    model = connect(kind, [Say("One two", hold=threading.Event())])

    async def cancel():
        started = asyncio.Event()
        task = asyncio.create_task(model.start(on_text=lambda text: started.set()))
        await started.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert await asyncio.to_thread(model.endpoint.abandoned.acquire, timeout=10)

    asyncio.run(cancel())


def test_an_error_in_on_text_is_the_callers_and_closes_the_connection(connect, kind):
    model = connect(kind, [Say("One two", hold=threading.Event())])
    with pytest.raises(ValueError, match="One"):
        model.ask(on_text=int)
    assert model.endpoint.abandoned.acquire(timeout=10)


def test_a_hundred_streams_are_open_at_once(connect, kind):
    release = threading.Event()
    model = connect(kind, lambda body: Say("a " + json.dumps(body["messages"]), hold=release))

    def on_text(text):
        model.texts.append(text)
        if len(model.texts) == 100:
            release.set()

    async def ask_all():
        asked = (model.start(Message("user", f"<{n}>"), on_text=on_text) for n in range(100))
        return await asyncio.gather(*asked)

    replies = asyncio.run(ask_all())
    assert all(f"<{n}>" in reply.message.text for n, reply in enumerate(replies))


def test_a_connection_serves_the_next_call_and_is_closed_when_idle(connect, kind, monkeypatch):
    model = connect(kind, lambda body: Say("ok"))
    model.endpoint.keeps_alive, open_now = True, model.endpoint._server.connections

    async def converse():
        await model.start()
        (first,) = open_now
        await model.start()
        assert open_now == {first}

    asyncio.run(converse())
    eventually(lambda: not open_now)

    async def pause():
        monkeypatch.setattr(_connections, "IDLE_S", 0.05)
        await model.start()
        await asyncio.to_thread(eventually, lambda: not open_now)

    asyncio.run(pause())
