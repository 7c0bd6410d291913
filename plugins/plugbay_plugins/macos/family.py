"""Finding all that a worker started, on a system where orphans go to init."""

import contextlib
import os
import signal
import time

import psutil


class Family:
    """A new process belongs if its parent does, or its session, or if it has the worker's HOME.

    One that sheds all three between two looks is lost, though it stays confined.
    """

    def __init__(self, home: str) -> None:
        """Before the worker starts."""
        self._home = home
        self._members: dict[int, psutil.Process] = {}
        self._sessions: set[int] = set()
        self._strangers = set(psutil.pids())

    def add(self, pid: int) -> None:
        with contextlib.suppress(psutil.NoSuchProcess, ProcessLookupError):
            self._sessions.add(os.getsid(pid))
            self._members[pid] = psutil.Process(pid)

    def members(self) -> list[psutil.Process]:
        pids = set(psutil.pids())
        self._strangers &= pids
        new = pids - self._strangers - self._members.keys()
        while found := set(filter(self._belongs, new)):
            new -= found
            for pid in found:
                self.add(pid)
        self._strangers |= new
        living = [pid for pid, process in self._members.items() if _is_alive(process)]
        # A number that has fallen out of use may be given to a stranger.
        self._members, self._sessions = {}, set()
        for pid in living:
            self.add(pid)
        return list(self._members.values())

    def signal(self, number: signal.Signals) -> bool:
        """By group, so that a fork cannot slip between two steps. False if none is left."""
        members = self.members()
        for process in members:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(os.getpgid(process.pid), number)
        return bool(members)

    def kill(self) -> None:
        """A member may fork and leave during one look, so it takes two that find nothing."""
        while self.signal(signal.SIGKILL) or self.signal(signal.SIGKILL):
            time.sleep(0.002)

    def _belongs(self, pid: int) -> bool:
        with contextlib.suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            return (
                process.ppid() in self._members
                or os.getsid(pid) in self._sessions
                or process.environ().get("HOME") == self._home
            )
        return False


def _is_alive(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    return False
