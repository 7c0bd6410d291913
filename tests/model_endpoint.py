"""A local server that speaks the OpenAI and Anthropic APIs, and refuses what they would."""

import contextlib
import json
import re
import select
import socket
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-test-5f0c1d7e9a3b"


@dataclass(frozen=True)
class Say:
    """A reply. The first chunk has its first word: `hold` waits after that one.

    With a `status` other than 200, `text` is the error's message. `events`, if given, are sent in
    place of the usual ones: a dict as JSON, a str as an event's data, bytes as they are.
    """

    text: str = ""
    calls: Sequence[tuple[str, str]] = ()
    usage: tuple[int, int] | None = (10, 5)
    cut: bool = False
    hold: threading.Event | None = None
    drop: bool = False
    status: int = 200
    events: Sequence[dict | str | bytes] | None = None
    retry: bool = False


class Endpoint:
    """`script` is a list of replies, or a function from a request's body to one.

    `abandoned` is released once for each held stream whose client hung up. With `key=None`, any
    key will do.
    """

    def __init__(self, script, key=KEY):
        self.key = key
        self.requests = []
        self.raw_requests = []
        self.rejected = []
        self.keeps_alive = False
        self.abandoned = threading.Semaphore(0)
        self._script = script if callable(script) else list(script)
        self._lock = threading.Lock()

    def __enter__(self):
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.endpoint = self
        self._server.connections = set()
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.env = {
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_KEY": self.key or KEY,
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": self.key or KEY,
        }
        self._thread = threading.Thread(target=self._server.serve_forever, args=(0.01,))
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._thread.join()
        for connection in list(self._server.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self._server.server_close()

    def _next(self, body):
        if callable(self._script):
            return self._script(body)
        with self._lock:
            if self._script:
                return self._script.pop(0)
        return Say("the script has no more replies", status=500)


class _Server(ThreadingHTTPServer):
    request_queue_size = 512
    daemon_threads = False

    def process_request(self, request, address):
        self.connections.add(request)
        super().process_request(request, address)

    def close_request(self, request):
        self.connections.discard(request)
        super().close_request(request)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(ConnectionError):
            self.handle_one_request()
            while self.server.endpoint.keeps_alive and not self.close_connection:
                self.handle_one_request()

    def do_POST(self):
        endpoint = self.server.endpoint
        size = int(self.headers["Content-Length"])
        raw = self.rfile.read(size)
        if len(raw) < size:
            return
        try:
            _require(self.path in _APIS, f"there is no {self.path}", 404)
            check, events = _APIS[self.path]
            body = _parse(raw)
            with endpoint._lock:
                endpoint.requests.append(body)
                endpoint.raw_requests.append(raw)
            self._check_headers(endpoint.key)
            _require(body["model"] and body["stream"] is True, "a model and stream are required")
            check(body)
        except (_Violation, LookupError, TypeError, AttributeError) as error:
            reason, status = error.args if type(error) is _Violation else (repr(error), 400)
            endpoint.rejected.append(reason)
            self._refuse(Say(reason, status=status))
            return
        say = endpoint._next(body)
        if say.status == 200:
            self._stream(say, list(events(say, body) if say.events is None else say.events))
        else:
            self._refuse(say)

    def _check_headers(self, key):
        given = [self.headers.get("Authorization", "").removeprefix("Bearer ")]
        if self.path == "/v1/messages":
            _require(self.headers["anthropic-version"], "anthropic-version is required")
            given.append(self.headers["x-api-key"])
        _require(key is None or key in given, "the key is wrong", 401)
        _require(self.headers["Content-Type"] == "application/json", "the body must be JSON")

    def _begin(self, status, headers):
        self.send_response(status)
        closing = {} if self.server.endpoint.keeps_alive else {"Connection": "close"}
        for name, value in (headers | closing).items():
            self.send_header(name, value)
        self.end_headers()

    def _refuse(self, say):
        kind = "invalid_request_error" if say.status < 500 else "api_error"
        data = json.dumps({"type": "error", "error": {"type": kind, "message": say.text}}).encode()
        headers = {"Content-Type": "application/json", "Content-Length": len(data)}
        # Both SDKs obey these, so one scripted failure is one request.
        retry = {"retry-after-ms": 1} if say.retry else {"x-should-retry": "false"}
        self._begin(say.status, headers | retry)
        self.wfile.write(data)

    def _stream(self, say, events):
        self._begin(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        chunks = [_frame(event) for event in events]
        if say.events is None:
            first = 3 if self.path == "/v1/messages" else 1
            chunks[:first] = [b"".join(chunks[:first])]
        if say.drop:
            chunks = chunks[: max(1, len(chunks) - 3)]
        for number, chunk in enumerate(chunks):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
            while number == 0 and say.hold and not say.hold.wait(0.01):
                if self._has_hung_up():
                    self.server.endpoint.abandoned.release()
                    return
        if not say.drop:
            self.wfile.write(b"0\r\n\r\n")

    def _has_hung_up(self):
        poll = select.poll()
        poll.register(self.connection, select.POLLIN)
        return bool(poll.poll(0))


def _frame(event):
    if isinstance(event, bytes):
        return event
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


def _words(text):
    return re.findall(r"\s*\S+\s*|\s+", text)


def _thirds(text):
    step = len(text) // 3 + 1
    return [text[start : start + step] for start in range(0, len(text), step)]


def _openai_events(say, body):
    head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "model": body["model"]}

    def chunk(finish_reason=None, **delta):
        return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}

    first, *rest = _words(say.text) or [""]
    yield chunk(role="assistant", content=first)
    yield from (chunk(content=word) for word in rest)
    for index, (name, arguments) in enumerate(say.calls):
        start = {"index": index, "id": f"call_{index}", "type": "function"}
        yield chunk(tool_calls=[start | {"function": {"name": name, "arguments": ""}}])
        for piece in _thirds(arguments):
            yield chunk(tool_calls=[{"index": index, "function": {"arguments": piece}}])
    yield chunk("length" if say.cut else "tool_calls" if say.calls else "stop")
    if say.usage and body.get("stream_options", {}).get("include_usage"):
        usage = {"prompt_tokens": say.usage[0], "completion_tokens": say.usage[1]}
        yield head | {"choices": [], "usage": usage}
    yield "[DONE]"


