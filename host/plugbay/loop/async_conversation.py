"""`plugbay.AsyncConversation`."""

import asyncio
import contextlib
from collections.abc import Callable, Iterable
from concurrent.futures import wait
from functools import partial
from typing import Any

from plugbay.async_host import AsyncHost, in_its_own_thread
from plugbay.calls import Receipt
from plugbay.dispatch.documents import DocumentSource
from plugbay.dispatch.flights import awaiting_loop
from plugbay.dispatch.inputs import Arguments
from plugbay.loop.conversation import Conversation, OnEvent
from plugbay.loop.events import Turn

_TICK_S = 0.01


class AsyncConversation:
    """`Conversation`'s runs as coroutines. Cancelling one is a Stop. `blocking` has the rest."""

    def __init__(self, host: AsyncHost, id: str | None = None, **options: Any) -> None:
        self.blocking = Conversation(host.blocking, id, **options)
        self.id = self.blocking.id
        self._host = host

    async def send(
        self, text: str, *, files: Iterable[DocumentSource] | None = None, on_event: OnEvent = None
    ) -> Turn:
        return await self._run(partial(self.blocking.send, text, files=files), on_event)

    async def answer(
        self, call_id: str, answer: Arguments, *, step: int | None = None, on_event: OnEvent = None
    ) -> Turn:
        return await self._run(partial(self.blocking.answer, call_id, answer, step=step), on_event)

    async def resume(self, *, on_event: OnEvent = None) -> Turn:
        return await self._run(self.blocking.resume, on_event)

    async def stop(self) -> None:
        await asyncio.to_thread(self.blocking.stop)

    async def _run(self, verb: Callable[..., Turn], on_event: OnEvent) -> Turn:
        loop = asyncio.get_running_loop()

        def decide(pending: Receipt, watch: Callable[[], None]) -> bool | None:
            asking = asyncio.run_coroutine_threadsafe(self._host._decide(pending), loop)
            try:
                while not wait([asking], _TICK_S).done:
                    watch()
                return asking.result()
            finally:
                asking.cancel()

        def run() -> Turn:
            awaiting_loop.set(loop)
            return verb(on_event=emit)

        self.blocking._decide = decide
        emit = on_event and self._host._on_this_loop(on_event)
        try:
            return await self._in_a_thread(run)
        finally:
            self.blocking._decide = None

    async def _in_a_thread(self, run: Callable[[], Turn]) -> Turn:
        running = in_its_own_thread(run)
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            with contextlib.suppress(Exception):
                while not running.done():  # The first may come before the run has begun.
                    await self.stop()
                    await asyncio.wait([running], timeout=0.05)
                running.result()
            raise
