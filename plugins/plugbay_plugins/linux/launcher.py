"""The process that forks a supervisor for each worker.

It pays for the imports once, and the workers share those pages. It is also the outer of two
reapers: if a supervisor is killed, what ran below it lands here and is killed too.
"""

import contextlib
import ctypes
import gc
import os
import select
import signal
import socket
import sys
import time
import traceback

from plugbay_abi import descriptors
from plugbay_plugins.linux import processes
from plugbay_plugins.linux.confine import Walls
from plugbay_plugins.linux.supervisor import supervise

_GRACE_S = 2


def main(fd: int, host_pid: int, landlock_abi: int) -> None:
    processes.drop_capabilities()
    processes.adopt_orphans()
    sys.dont_write_bytecode = True
    walls = Walls(landlock_abi)
    del ctypes.util, sys.modules["ctypes.util"]  # The stand-in: packages get the real one.
    gc.freeze()
    gc.enable()
    _Launcher(socket.socket(fileno=fd), walls).serve(host_pid)
    os._exit(0)


class _Launcher:
    def __init__(self, requests: socket.socket, walls: Walls) -> None:
        self._requests = requests
        self._walls = walls
        self._supervisors: dict[int, int] = {}  # pidfd to pid
        self._poll = select.poll()

    def serve(self, host_pid: int) -> None:
        # The host is watched itself, because a fork of it would keep its socket open.
        with contextlib.suppress(ProcessLookupError):
            watched = descriptors.open_process(host_pid), self._requests.fileno()
            for fd in watched:
                self._poll.register(fd, select.POLLIN)
            while self._step():
                pass
            for fd in watched:
                self._poll.unregister(fd)
        deadline = time.monotonic() + _GRACE_S
        for pid in self._supervisors.values():
            os.kill(pid, signal.SIGTERM)
        while self._supervisors and time.monotonic() < deadline:
            self._step(timeout_ms=50)
        processes.kill_descendants()

    def _step(self, timeout_ms: int | None = None) -> bool:
        for fd, _ in self._poll.poll(timeout_ms):
            if fd in self._supervisors:
                self._reap(fd)
            elif fd != self._requests.fileno() or not self._launch():
                return False
        return True

    def _launch(self) -> bool:
        message, fds, _, _ = socket.recv_fds(self._requests, 16, 7)
        if not message:
            return False
        pid = os.fork()
        if pid == 0:
            try:
                self._requests.close()
                supervise(self._walls, *fds)
            except BaseException:
                traceback.print_exc()
                os._exit(1)
            os._exit(0)
        for fd in fds:
            os.close(fd)
        pidfd = descriptors.open_process(pid)
        self._supervisors[pidfd] = pid
        self._poll.register(pidfd, select.POLLIN)
        return True

    def _reap(self, pidfd: int) -> None:
        self._poll.unregister(pidfd)
        os.close(pidfd)
        os.waitpid(self._supervisors.pop(pidfd), 0)
        while orphans := set(processes.children(os.getpid())) - set(self._supervisors.values()):
            for pid in orphans:
                os.kill(pid, signal.SIGKILL)
            for pid in orphans:
                os.waitpid(pid, 0)