def _anthropic_events(say, body):
    usage = {"usage": {"input_tokens": say.usage[0], "output_tokens": 0}} if say.usage else {}
    message = {"id": "msg_1", "role": "assistant", "model": body["model"], "content": []}
    yield {"type": "message_start", "message": message | usage}
    blocks = []
    if say.text or not say.calls:
        deltas = [{"type": "text_delta", "text": word} for word in _words(say.text)]
        blocks.append(({"type": "text", "text": ""}, deltas))
    for index, (name, arguments) in enumerate(say.calls):
        deltas = [
            {"type": "input_json_delta", "partial_json": p} for p in ["", *_thirds(arguments)]
        ]
        start = {"type": "tool_use", "id": f"toolu_{index}", "name": name, "input": {}}
        blocks.append((start, deltas))
    for index, (start, deltas) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": d} for d in deltas)
        yield {"type": "content_block_stop", "index": index}
    reason = "max_tokens" if say.cut else "tool_use" if say.calls else "end_turn"
    usage = {"usage": {"output_tokens": say.usage[1]}} if say.usage else {}
    yield {"type": "message_delta", "delta": {"stop_reason": reason}} | usage
    yield {"type": "message_stop"}


class _Violation(Exception):
    pass


def _require(condition, rule, status=400):
    if not condition:
        raise _Violation(rule, status)


def _parse(raw):
    try:
        body = json.loads(raw.decode())
        json.dumps(body, ensure_ascii=False, allow_nan=False).encode()
    except ValueError:
        raise _Violation("the body must be JSON in UTF-8, with no lone surrogate", 400) from None
    return body


def _check_text(text):
    _require(isinstance(text, str) and text.strip(), "text must not be empty")


