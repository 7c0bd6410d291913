"""A script's stdout and stderr, which come straight from its process."""

import os
import select
import sys
from collections.abc import Callable

from plugbay.calls import Ended
from plugbay.redaction import Redactor, Stream
from plugbay.sandbox import SandboxedProcess
from plugbay_abi.limits import MIB, STREAM_BYTES

OnOutput = Callable[[str, bytes], None]

_READ_BYTES = 64 * 1024

if sys.platform == "linux":

    def _any_of(fds: tuple[int, ...]) -> select.epoll:
        queue = select.epoll()
        for fd in fds:
            queue.register(fd, select.EPOLLIN)
        return queue

else:

    def _any_of(fds: tuple[int, ...]) -> "select.kqueue":
        queue = select.kqueue()
        queue.control([select.kevent(fd) for fd in fds], 0)
        return queue


class Streams:
    def __init__(self, process: SandboxedProcess) -> None:
        self._names = dict(zip(process.streams, ("stdout", "stderr"), strict=True))
        self._kept = {name: bytearray() for name in self._names.values()}
        self._redacting: dict[str, Stream] = {}
        self._replies = process.replies
        self._any = _any_of((*process.streams, process.replies))
        self.fd = self._any.fileno()  # Readable when either is, or the fork server has a reply.
        self._poll = select.poll()
        for fd in (*process.streams, process.replies):
            self._poll.register(fd, select.POLLIN)
        for fd in process.streams:
            os.set_blocking(fd, False)

    def redact(self, redactor: Redactor) -> None:
        self._redacting = {name: Stream(redactor) for name in self._kept}

    def pump(self, on_output: OnOutput) -> bool:
        """Read a little of each. True if a reply waits."""
        ready = [fd for fd, _ in self._poll.poll(0)]
        for fd in ready:
            if fd != self._replies:
                self._read(fd, on_output)
        return self._replies in ready

    def drain(self, on_output: OnOutput) -> None:
        """Only once nothing can write to them."""
        for fd in self._names:
            while self._read(fd, on_output):
                pass
        for name, stream in self._redacting.items():
            self._keep(name, stream.finish(), on_output)

    def take(self) -> dict[str, bytes]:
        kept, self._kept = self._kept, {name: bytearray() for name in self._kept}
        return {name: bytes(data) for name, data in kept.items()}

    def _read(self, fd: int, on_output: OnOutput) -> bool:
        try:
            data = os.read(fd, _READ_BYTES)
        except BlockingIOError:
            return False
        name = self._names[fd]
        self._keep(name, self._redacting[name].feed(data) if self._redacting else data, on_output)
        return bool(data)

    def _keep(self, name: str, data: bytes, on_output: OnOutput) -> None:
        if len(self._kept[name]) + len(data) > STREAM_BYTES:
            message = f"the script wrote over {STREAM_BYTES // MIB} MiB to {name}"
            raise Ended("too_large", message, "Have it write a file instead.")
        if data:
            self._kept[name] += data
            on_output(name, data)
