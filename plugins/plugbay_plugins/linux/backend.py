"""The host's side of the Linux sandbox."""

import contextlib
import fcntl
import os
import socket
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson

from plugbay import Confinement, Ending, Network, SandboxError
from plugbay_abi.process import Setup
from plugbay_plugins.linux import spawn
from plugbay_plugins.linux.system import system_paths

if TYPE_CHECKING:
    from plugbay_plugins.linux.switchboard import Switchboard


class LinuxSandbox:
    """`landlock_abi` makes a new kernel act like an older one, to test the promises there."""

    name = "Landlock and seccomp"

    def __init__(self, landlock_abi: int = spawn.NEWEST_ABI) -> None:
        self._landlock_abi = landlock_abi
        self._lock = threading.Lock()
        self._launcher: spawn.Launcher | None = None

    def start(self, confinement: Confinement, setup: Setup) -> "LinuxProcess":
        _check_hidden(confinement.hidden)
        with contextlib.ExitStack() as theirs, contextlib.ExitStack() as ours:
            control, their_control = socket.socketpair(type=socket.SOCK_SEQPACKET)
            ours.enter_context(control)
            theirs.enter_context(their_control)
            # The host keeps both ends of this one, so that writing to it never raises SIGPIPE.
            their_requests, requests = _pipe(ours, ours)
            replies, their_replies = _pipe(ours, theirs)
            logs, their_logs = _pipe(ours, theirs)
            streams = [_pipe(ours, theirs) for _ in ("stdout", "stderr") if setup.forks]
            wire = [their_requests, their_replies, *(written for _, written in streams)]
            order = vars(confinement) | {"setup": setup, "hidden": None, "network": False}
            switchboard = None
            if confinement.network:
                switchboard = _network(confinement.network, order, wire, ours, theirs)
            control.send(orjson.dumps(order))
            self._request([their_control.fileno(), their_logs, *wire])
            outputs = tuple(read for read, _ in streams)
            return LinuxProcess(
                requests, replies, logs, outputs, control, switchboard, ours.pop_all()
            )

    def close(self) -> None:
        with self._lock:
            self._stop_launcher()

    def _request(self, fds: list[int]) -> None:
        with self._lock:
            if self._launcher and self._launcher[0].poll() is not None:
                self._stop_launcher()
            self._launcher = self._launcher or spawn.start(self._landlock_abi)
            socket.send_fds(self._launcher[1], [b"start"], fds)

    def _stop_launcher(self) -> None:
        if self._launcher:
            (process, requests), self._launcher = self._launcher, None
            with requests:
                requests.shutdown(socket.SHUT_RDWR)
            process.wait()


class LinuxProcess:
    def __init__(
        self,
        requests: int,
        replies: int,
        logs: int,
        streams: tuple[int, ...],
        control: socket.socket,
        switchboard: "Switchboard | None",
        opened: contextlib.ExitStack,
    ) -> None:
        self.requests = requests
        self.replies = replies
        self._opened = opened
        self.logs = logs
        self.streams = streams
        self.ended = control.fileno()
        self._control = control
        self._switchboard = switchboard

    def pause(self) -> None:
        self._order(b"pause")

    def resume(self) -> None:
        self._order(b"resume")

    def has_connections(self) -> bool:
        return bool(self._switchboard and self._switchboard.has_connections())

    def kill(self) -> None:
        self._control.shutdown(socket.SHUT_WR)

    def ending(self) -> Ending:
        with contextlib.suppress(OSError):
            if verdict := self._control.recv(65536):
                return Ending(**orjson.loads(verdict))
        return Ending("worker_crashed", "the worker's supervisor was killed")

    def close(self) -> None:
        self.kill()
        self._opened.close()

    def _order(self, order: bytes) -> None:
        with contextlib.suppress(OSError):  # A dead worker is noticed on its wire.
            self._control.send(order)


def _network(
    network: Network,
    order: dict[str, Any],
    wire: list[int],
    ours: contextlib.ExitStack,
    theirs: contextlib.ExitStack,
) -> "Switchboard":
    from plugbay_plugins.linux import names
    from plugbay_plugins.linux.switchboard import Switchboard

    host_end, their_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
    wire.append(theirs.enter_context(their_end).fileno())
    order.update(network=True, environment=order["environment"] | names.ENVIRONMENT)
    return ours.enter_context(contextlib.closing(Switchboard(host_end, network)))


def _pipe(reader: contextlib.ExitStack, writer: contextlib.ExitStack) -> tuple[int, int]:
    ends = os.pipe()
    reader.callback(os.close, ends[0])
    writer.callback(os.close, ends[1])
    with contextlib.suppress(PermissionError):  # Past the user's quota it stays small.
        fcntl.fcntl(ends[0], fcntl.F_SETPIPE_SZ, 256 * 1024)
    return ends


def _check_hidden(hidden: tuple[str, ...]) -> None:
    for path in hidden:
        for visible in system_paths():
            if Path(path).resolve().is_relative_to(visible):
                raise SandboxError(
                    "sandbox_unavailable",
                    f"{path} lies under {visible}, which every package can read",
                    "Move it elsewhere.",
                )