def _check_name(name):
    _require(re.fullmatch("[A-Za-z0-9_-]{1,64}", name), f"{name!r} is not a legal tool name")


def _check_call(call_id, name, seen):
    _require(re.fullmatch("[A-Za-z0-9_-]{1,40}", call_id), f"{call_id!r} is not a legal id")
    _require(call_id not in seen, f"the id {call_id} must be unique")
    seen.add(call_id)
    _check_name(name)


def _check_tools(tools, schema_field):
    _require(len({tool["name"] for tool in tools}) == len(tools), "tool names must be unique")
    for tool in tools:
        _check_name(tool["name"])
        schema = tool[schema_field]
        refused = schema.keys() & {"oneOf", "anyOf", "allOf", "enum", "not"}
        _require(schema.get("type") == "object" and not refused, "a schema must be a plain object")


def _check_openai(body):
    _require(body.get("tools") != [], "tools must not be empty")
    _check_tools([tool["function"] for tool in body.get("tools", ())], "parameters")
    seen, waiting, previous = set(), set(), None
    follows = {
        "system": [None],
        "user": [None, "system", "assistant", "tool"],
        "assistant": ["user", "tool"],
    }
    for message in body["messages"]:
        role, calls = message["role"], message.get("tool_calls")
        if role == "tool":
            _require(message["tool_call_id"] in waiting, "a result must answer an open call")
            waiting.remove(message["tool_call_id"])
        else:
            _require(not waiting, "each call must have a result directly after it")
            _require(previous in follows[role], f"role order: {role} after {previous}")
        _require(calls is None or (calls and role == "assistant"), "tool_calls is misplaced")
        if not calls or message.get("content") is not None:
            _check_text(message["content"])
        for call in calls or ():
            _check_call(call["id"], call["function"]["name"], seen)
            _require(isinstance(call["function"]["arguments"], str), "arguments must be a string")
            waiting.add(call["id"])
        previous = role
    _require(not waiting, "each call must have a result directly after it")
    _require(previous in ("user", "tool"), "role order: the last message must be the user's")


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _check_anthropic(body):
    _require(body["max_tokens"] > 0, "max_tokens must be positive")
    _check_tools(body.get("tools", ()), "input_schema")
    system = _blocks(body.get("system", []))
    for block in system:
        _check_text(block["text"])
    seen, waiting, everything = set(), [], [*system, *body.get("tools", ())]
    for number, message in enumerate(body["messages"]):
        role, blocks = message["role"], _blocks(message["content"])
        _require(role == ("user", "assistant")[number % 2], f"role order: {role} at {number}")
        _require(blocks, "content must not be empty")
        answers = [block.get("tool_use_id", "") for block in blocks[: len(waiting)]]
        _require(
            sorted(answers) == sorted(waiting), "each call must have a result directly after it"
        )
        for block in blocks[len(waiting) :]:
            _check_block(block, role, seen)
        for block in blocks[: len(waiting)]:
            _require(
                block.get("content") or not block.get("is_error"), "an error must not be empty"
            )
        _require("thinking" not in blocks[-1]["type"], "a message must not end in thinking")
        waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
        everything += blocks
    _require(not waiting, "each call must have a result directly after it")
    _require(len(body["messages"]) % 2, "role order: the last message must be the user's")
    _require(sum("cache_control" in block for block in everything) <= 4, "too many cache marks")


def _check_block(block, role, seen):
    kind = block["type"]
    _require(kind != "tool_result", "a result must answer an open call")
    _require(kind == "text" or role == "assistant", f"the user cannot send {kind}")
    if kind == "text":
        _check_text(block["text"])
    elif kind == "tool_use":
        _check_call(block["id"], block["name"], seen)
        _require(isinstance(block["input"], dict), "input must be an object")
    else:
        proof = {"thinking": "signature", "redacted_thinking": "data"}[kind]
        _require(block.get(proof), "thinking must be signed")


_APIS = {
    "/v1/chat/completions": (_check_openai, _openai_events),
    "/v1/messages": (_check_anthropic, _anthropic_events),
}
