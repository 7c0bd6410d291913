"""Answering a request: with JSON, or with a stream that ends when its client leaves."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Awaitable, Mapping
from typing import Any, NamedTuple

import orjson
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Send

KEEP_ALIVE, KEEP_ALIVE_S = b":\n\n", 15
EVENTS = "text/event-stream"
_HEADERS = {"cache-control": "no-store", "x-content-type-options": "nosniff"}


class Stream(NamedTuple):
    media_type: str
    chunks: AsyncIterator[bytes]
    size: int | None = None


def event(name: str, data: Any, number: int | None = None) -> bytes:
    """`data` is a value, or its JSON."""
    if not isinstance(data, bytes):
        # Unlike orjson, this can write the half of a surrogate pair with which a chunk may end.
        data = json.dumps(data, allow_nan=False, separators=(",", ":")).encode()
    numbered = b"" if number is None else b"id: %d\n" % number
    return b"%bevent: %b\ndata: %b\n\n" % (numbered, name.encode(), data)


async def send_json(
    send: Send, value: Any, status: int = 200, headers: Mapping[str, str] | None = None
) -> None:
    body = value if isinstance(value, bytes) else orjson.dumps(value)
    described = {"content-type": "application/json", "content-length": str(len(body))}
    await _start(send, status, described | dict(headers or {}))
    await send({"type": "http.response.body", "body": body})


async def send_stream(receive: Receive, send: Send, stream: Stream) -> None:
    async def write() -> None:
        async with contextlib.aclosing(stream.chunks) as chunks:  # type: ignore[type-var]
            async for chunk in chunks:
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
        await send({"type": "http.response.body", "body": b""})

    size = {} if stream.size is None else {"content-length": str(stream.size)}
    await _start(send, 200, {"content-type": stream.media_type, "x-accel-buffering": "no"} | size)
    await while_connected(receive, write())


async def while_connected(receive: Receive, work: Awaitable[Any]) -> Any:
    """Raises `ClientDisconnect` if the client leaves first."""
    task = asyncio.current_task()
    assert task is not None

    async def watch() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        task.cancel()

    leaving = asyncio.create_task(watch())
    try:
        return await work
    except asyncio.CancelledError:
        if leaving.done() and not task.uncancel():
            raise ClientDisconnect from None
        raise
    finally:
        leaving.cancel()


async def _start(send: Send, status: int, headers: dict[str, str]) -> None:
    encoded = [(name.encode(), value.encode()) for name, value in (_HEADERS | headers).items()]
    await send({"type": "http.response.start", "status": status, "headers": encoded})
