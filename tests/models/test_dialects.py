"""The ways in which servers mark calls, usage and reasoning."""

import json

import pytest

from model_endpoint import Say
from plugbay import Message, Usage
from plugbay_plugins.models._openai_reply import Chunks

A, B = '{"a": 1}', '{"b": {"c": 2}}'
STOP = {"choices": [{"delta": {}, "finish_reason": "stop"}]}


def part(index=None, call_id=None, name=None, arguments=None):
    return {"index": index, "id": call_id, "function": {"name": name, "arguments": arguments}}


def chunk(**delta):
    return {"choices": [{"delta": delta}]}


def replay(model, message):
    """Sends the reply back as the loop would, after a trip through the journal."""
    stored = Message.from_json(json.loads(json.dumps(message.to_json())))
    calls = tuple(call._replace(id=f"own{n}") for n, call in enumerate(stored.calls))
    results = [Message("tool", "ok", call_id=call.id) for call in calls]
    model.ask(Message("user", "Go"), stored._replace(calls=calls), *results)
    return model.sent["messages"][1]


TWO_CALLS = {
    "one chunk": [[part(0, "x", "f", A), part(1, "y", "f", B)]],
    "one chunk, one index": [[part(0, None, "f", A), part(0, None, "f", B)]],
    "interleaved": [
        part(0, "x", "f", A[:3]),
        part(1, "y", "f", B[:3]),
        part(0, arguments=A[3:]),
        part(1, arguments=B[3:]),
    ],
    "interleaved by id": [
        part(None, "x", "f", A[:3]),
        part(None, "y", "f", B[:3]),
        part(None, "x", None, A[3:]),
        part(None, "y", None, B[3:]),
    ],
    "no marks": [part(name="f"), part(arguments=A), part(name="f"), part(arguments=B)],
    "restarted index": [part(0, "x", "f", A), part(0, "y", "f", B[:3]), part(0, arguments=B[3:])],
    "repeated id": [part(0, "x", "f", A), part(1, "x", "f", B[:3]), part(1, "x", None, B[3:])],
    "repeated index and id": [part(0, "x", "f", A), part(0, "x", "f", B)],
    "repeated name": [
        part(0, "x", "f", A),
        part(0, "x", "f", ""),
        part(1, "y", "f", B[:6]),
        part(1, "y", "f", B[6:]),
    ],
    "an id for each piece": [part(0, "p", "f"), part(0, "q", None, A), part(1, "r", "f", B)],
    "an index for each piece": [part(0, "x", "f"), part(1, arguments=A), part(2, "y", "f", B)],
    "a late name": [part(0, "x", None, A), part(0, name="f"), part(1, "y", "f", B)],
}


def assemble(connect, parts):
    events = [chunk(tool_calls=each if isinstance(each, list) else [each]) for each in parts]
    reply = connect("openai", [Say(events=[*events, STOP])]).ask()
    return [call[:2] for call in reply.message.calls]


@pytest.mark.parametrize("dialect", TWO_CALLS)
def test_two_calls_are_told_apart(connect, dialect):
    assert assemble(connect, TWO_CALLS[dialect]) == [("f", A), ("f", B)]


@pytest.mark.parametrize(
    ("parts", "calls"),
    [
        ([part(0, "x", "f", ""), part(0, "y", "f")], [("f", ""), ("f", "")]),
        ([part(name="f"), part(name="g")], [("f", ""), ("g", "")]),
        ([part(0, "x", "get_"), part(0, None, "time", A)], [("get_time", A)]),
        ([part(0, "x", "f", A), part(0, arguments=A)], [("f", A + A)]),
        ([part(0, "x", "f", '"\ud83d'), part(0, arguments='\ude00"')], [("f", '"😀"')]),
    ],
)
def test_odd_calls_are_not_repaired(connect, parts, calls):
    assert assemble(connect, parts) == calls


def test_arguments_given_as_an_object_keep_their_text(connect):
    raw = '{"n": 1.50, "n": "}"}'
    event = json.dumps(chunk(tool_calls=[part(0, "x", "f", A), part(1, "y", "g", "RAW")]))
    reply = connect("openai", [Say(events=[event.replace('"RAW"', raw), STOP])]).ask()
    assert [call.arguments for call in reply.message.calls] == [A, raw]


