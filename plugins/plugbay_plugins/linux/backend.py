"""The host's side of the Linux sandbox."""

import contextlib
import dataclasses
import fcntl
import os
import socket
import subprocess
import sys
import threading
from pathlib import Path

import orjson

import plugbay_abi
from plugbay import Confinement, Ending, SandboxError
from plugbay_abi.worker import Setup
from plugbay_plugins.linux.system import system_paths

_BOOT = """\
import sys
sys.path += sys.argv[4:]
from plugbay_plugins.linux.launcher import main
main(*map(int, sys.argv[1:4]))
"""


class LinuxSandbox:
    """`landlock_abi` makes a new kernel act like an older one, to test the promises there."""

    name = "Landlock and seccomp"

    def __init__(self, landlock_abi: int = 99) -> None:
        self._landlock_abi = landlock_abi
        self._lock = threading.Lock()
        self._launcher: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    def start(self, confinement: Confinement, setup: Setup) -> "LinuxProcess":
        _check_hidden(confinement.hidden)
        with contextlib.ExitStack() as theirs, contextlib.ExitStack() as ours:
            wire, their_wire = socket.socketpair()
            control, their_control = socket.socketpair(type=socket.SOCK_SEQPACKET)
            logs, their_logs = os.pipe()
            for stack, sockets, pipe in (
                (ours, (wire, control), logs),
                (theirs, (their_wire, their_control), their_logs),
            ):
                stack.callback(os.close, pipe)
                for end in sockets:
                    stack.enter_context(end)
            with contextlib.suppress(PermissionError):  # Past the user's quota it stays small.
                fcntl.fcntl(logs, fcntl.F_SETPIPE_SZ, 256 * 1024)
            order = dataclasses.asdict(confinement) | {"setup": setup, "hidden": None}
            control.send(orjson.dumps(order))
            self._request([their_control.fileno(), their_wire.fileno(), their_logs])
            ours.pop_all()
        return LinuxProcess(wire.detach(), logs, control)

    def close(self) -> None:
        with self._lock:
            self._stop_launcher()

    def _request(self, fds: list[int]) -> None:
        with self._lock:
            if self._launcher and self._launcher[0].poll() is not None:
                self._stop_launcher()
            self._launcher = self._launcher or self._start_launcher()
            socket.send_fds(self._launcher[1], [b"start"], fds)

    def _start_launcher(self) -> tuple[subprocess.Popen[bytes], socket.socket]:
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        roots = [Path(plugbay_abi.__file__).parents[1], Path(__file__).parents[2]]
        paths = [*map(str, roots), *filter(os.path.isabs, sys.path)]
        numbers = map(str, (theirs.fileno(), os.getpid(), self._landlock_abi))
        with theirs:
            # A fresh interpreter with an empty environment: workers inherit all of its memory.
            process = subprocess.Popen(
                [sys.executable, "-I", "-S", "-u", "-X", "utf8", "-c", _BOOT, *numbers, *paths],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env={"LANG": "C.UTF-8"},
                cwd="/",
                start_new_session=True,
            )
        return process, ours

    def _stop_launcher(self) -> None:
        if self._launcher:
            (process, requests), self._launcher = self._launcher, None
            with requests:
                requests.shutdown(socket.SHUT_RDWR)
            process.wait()


class LinuxProcess:
    def __init__(self, wire: int, logs: int, control: socket.socket) -> None:
        self.wire = wire
        self.logs = logs
        self.ended = control.fileno()
        self._control = control

    def pause(self) -> None:
        self._order(b"pause")

    def resume(self) -> None:
        self._order(b"resume")

    def kill(self) -> None:
        self._control.shutdown(socket.SHUT_WR)

    def ending(self) -> Ending:
        with contextlib.suppress(OSError):
            if verdict := self._control.recv(65536):
                return Ending(**orjson.loads(verdict))
        return Ending("worker_crashed", "the worker's supervisor was killed")

    def close(self) -> None:
        self.kill()
        self._control.close()
        os.close(self.wire)
        os.close(self.logs)

    def _order(self, order: bytes) -> None:
        with contextlib.suppress(OSError):  # A dead worker is noticed on its wire.
            self._control.send(order)


def _check_hidden(hidden: tuple[str, ...]) -> None:
    for path in hidden:
        for visible in system_paths():
            if Path(path).resolve().is_relative_to(visible):
                raise SandboxError(
                    "sandbox_unavailable",
                    f"{path} lies under {visible}, which every package can read",
                    "Move it elsewhere.",
                )
