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
from plugbay_abi.process import Setup
from plugbay_plugins.linux.system import system_paths

# landlockpy and seccompy each run ldconfig to find libc, a fifth of the launcher's start-up. Told
# that it was not found, they use the one that is already loaded.
_BOOT = """\
import ctypes, sys, types
sys.path += sys.argv[4:]
ctypes.util = sys.modules["ctypes.util"] = types.SimpleNamespace(find_library=lambda name: None)
from plugbay_plugins.linux.launcher import main
main(*map(int, sys.argv[1:4]))
"""

# Without these, malloc hands each parse buffer back to the kernel and faults in the next.
_ENVIRONMENT = {
    "LANG": "C.UTF-8",
    "MALLOC_MMAP_THRESHOLD_": str(4 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(8 << 20),
}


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
            control, their_control = socket.socketpair(type=socket.SOCK_SEQPACKET)
            ours.enter_context(control)
            theirs.enter_context(their_control)
            # The host keeps both ends of this one, so that writing to it never raises SIGPIPE.
            their_requests, requests = _pipe(ours, ours)
            replies, their_replies = _pipe(ours, theirs)
            logs, their_logs = _pipe(ours, theirs)
            streams = [_pipe(ours, theirs) for _ in ("stdout", "stderr") if setup.forks]
            order = dataclasses.asdict(confinement) | {"setup": setup, "hidden": None}
            control.send(orjson.dumps(order))
            wire = their_requests, their_replies, *(written for _, written in streams)
            self._request([their_control.fileno(), their_logs, *wire])
            outputs = tuple(read for read, _ in streams)
            return LinuxProcess(requests, replies, logs, outputs, control, ours.pop_all())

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
                env=_ENVIRONMENT,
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
    def __init__(
        self,
        requests: int,
        replies: int,
        logs: int,
        streams: tuple[int, ...],
        control: socket.socket,
        opened: contextlib.ExitStack,
    ) -> None:
        self.requests = requests
        self.replies = replies
        self._opened = opened
        self.logs = logs
        self.streams = streams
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
        self._opened.close()

    def _order(self, order: bytes) -> None:
        with contextlib.suppress(OSError):  # A dead worker is noticed on its wire.
            self._control.send(order)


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
