"""MCP over Streamable HTTP, behind a token."""

import re
import signal
import socket
from typing import Any

import uvicorn
from mcp.server.lowlevel import Server
from mcp.server.transport_security import TransportSecuritySettings
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from plugbay import listening
from plugbay.mcp_server import strict
from plugbay.mcp_server.strict import MESSAGE_BYTES, Refusal

_RESULT_EVENT = re.compile(
    rb'event: message\r\ndata: (\{"jsonrpc":"2\.0","id":(?:-?\d+|"[^"\\]*"),"result":.*)\r\n\r\n'
)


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
        if isinstance(body := await self._admit(request), Response):
            return await body(scope, receive, send)
        unread = [{"type": "http.request", "body": body}]

        async def again() -> Any:
            return unread.pop() if unread else await receive()

        reply = _PlainWhenAlone(send) if request.method == "POST" else send
        return await self._app(scope, again, reply)

    async def _admit(self, request: Request) -> bytes | Response:
        """The body for the SDK, or the refusal."""
        if not listening.has_token(request.headers.get("authorization", ""), self._token):
            return PlainTextResponse("It needs the token.", 401, {"WWW-Authenticate": "Bearer"})
        pieces = bytearray()
        async for chunk in request.stream():
            pieces += chunk
            if len(pieces) > MESSAGE_BYTES:
                return PlainTextResponse("It is over 128 MiB.", 413)
        body = bytes(pieces)
        if not body or not isinstance(refusal := strict.parse(body), Refusal):
            return body
        if refusal.of == "response":
            return refusal.error
        return Response(refusal.error, 400, media_type="application/json")


async def serve(
    server: Server[Any], listener: socket.socket, token: str, origins: list[str]
) -> None:
    security = TransportSecuritySettings(
        validate_host=listening.is_loopback(listener),
        allowed_hosts=listening.host_names(listener),
        allowed_origins=origins,
    )
    app = server.streamable_http_app(
        transport_security=security, max_request_body_size=MESSAGE_BYTES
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
