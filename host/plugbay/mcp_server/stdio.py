"""MCP over stdio. The SDK's own transport parses a line twice, and hands it between threads."""

import asyncio
import contextlib
import os
import select
import signal
from collections.abc import AsyncIterator
from typing import Any, Self

import anyio
import mcp_types as types
import orjson
from mcp.server.lowlevel import Server
from mcp.shared.message import SessionMessage

from plugbay.mcp_server import strict
from plugbay.mcp_server.strict import MESSAGE_BYTES, Refusal

_READ_BYTES = 256 * 1024


async def serve(server: Server[Any], requests: int, replies: int) -> None:
    writing = _Writing(replies)
    reading = _Reading(requests, writing)
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, reading.end)
    await server.run(reading, writing, server.create_initialization_options())


class _Stream:
    """What the SDK asks of both streams. Their descriptors last as long as the process."""

    async def aclose(self) -> None:
        pass

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        pass


class _Writing(_Stream):
    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._lock = asyncio.Lock()

    async def send(self, item: SessionMessage, /) -> None:
        await self.write(item.message.model_dump_json(by_alias=True, exclude_unset=True).encode())

    async def write(self, message: bytes) -> None:
        line = message + b"\n"
        async with self._lock:
            if len(line) <= select.PIPE_BUF and select.select([], [self._fd], [], 0)[1]:
                self._write_all(line)
                return
            with anyio.CancelScope(shield=True):  # Or the next line could start inside this one.
                await asyncio.to_thread(self._write_all, line)

    def _write_all(self, data: bytes) -> None:
        rest = memoryview(data)
        with contextlib.suppress(ConnectionError):  # The end of input follows.
            while rest:
                rest = rest[os.write(self._fd, rest) :]


class _Reading(_Stream):
    def __init__(self, fd: int, writing: _Writing) -> None:
        self._fd = fd
        self._writing = writing
        self._lines = self._split()
        self._wanted: asyncio.Future[bytes] | None = None
        self._is_watched = False
        self._has_ended = False

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> SessionMessage:
        while isinstance(found := _message(await anext(self._lines)), Refusal):
            if found.of == "response":
                return SessionMessage(types.JSONRPCError.model_validate(orjson.loads(found.error)))
            if found.of == "request":
                await self._writing.write(found.error)
        return found

    receive = __anext__

    def end(self) -> None:
        """As if the input had ended. The next SIGTERM is fatal, in case nobody reads the output."""
        asyncio.get_running_loop().remove_signal_handler(signal.SIGTERM)
        self._has_ended = True
        if self._wanted and not self._wanted.done():
            self._wanted.set_result(b"")

    async def _split(self) -> AsyncIterator[bytes]:
        """Of a line that is too long, only enough to tell."""
        line = bytearray()
        while data := await self._read():
            *ends, rest = data.split(b"\n")
            for end in ends:
                whole, line = b"".join((line, end)), bytearray()
                if whole and not whole.isspace():
                    yield whole
            if len(line) <= MESSAGE_BYTES:
                line += rest

    async def _read(self) -> bytes:
        if self._has_ended:
            return b""
        loop = asyncio.get_running_loop()
        if not self._is_watched:
            try:
                loop.add_reader(self._fd, self._on_readable)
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
            asyncio.get_running_loop().remove_reader(self._fd)
            self._is_watched = False

    def _read_now(self) -> bytes:
        try:
            return os.read(self._fd, _READ_BYTES)
        except OSError:  # Such as a reset socket, which is the end of input too.
            return b""


def _message(line: bytes) -> SessionMessage | Refusal:
    if len(line) > MESSAGE_BYTES:
        return strict.refuse(None, "a message is at most 128 MiB")
    if isinstance(value := strict.parse(line), Refusal):
        return value
    # Read as a notification, a request with a bad id would never be answered.
    is_request = isinstance(value, dict) and "method" in value and _wants_an_answer(value)
    try:
        if is_request:
            return SessionMessage(types.JSONRPCRequest.model_validate(value, by_name=False))
        return SessionMessage(types.jsonrpc_message_adapter.validate_python(value, by_name=False))
    except ValueError:
        return strict.refuse(value, "that is not a JSON-RPC message", types.INVALID_REQUEST)


def _wants_an_answer(message: dict[str, Any]) -> bool:
    """Some clients give a notification the id null."""
    if str(message["method"]).startswith("notifications/"):
        return message.get("id") is not None
    return "id" in message
