"""Who may ask, and what a browser may do with the answer.

The token travels in a header, never in a cookie: a browser sends a cookie to every port of a host.
"""

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocket

from plugbay import listening

PROTOCOL = "plugbay"

_WRONG_TOKEN = 4401
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
        "object-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


class Gate:
    """A GET needs no token: it reaches only the page's own files, or a download by its ticket."""

    def __init__(self, app: ASGIApp, names: list[str], token: str) -> None:
        self._app = app
        self._names = names
        self._token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        host, origin = headers.get("host"), headers.get("origin")
        is_ours = host in self._names and origin in (None, f"http://{host}")
        if scope["type"] == "websocket":
            return await self._socket(WebSocket(scope, receive, send), is_ours, receive, send)

        async def hardened(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in _HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        app = self._app
        if not is_ours:
            app = PlainTextResponse("Only the workbench's own page may ask.", 403)
        elif scope["method"] not in ("GET", "HEAD") and not listening.has_token(
            headers.get("authorization", ""), self._token
        ):
            app = PlainTextResponse("It needs the token.", 401, {"WWW-Authenticate": "Bearer"})
        return await app(scope, receive, hardened)

    async def _socket(self, socket: WebSocket, is_ours: bool, receive: Receive, send: Send) -> None:
        """A page can set no header on a WebSocket but its protocols, so the token is the second."""
        offered = socket.scope["subprotocols"]
        if not is_ours or len(offered) != 2 or offered[0] != PROTOCOL:
            return await socket.close()
        if listening.has_token(f"Bearer {offered[1]}", self._token):
            return await self._app(socket.scope, receive, send)
        # Only a socket that was accepted can tell the page that the server is not merely down.
        await socket.accept(PROTOCOL)
        return await socket.close(_WRONG_TOKEN)
