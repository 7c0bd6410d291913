"""stdio and Streamable HTTP. Each message is read strictly before the SDK parses it."""

import asyncio
import contextlib
import json
import os
import re
import select
import signal
import socket
from collections.abc import AsyncIterator
from typing import Any, Literal, NamedTuple

import orjson
import uvicorn
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.server.transport_security import TransportSecuritySettings
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from plugbay import listening
from plugbay_abi import values
from plugbay_abi.limits import MIB

_MESSAGE_BYTES = 128 * MIB
_PARSE_ERROR = -32700
_RESULT_EVENT = re.compile(
    rb'event: message\r\ndata: (\{"jsonrpc":"2\.0","id":(?:-?\d+|"[^"\\]*"),"result":.*)\r\n\r\n'
)


class _Refusal(NamedTuple):
    """Only a request gets `error` back. It takes a response's place, since a call waits for one."""

    error: bytes
    of: Literal["request", "response", "notification"]


def _refusal(message: bytes) -> _Refusal | None:
    """The SDK's parser would keep the last of two keys, and round a long number."""
    try:
        values.parse(message)
    except values.InexactValue as error:
        text = values.encodable(f"{error}. {error.hint}")
    else:
        return None
    with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
        loose = {**json.loads(message)}
        if "id" not in loose and "method" in loose:
            return _Refusal(_error(None, text), "notification")
        is_response = "method" not in loose and ("result" in loose or "error" in loose)
        return _Refusal(_error(loose["id"], text), "response" if is_response else "request")
    return _Refusal(_error(None, text), "request")


def _error(number: Any, text: str) -> bytes:
    return orjson.dumps(
        {"jsonrpc": "2.0", "id": number, "error": {"code": _PARSE_ERROR, "message": text}}
    )


class _Stdio:
    """In place of the SDK's files, which go to a thread for each read and write."""

    def __init__(self, requests: int, replies: int) -> None:
        self._requests = requests
        self._replies = replies
        self._lock = asyncio.Lock()
        self._wanted: asyncio.Future[bytes] | None = None
        self._is_watched = False
        self._has_ended = False

    async def __aiter__(self) -> AsyncIterator[str]:
        pieces: list[bytes] = []
        size = 0
        while data := await self._read():
            *ends, rest = data.split(b"\n")
            for end in ends:
                line, is_whole = b"".join((*pieces, end)), size <= _MESSAGE_BYTES
                pieces, size = [], 0
                if not is_whole:
                    await self._write(_error(None, "a message is at most 128 MiB") + b"\n")
                elif not line.strip():
                    continue
                elif not (refusal := _refusal(line)):
                    yield line.decode()
                elif refusal.of == "response":
                    yield refusal.error.decode()
                elif refusal.of == "request":
                    await self._write(refusal.error + b"\n")
            size += len(rest)
            pieces += [rest] if size <= _MESSAGE_BYTES else []

    async def write(self, text: str) -> None:
        await self._write(text.encode())

    async def flush(self) -> None:
        pass

    def end(self) -> None:
        """As if the input had ended. The next SIGTERM is fatal, in case nobody reads the output."""
        asyncio.get_running_loop().remove_signal_handler(signal.SIGTERM)
        self._has_ended = True
        if self._wanted and not self._wanted.done():
            self._wanted.set_result(b"")

    async def _read(self) -> bytes:
        if self._has_ended:
            return b""
        loop = asyncio.get_running_loop()
        if not self._is_watched:
            try:
                loop.add_reader(self._requests, self._on_readable)
            except PermissionError:  # A regular file is always ready.
                return self._read_now()
            self._is_watched = True
        self._wanted = loop.create_future()
        return await self._wanted

    def _on_readable(self) -> None:
        """It stays watched between requests, unless input comes faster than it is taken."""
        if self._wanted and not self._wanted.done():
            self._wanted.set_result(self._read_now())
        else:
            asyncio.get_running_loop().remove_reader(self._requests)
            self._is_watched = False

    def _read_now(self) -> bytes:
        try:
            return os.read(self._requests, 64 * 1024)
        except OSError:  # Such as a reset socket, which is the end of input too.
            return b""

    async def _write(self, data: bytes) -> None:
        async with self._lock:
            if len(data) <= select.PIPE_BUF and select.select([], [self._replies], [], 0)[1]:
                self._write_all(data)
            else:
                await asyncio.to_thread(self._write_all, data)

    def _write_all(self, data: bytes) -> None:
        rest = memoryview(data)
        with contextlib.suppress(ConnectionError):  # The end of input follows.
            while rest:
                rest = rest[os.write(self._replies, rest) :]


async def serve_stdio(server: Server[Any], requests: int, replies: int) -> None:
    files: Any = _Stdio(requests, replies)
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, files.end)
    async with stdio_server(files, files) as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())


class _PlainWhenAlone:
    """A stream that begins with its result is sent as JSON, since clients bound an event's size."""

    def __init__(self, send: Send) -> None:
        self._send = send
        self._start: Message | None = None
        self._is_answered = False

    async def __call__(self, message: Message) -> None:
        if self._is_answered:
            return
        if message["type"] == "http.response.start":
            kind = dict(message["headers"]).get(b"content-type", b"")
            if kind.startswith(b"text/event-stream"):
                self._start = message
                return
        if start := self._start:
            self._start = None
            if event := _RESULT_EVENT.fullmatch(message.get("body", b"")):
                self._is_answered = True
                headers = dict(start["headers"]) | {
                    b"content-type": b"application/json",
                    b"content-length": b"%d" % len(event[1]),
                }
                start = {**start, "headers": list(headers.items())}
                message = {"type": "http.response.body", "body": event[1]}
            await self._send(start)
        await self._send(message)


class _Gate:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request = Request(scope, receive)
        if not listening.has_token(request.headers.get("authorization", ""), self._token):
            headers = {"WWW-Authenticate": "Bearer"}
            return await PlainTextResponse("It needs the token.", 401, headers)(
                scope, receive, send
            )
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > _MESSAGE_BYTES:
                return await PlainTextResponse("It is over 128 MiB.", 413)(scope, receive, send)
        if body and (refusal := _refusal(bytes(body))):
            if refusal.of != "response":
                refused = Response(refusal.error, 400, media_type="application/json")
                return await refused(scope, receive, send)
            body[:] = refusal.error
        unread = [{"type": "http.request", "body": bytes(body)}]

        async def again() -> Any:
            return unread.pop() if unread else await receive()

        reply = _PlainWhenAlone(send) if request.method == "POST" else send
        return await self._app(scope, again, reply)


async def serve_http(
    server: Server[Any], listener: socket.socket, token: str, origins: list[str]
) -> None:
    security = TransportSecuritySettings(
        validate_host=listening.is_loopback(listener),
        allowed_hosts=listening.host_names(listener),
        allowed_origins=origins,
    )
    app = server.streamable_http_app(
        transport_security=security, max_request_body_size=_MESSAGE_BYTES
    )
    gated: ASGIApp = _Gate(app, token)
    if origins:  # Outside the gate, since a browser's preflight has no token.
        gated = CORSMiddleware(
            gated,
            allow_origins=origins,
            allow_methods=["GET", "POST", "DELETE"],
            allow_headers=["*"],
            expose_headers=["Mcp-Session-Id"],
        )
    config = uvicorn.Config(gated, log_level="warning", timeout_graceful_shutdown=1)
    # Once it has stopped, uvicorn raises the signal again, before calls are recorded as cancelled.
    signal.signal(signal.SIGTERM, lambda number, frame: None)
    await uvicorn.Server(config).serve([listener])