def test_events_may_be_framed_and_parted_in_any_way(connect):
    pieces = "é\ud83d", "\ude00", "\udc00", [{"type": "text", "text": "!"}], "\ud800"
    events = [json.dumps(chunk(content=piece)) for piece in pieces]
    events[0] = events[0].replace("\\u00e9", "é").replace(": ", ":\r\ndata: ", 1)
    text = ": ping\r\n\r\n" + "".join(f"data:{event}\r\n\r\n" for event in events)
    stream = f"{text}data: {json.dumps(STOP)}\n".encode()
    model = connect("openai", [Say(events=[bytes([byte]) for byte in stream])])
    assert model.ask().message.text == "".join(model.texts) == "é😀\ufffd!\ufffd"


def test_reasoning_and_signatures_go_back_only_to_the_model_that_gave_them(connect):
    extra = {"extra_content": {"google": {"thought_signature": "sig"}}}
    events = [
        chunk(reasoning_content="Let me "),
        chunk(reasoning_content="see", tool_calls=[part(0, "x", "f", A) | extra]),
        STOP,
    ]
    model = connect("openai", [Say(events=events), Say("ok")])
    message = model.ask().message
    sent = replay(model, message)
    assert (model.texts, sent["reasoning_content"]) == (["ok"], "Let me see")
    assert sent["tool_calls"][0]["extra_content"] == extra["extra_content"]
    for kind in "openai", "anthropic":
        other = str(replay(connect(kind, [Say("ok")], name="other"), message))
        assert "sig" not in other
        assert "Let me" not in other


def block(start, *deltas, index=0):
    yield {"type": "content_block_start", "index": index, "content_block": start}
    for kind, name, piece in deltas:
        yield {"type": "content_block_delta", "index": index, "delta": {"type": kind, name: piece}}
    yield {"type": "content_block_stop", "index": index}


def ending(reason="tool_use", **usage):
    delta = {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}
    return delta, {"type": "message_stop"}


def thinking(text, signature):
    deltas = ("thinking_delta", "thinking", text), ("signature_delta", "signature", signature)
    return block({"type": "thinking", "thinking": ""}, *deltas)


def test_thinking_blocks_go_back_in_their_places(connect):
    use = {"type": "tool_use", "id": "t", "name": "f", "input": {}}
    events = [
        *thinking("First", "s1"),
        *block({"type": "text", "text": "Be"}, ("text_delta", "text", "fore")),
        *block(use, ("input_json_delta", "partial_json", A)),
        {"type": "ping"},
        *block({"type": "redacted_thinking", "data": "hidden"}),
        *thinking("", "s2"),
        *block({"type": "text", "text": "After"}),
        *block(use),
        *thinking("Trailing", "s3"),
        *thinking("Unsigned", ""),
        *ending(),
    ]
    model = connect("anthropic", [Say(events=events), Say("ok")])
    message = model.ask().message
    assert message.text == "BeforeAfter"
    assert replay(model, message)["content"] == [
        {"type": "thinking", "thinking": "First", "signature": "s1"},
        {"type": "text", "text": "Before"},
        use | {"id": "own0", "input": {"a": 1}},
        {"type": "redacted_thinking", "data": "hidden"},
        {"type": "thinking", "thinking": "", "signature": "s2"},
        {"type": "text", "text": "After"},
        use | {"id": "own1"},
    ]


def test_input_given_whole_in_the_start_block_keeps_its_text(connect):
    raw = '{"n": 1.50, "n": 1e400}'
    start, stop = block({"type": "tool_use", "id": "t", "name": "input", "input": "RAW"})
    events = [json.dumps(start).replace('"RAW"', raw), stop, *ending()]
    assert connect("anthropic", [Say(events=events)]).ask().message.calls[0].arguments == raw


def test_cached_tokens_count_as_input(connect):
    usage = {"input_tokens": 3, "cache_read_input_tokens": 100, "cache_creation_input_tokens": 20}
    start = {"type": "message_start", "message": {"usage": usage | {"output_tokens": 1}}}
    events = [start, *ending("refusal", output_tokens=9, input_tokens=None)]
    reply = connect("anthropic", [Say(events=events)]).ask()
    assert (reply.usage, reply.is_cut) == (Usage(123, 9), True)


def test_assembly_takes_time_in_proportion_to_the_stream():
    chunks, piece = Chunks("key"), "{" + "x" * 2000 + "}"
    for _ in range(10_000):
        chunks.feed(chunk(tool_calls=[part(0, None, "f", piece)]), "")
    crowded = chunk(tool_calls=[part(0, arguments=1)] * 5000)
    chunks.feed(crowded, json.dumps(crowded))
    chunks.feed(STOP | {"usage": {"prompt_tokens": 1, "completion_tokens": 2**63}}, "")
    reply = chunks.finish("")
    assert (reply.message.calls[0].arguments, reply.usage) == (piece * 10_000 + "1" * 5000, None)
