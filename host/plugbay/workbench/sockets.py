"""Carrying JSON messages between a tab's WebSocket and the host's threads."""

import asyncio
import contextlib
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol

from starlette.websockets import WebSocket, WebSocketDisconnect

from plugbay.bridge.messages import Send, as_line
from plugbay.workbench.gate import PROTOCOL
from plugbay_abi.limits import MIB

UNREAD_BYTES = 64 * MIB


class Tab(Protocol):
    def receive(self, text: str) -> None: ...

    def close(self) -> None: ...


class _Outbox:
    """`put` never blocks. A tab that falls too far behind is dropped, and connects again."""

    def __init__(self) -> None:
        self.overflowed = asyncio.Event()
        self._loop = asyncio.get_running_loop()
        self._ready = asyncio.Event()
        self._lock = threading.Lock()
        self._lines: deque[bytes] = deque()
        self._size = 0

    def put(self, message: dict[str, Any]) -> None:
        line = as_line(message)
        with self._lock:
            if not (is_full := self._size > UNREAD_BYTES):
                self._lines.append(line)
                self._size += len(line)
        with contextlib.suppress(RuntimeError):  # The server has stopped.
            self._loop.call_soon_threadsafe((self.overflowed if is_full else self._ready).set)

    async def drain(self, socket: WebSocket) -> None:
        with contextlib.suppress(WebSocketDisconnect, RuntimeError):
            while await self._ready.wait():
                self._ready.clear()
                while self._lines:
                    with self._lock:
                        self._size -= len(line := self._lines.popleft())
                    await socket.send_text(line.decode())


async def carry(socket: WebSocket, connect: Callable[[Send], Tab]) -> None:
    """The tab is opened, fed and closed on one thread of its own, so all of that is in order."""
    await socket.accept(PROTOCOL)
    outbox, loop, thread = _Outbox(), asyncio.get_running_loop(), ThreadPoolExecutor(1)
    tab = await loop.run_in_executor(thread, connect, outbox.put)

    async def read() -> None:
        while (text := (await socket.receive()).get("text")) is not None:
            await loop.run_in_executor(thread, tab.receive, text)

    # A failed send ends nothing: what the tab sent before it left is still to be read.
    ending = [asyncio.create_task(read()), asyncio.create_task(outbox.overflowed.wait())]
    writing = asyncio.create_task(outbox.drain(socket))
    try:
        done, _ = await asyncio.wait(ending, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        for task in (*ending, writing):
            task.cancel()
        closing = loop.run_in_executor(thread, tab.close)
        thread.shutdown(wait=False)
        await closing
