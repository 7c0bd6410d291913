"""Blocking HTTP to a server, on connections that are kept open."""

import base64
import contextlib
import http.client
import select
import socket
import time
import urllib.parse
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import orjson

from plugbay.errors import PlugbayError
from plugbay_abi.limits import CHUNK_BYTES

T = TypeVar("T")

SILENCE_S = 60  # A server writes to a waiting stream every 15 s.
PASSING = "gateway_unreachable", "gateway_unavailable", "rate_limited", "too_many_streams"
_PATIENCE_S = 30
_KEPT = 16


class Link:
    """Threads may share it. A redirect is never followed, so that it cannot take the token."""

    def __init__(self, url: str, token: str) -> None:
        self.url = url
        self._address = urllib.parse.urlsplit(url)
        self._headers = {"Authorization": f"Bearer {token}"}
        self._idle: list[http.client.HTTPConnection] = []
        self._streams: set[socket.socket] = set()
        self._is_closed = False

    def ask(self, method: str, path: str, body: Any = None) -> Any:
        content = None if body is None else orjson.dumps(body)
        return self._json(method, path, content, "application/json")

    def upload(self, path: str, conversation: str | None, chunks: Iterable[bytes]) -> str:
        path += f"?conversation={quote(conversation)}" if conversation else ""
        return str(self._json("POST", path, chunks, "application/octet-stream")["upload"])

    def download(self, path: str) -> Iterator[bytes]:
        with self._response("GET", path) as response:
            while chunk := response.read(CHUNK_BYTES):
                yield chunk
            if response.length:
                raise ConnectionResetError("the connection was cut")

    @contextlib.contextmanager
    def events(self, path: str) -> Iterator[Iterator[tuple[int | None, Any]]]:
        """Each event's id and data. They end with the stream, or when `hang_up` is called."""
        with self._response("GET", path, is_stream=True) as response:
            yield _events(response)

    def hang_up(self) -> None:
        for stream in list(self._streams):
            with contextlib.suppress(OSError):
                socket.socket.shutdown(stream, socket.SHUT_RDWR)  # Not TLS's, which is not safe.

    def close(self) -> None:
        """It can still be used, with a new connection each time."""
        self._is_closed = True
        while self._idle:
            self._idle.pop().close()

    __del__ = close

    def _json(self, method: str, path: str, body: Any, media_type: str) -> Any:
        with self._response(method, path, body, media_type) as response:
            content = response.read()
        try:
            return orjson.loads(content)
        except ValueError:
            raise refusal(self.url, response.status, b"") from None

    @contextlib.contextmanager
    def _response(
        self,
        method: str,
        path: str,
        body: Any = None,
        media_type: str = "",
        is_stream: bool = False,
    ) -> Iterator[http.client.HTTPResponse]:
        connection, response, stream = self._connection(), None, None
        headers = self._headers | ({} if body is None else {"Content-Type": media_type})
        try:
            with contextlib.suppress(
                BrokenPipeError, ConnectionResetError
            ):  # It may have said why.
                connection.request(method, f"{self._address.path}/v1/{path}", body, headers)
            if is_stream and (stream := connection.sock):
                self._streams.add(stream)
            if (response := connection.getresponse()).status != 200:
                is_stream = True  # Some of the request may be unsent.
                raise refusal(self.url, response.status, response.read(CHUNK_BYTES))
            yield response
        except (OSError, http.client.HTTPException) as error:
            is_stream = True
            raise unreachable(self.url, error) from None
        finally:
            self._streams.discard(stream)
            is_reusable = response and response.isclosed() and connection.sock and not is_stream
            if is_reusable and not self._is_closed and len(self._idle) < _KEPT:
                self._idle.append(connection)
            else:
                connection.close()
                if response:
                    response.close()

    def _connection(self) -> http.client.HTTPConnection:
        with contextlib.suppress(IndexError):
            while True:
                connection, poll = self._idle.pop(), select.poll()
                poll.register(connection.sock, select.POLLIN)
                if not poll.poll(0):  # Or the server has closed it.
                    return connection
                connection.close()
        host, port = self._address.hostname or "", self._address.port
        if self._address.scheme == "http":
            return http.client.HTTPConnection(host, port, SILENCE_S)
        return _secure(host, port)


def patiently(attempt: Callable[[], T], patience_s: float = _PATIENCE_S) -> T:
    """For a request that can be repeated: it outlasts a cut connection or a restart."""
    deadline, pause = time.monotonic() + patience_s, 0.02
    while True:
        try:
            return attempt()
        except PlugbayError as error:
            if error.code not in PASSING or time.monotonic() + pause > deadline:
                raise
        time.sleep(pause)
        pause = min(2 * pause, 1)


def quote(name: str) -> str:
    return urllib.parse.quote(name, safe="", errors="replace")


def refusal(url: str, status: int, body: bytes) -> PlugbayError:
    """The error that an answer other than the expected one stands for."""
    if 300 <= status < 400:
        message = f"{url} answers with a redirect, which is never followed"
        return PlugbayError("gateway_redirect", message, "Sign in with the final address.")
    try:
        error = orjson.loads(body)["error"]
        return PlugbayError(*(str(error[part]) for part in ("code", "message", "hint")))
    except (ValueError, TypeError, KeyError):
        if status == 413:
            return PlugbayError(
                "request_too_large", f"a proxy before {url} refuses so large a request"
            )
        if status in (502, 503, 504):
            return unreachable(url, OSError(f"a proxy before it says HTTP {status}"))
        message = f"{url} does not answer as a Plugbay server does (HTTP {status})"
        return PlugbayError("bad_gateway", message, "Check the address, and any proxy before it.")


def unreachable(url: str, error: Exception) -> PlugbayError:
    message = f"no answer from {url}: {str(error) or type(error).__name__}"
    return PlugbayError("gateway_unreachable", message, "Check that the server is running.")


def _secure(host: str, port: int | None) -> http.client.HTTPConnection:
    import urllib.request

    proxy = not urllib.request.proxy_bypass(host) and urllib.request.getproxies().get("https")
    if not proxy:
        return http.client.HTTPSConnection(host, port, timeout=SILENCE_S)
    via = urllib.parse.urlsplit(proxy if "//" in proxy else f"//{proxy}")
    connection = http.client.HTTPSConnection(via.hostname or "", via.port or 80, timeout=SILENCE_S)
    login = urllib.parse.unquote_to_bytes(f"{via.username}:{via.password or ''}")
    signed = {"Proxy-Authorization": f"Basic {base64.b64encode(login).decode()}"}
    connection.set_tunnel(host, port or 443, signed if via.username else None)
    return connection


def _events(response: http.client.HTTPResponse) -> Iterator[tuple[int | None, Any]]:
    unread, searched = bytearray(), 0
    while chunk := response.read1(CHUNK_BYTES):
        unread += chunk
        while (end := unread.find(b"\n\n", searched)) >= 0:
            lines = (line.partition(b": ") for line in bytes(unread[:end]).split(b"\n"))
            fields = {name: value for name, _, value in lines}
            del unread[: end + 2]
            searched = 0
            if b"data" in fields:
                yield int(fields[b"id"]) if b"id" in fields else None, orjson.loads(fields[b"data"])
        searched = max(len(unread) - 1, 0)
