"""Keeping a connection from one model call to the next, although nothing closes a `Model`."""

import asyncio
import contextlib
import time
from collections.abc import Iterator
from typing import Any

import httpx2

# Under the 5 s after which common servers hang up, so that no request meets a closing connection.
IDLE_S = 4.0


class _Pool:
    def __init__(self, client: httpx2.AsyncClient) -> None:
        self.client = client
        self.users = 0
        self.idle_at = 0.0
        self.closer: asyncio.Task[None] | None = None


class Client(httpx2.AsyncClient):
    """Each event loop has a pool of its own, which is closed when idle or with its loop."""

    def __init__(self, **options: Any) -> None:
        limits = httpx2.Limits(max_connections=None, keepalive_expiry=IDLE_S)
        options.update(verify=httpx2.create_ssl_context(), limits=limits)
        super().__init__(**options)
        self._options = options
        self._pools: dict[asyncio.AbstractEventLoop, _Pool] = {}

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Around a request and the reading of its response."""
        loop = asyncio.get_running_loop()
        if not (pool := self._pools.get(loop)):
            pool = self._pools[loop] = _Pool(httpx2.AsyncClient(**self._options))
            pool.closer = loop.create_task(self._close_when_idle(pool))
        pool.users += 1
        try:
            yield
        finally:
            pool.users -= 1
            pool.idle_at = time.monotonic() + IDLE_S

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        return await self._pools[asyncio.get_running_loop()].client.send(request, **options)

    async def _close_when_idle(self, pool: _Pool) -> None:
        loop = asyncio.get_running_loop()
        try:
            while (left := IDLE_S if pool.users else pool.idle_at - time.monotonic()) > 0:
                await asyncio.sleep(left)
        finally:
            del self._pools[loop]
            await pool.client.aclose()
