"""The limits that the kernel cannot enforce over a tree of unprivileged processes."""

import contextlib
import errno
import math
import os
import resource
import signal
import stat
import time
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from plugbay_abi.limits import MIB
from plugbay_plugins.linux import processes

T = TypeVar("T")

_BLOCK_BYTES = 4096
_DISK_INTERVAL_S = 0.25
_SURGE_TASKS = 64


class Usage:
    def __init__(self, order: dict[str, Any]) -> None:
        self._order = order
        self._disk_due = 0.0
        self._frozen = False
        self._machine_tasks = processes.machine_tasks()
        # A PLUGIN_DATA that is already over the limit must still be able to shrink.
        self._disk_allowed = max(order["disk_mb"] * MIB, _folder_bytes(order["writable"]))

    def exceeded(self) -> tuple[str, str] | None:
        """The code and message for the limit that the worker's processes have passed, if any."""
        members = self._members()
        if members is None:
            return "process_limit", f"it ran over {self._order['processes']} processes and threads"
        if self._over_memory(members):
            return "memory_limit", f"it used over {self._order['memory_mb']} MB of memory"
        if self._over_disk(members):
            return "disk_limit", f"it kept over {self._order['disk_mb']} MB on disk"
        self._machine_tasks = processes.machine_tasks()
        if self._frozen:
            self._frozen = False
            processes.signal_descendants(signal.SIGCONT)
        return None

    def _steadily(self, items: Iterable[T]) -> Iterator[T]:
        """Freeze the tree if tasks multiply, or this process would get no time to measure it."""
        for item in items:
            if not self._frozen and processes.machine_tasks() > self._machine_tasks + _SURGE_TASKS:
                self._frozen = True
                processes.signal_descendants(signal.SIGSTOP)
            yield item

    def _members(self) -> list[str] | None:
        """A folder under /proc for each process, or None if there are too many tasks."""
        tasks, members = 0, []
        for pid in self._steadily(processes.descendants()):
            threads = processes.threads(pid)
            # A process whose first thread has left shows its memory only through the others.
            members += [f"/proc/{pid}/task/{thread}" for thread in threads[-1:]]
            tasks += len(threads)
            if tasks > self._order["processes"]:
                return None
        return members

    def _over_memory(self, members: list[str]) -> bool:
        limit: int = self._order["memory_mb"] * MIB
        # Resident pages are quick to read but count what forks share twice.
        measures = _resident, _proportional
        return all(sum(map(measure, self._steadily(members))) > limit for measure in measures)

    def _over_disk(self, members: list[str]) -> bool:
        started = time.monotonic()
        if started < self._disk_due:
            return False
        used = _folder_bytes(self._order["writable"]) + _unlinked_bytes(self._steadily(members))
        now = time.monotonic()
        self._disk_due = now + max(_DISK_INTERVAL_S, 10 * (now - started))
        return bool(used > self._disk_allowed or used == math.inf)


def _resident(member: str) -> int:
    fields = processes.read(f"{member}/statm").split()
    return int(fields[1]) * resource.getpagesize() if fields else 0


def _proportional(member: str) -> int:
    lines = processes.read(f"{member}/smaps_rollup").splitlines()
    counted = (b"Pss_Anon:", b"Pss_Shmem:", b"SwapPss:")
    return 1024 * sum(int(line.split()[1]) for line in lines if line.startswith(counted))


def _folder_bytes(roots: list[str]) -> float:
    """Infinite if a tree is too deep to measure, since anything could hide in it."""
    total, pending = 0, list(roots)
    while pending:
        folder = pending.pop()
        try:
            if not os.access(folder, os.R_OK | os.X_OK):
                _make_readable(folder)
            for entry in list(os.scandir(folder)):
                with contextlib.suppress(FileNotFoundError):
                    info = entry.stat(follow_symlinks=False)
                    total += max(info.st_blocks * 512, _BLOCK_BYTES)
                    if stat.S_ISDIR(info.st_mode):
                        pending.append(entry.path)
        except OSError as error:
            if error.errno == errno.ENAMETOOLONG:
                return math.inf
    return total


def _make_readable(folder: str) -> None:
    fd = os.open(folder, os.O_PATH | os.O_DIRECTORY)
    try:
        if os.readlink(held := f"/proc/self/fd/{fd}") == folder:  # No link was put in its path.
            os.chmod(held, os.fstat(fd).st_mode | 0o500)
    finally:
        os.close(fd)


def _unlinked_bytes(members: Iterable[str]) -> int:
    sizes = {}
    for member in members:
        with contextlib.suppress(OSError):
            for entry in list(os.scandir(f"{member}/fd")):
                info = entry.stat()
                if info.st_nlink == 0:
                    sizes[info.st_ino] = info.st_blocks * 512
    return sum(sizes.values())
