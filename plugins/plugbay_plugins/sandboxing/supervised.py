"""The host's end of a worker that runs under a supervisor."""

import contextlib
import fcntl
import os
import socket
import sys
from collections.abc import Callable
from pathlib import Path

import orjson

from plugbay import Ending, SandboxError
from plugbay_plugins.sandboxing.system import system_paths


class SupervisedProcess:
    """Makes the descriptors. The supervisor gets `their_fds`: control, logs, the wire."""

    def __init__(
        self,
        kind: socket.SocketKind,
        forks: bool,
        ours: contextlib.ExitStack,
        theirs: contextlib.ExitStack,
    ) -> None:
        self.control, their_control = socket.socketpair(type=kind)
        ours.enter_context(self.control)
        theirs.enter_context(their_control)
        # The host keeps both ends of this one, so that writing to it never raises SIGPIPE.
        their_requests, self.requests = _pipe(ours, ours)
        self.replies, their_replies = _pipe(ours, theirs)
        self.logs, their_logs = _pipe(ours, theirs)
        streams = [_pipe(ours, theirs) for _ in ("stdout", "stderr") if forks]
        self.streams = tuple(read for read, _ in streams)
        self.ended = self.control.fileno()
        self.their_fds = [their_control.fileno(), their_logs, their_requests, their_replies]
        self.their_fds += [written for _, written in streams]
        self.has_connections: Callable[[], bool] = lambda: False
        self._opened = ours

    def started(self) -> "SupervisedProcess":
        """From now on it owns what is on `ours`."""
        self._opened = self._opened.pop_all()
        return self

    def pause(self) -> None:
        self._order(b"pause")

    def resume(self) -> None:
        self._order(b"resume")

    def kill(self) -> None:
        with contextlib.suppress(OSError):  # macOS refuses once the other end has closed.
            self.control.shutdown(socket.SHUT_WR)

    def ending(self) -> Ending:
        with contextlib.suppress(OSError):
            if verdict := self.control.recv(65536):
                return Ending(**orjson.loads(verdict))
        return Ending("worker_crashed", "the worker's supervisor was killed")

    def close(self) -> None:
        self.kill()
        self._opened.close()

    def _order(self, order: bytes) -> None:
        with contextlib.suppress(OSError):  # A dead worker is noticed on its wire.
            self.control.send(order)


def _pipe(reader: contextlib.ExitStack, writer: contextlib.ExitStack) -> tuple[int, int]:
    ends = os.pipe()
    reader.callback(os.close, ends[0])
    writer.callback(os.close, ends[1])
    if sys.platform == "linux":
        with contextlib.suppress(PermissionError):  # Past the user's quota it stays small.
            fcntl.fcntl(ends[0], fcntl.F_SETPIPE_SZ, 256 * 1024)
    return ends


def check_hidden(hidden: tuple[str, ...]) -> None:
    for path in hidden:
        for visible in system_paths():
            if Path(path).resolve().is_relative_to(visible):
                raise SandboxError(
                    "sandbox_unavailable",
                    f"{path} lies under {visible}, which every package can read",
                    "Move it elsewhere.",
                )
