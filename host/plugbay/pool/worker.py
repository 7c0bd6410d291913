"""The host's end of one worker."""

import contextlib
import os
import select
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from plugbay import flow
from plugbay.calls import Document, Ended
from plugbay.packages.model import limit_hint
from plugbay.packages.shelf import Shelved
from plugbay.pool import frames
from plugbay.pool.logs import Logs
from plugbay.pool.streams import Streams
from plugbay.sandbox import Ending, SandboxedProcess
from plugbay_abi import folders
from plugbay_abi.limits import CHUNK_BYTES
from plugbay_abi.wire import LENGTHS, Head

if TYPE_CHECKING:
    from plugbay.pool.gateway import Gateway

# Raises `Ended` once the call is out of time or cancelled. Called at least every tick.
Watch = Callable[[], None]

_FIRST_READ_BYTES = 32 * 1024
_HINTS = {
    "memory_limit": limit_hint("memory_mb"),
    "disk_limit": limit_hint("disk_mb"),
    "process_limit": limit_hint("processes"),
    "sandbox_unavailable": "No package runs unconfined. Run `plugbay doctor`.",
    "worker_crashed": "Its logs may say why.",
}


class Worker:
    def __init__(
        self,
        process: SandboxedProcess,
        shelved: Shelved,
        inputs: Path,
        scratch: list[Path],
        gateway: "Gateway | None",
    ) -> None:
        self.gateway = gateway
        self.secrets: set[str] = set()  # All that it was ever given, even if since replaced.
        self.process = process
        self.shelved = shelved
        self.inputs = inputs
        self.scratch = scratch
        self.logs = Logs(process.logs)
        self.loaded: set[str] = set()
        self.taught: dict[object, Any] = {}  # A fork server's lessons, by script.
        self.preloading: object = None  # The script whose lesson it has not yet answered.
        self.reusable = False  # True only between a clean `end` and the next request.
        os.set_blocking(process.requests, False)
        self._fd = process.replies
        self._poll = select.poll()
        self._poll.register(self._fd, select.POLLIN)
        self._buffer = b""
        self._ending: Ending | None = None

    @cached_property
    def streams(self) -> Streams:
        return Streams(self.process)

    def is_quiet(self) -> bool:
        """False if it died, or spoke, while it had no call."""
        return not self._poll.poll(0)

    async def send(self, data: bytes, watch: Watch) -> None:
        self.reusable = False
        rest: bytes | memoryview = data
        while True:
            try:
                sent = os.write(self.process.requests, rest)
            except BlockingIOError:
                sent = 0
            if sent == len(rest):
                return
            rest = memoryview(rest)[sent:]
            if not await flow.writable(self.process.requests):
                if any(events & select.POLLHUP for _, events in self._poll.poll(0)):
                    raise await self._death()
                self.logs.drain()
                watch()

    async def receive(self, watch: Watch) -> tuple[str, Head, bytes]:
        if len(self._buffer) < LENGTHS.size:
            await self._fill(LENGTHS.size, watch)
        head_size, body_size = LENGTHS.unpack_from(self._buffer)
        body_start = LENGTHS.size + head_size
        end = body_start + body_size
        if len(self._buffer) < end:
            frames.check_lengths(head_size, body_size)
            await self._fill(end, watch)
        data, self._buffer = self._buffer, self._buffer[end:]
        op, head = frames.parse_head(data[LENGTHS.size : body_start])
        if op == "end":
            if self._buffer:
                raise frames.protocol_error("a frame after the end of its call")
            self.reusable = "retire" not in head
            if "logged" in head:
                self.logs.drain()
        return op, head, data[body_start:end]

    def stage(self, documents: Sequence[Document], watch: Watch) -> list[tuple[str, str, str]]:
        """Unseal a call's documents where the worker can read them but not write."""
        staged = []
        for index, document in enumerate(documents):
            path = self.inputs / str(index) / document.name
            path.parent.mkdir(parents=True)
            with path.open("xb") as file:
                for chunk in document.chunks():
                    watch()
                    file.write(chunk)
            staged.append((document.name, document.media_type, str(path)))
        return staged

    async def stop(self) -> Ending:
        """Return once it and all that it started are gone."""
        self.reusable = False
        if self._ending is None:
            self.process.kill()
            while not await flow.readable(self.process.ended):
                pass
            self._ending = self.process.ending()
            self.logs.drain()
        return self._ending

    async def dismiss(self) -> None:
        await self.stop()
        with contextlib.suppress(OSError):  # Its supervisor does this too, unless it was killed.
            await flow.offload(partial(folders.remove, self.inputs.parent))

    async def _fill(self, size: int, watch: Watch) -> None:
        pieces, have = [self._buffer], len(self._buffer)
        while have < size:
            if not await flow.readable(self._fd):
                self.logs.drain()
                watch()
                continue
            piece = os.read(self._fd, min(max(size - have, _FIRST_READ_BYTES), CHUNK_BYTES))
            if not piece:
                raise await self._death()
            pieces.append(piece)
            have += len(piece)
            if have < size:
                watch()
        self._buffer = b"".join(pieces)

    async def _death(self) -> Ended:
        ending = await self.stop()
        return Ended(ending.code, ending.message, _HINTS.get(ending.code, ""))
