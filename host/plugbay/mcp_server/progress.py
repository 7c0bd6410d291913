"""Passing a call's progress on to the client that asked for it."""

import asyncio
import math
from typing import Any

from mcp.server.context import ServerRequestContext

from plugbay import Progress


class Reporter:
    """One request's. `on_progress` is None if the client wants none."""

    def __init__(self, context: ServerRequestContext[Any, Any]) -> None:
        self._session = context.session
        self._highest = -math.inf
        self._sending: asyncio.Future[None] | None = None
        is_wanted = (context.meta or {}).get("progress_token") is not None
        self.on_progress = self._report if is_wanted else None

    async def flush(self) -> None:
        """A report that came after the result would be dropped."""
        if self._sending:
            await self._sending

    def _report(self, progress: Progress) -> None:
        if progress.done > self._highest:  # MCP wants it to rise.
            self._highest = progress.done
            self._sending = asyncio.ensure_future(self._send(progress, self._sending))

    async def _send(self, progress: Progress, earlier: "asyncio.Future[None] | None") -> None:
        if earlier:
            await earlier
        await self._session.report_progress(progress.done, progress.total, progress.message or None)
