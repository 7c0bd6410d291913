"""The limits that the kernel cannot enforce over a tree of unprivileged processes."""

import contextlib
import errno
import math
import os
import resource
import stat
import time
from typing import Any

from plugbay_abi.limits import MIB
from plugbay_plugins.linux import processes

_BLOCK_BYTES = 4096
_DISK_INTERVAL_S = 0.25


class Usage:
    def __init__(self, order: dict[str, Any]) -> None:
        self._order = order
        self._disk_due = 0.0
        # A PLUGIN_DATA that is already over the limit must still be able to shrink.
        self._disk_allowed = max(order["disk_mb"] * MIB, _folder_bytes(order["writable"]))

    def exceeded(self) -> tuple[str, str] | None:
        """The code and message for the limit that the worker's processes have passed, if any."""
        tasks, members = 0, []
        for pid in processes.descendants():
            threads = processes.threads(pid)
            # A process whose first thread has left shows its memory only through the others.
            members += [f"/proc/{pid}/task/{thread}" for thread in threads[-1:]]
            tasks += len(threads)
            if tasks > self._order["processes"]:
                return (
                    "process_limit",
                    f"it ran over {self._order['processes']} processes and threads",
                )
        if self._over_memory(members):
            return "memory_limit", f"it used over {self._order['memory_mb']} MB of memory"
        if self._over_disk(members):
            return "disk_limit", f"it kept over {self._order['disk_mb']} MB on disk"
        return None

    def _over_memory(self, members: list[str]) -> bool:
        limit: int = self._order["memory_mb"] * MIB
        # Resident pages are quick to read but count what forks share twice.
        return sum(map(_resident, members)) > limit and sum(map(_proportional, members)) > limit

    def _over_disk(self, members: list[str]) -> bool:
        started = time.monotonic()
        if started < self._disk_due:
            return False
        used = _folder_bytes(self._order["writable"]) + _unlinked_bytes(members)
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


def _unlinked_bytes(members: list[str]) -> int:
    sizes = {}
    for member in members:
        with contextlib.suppress(OSError):
            for entry in list(os.scandir(f"{member}/fd")):
                info = entry.stat()
                if info.st_nlink == 0:
                    sizes[info.st_ino] = info.st_blocks * 512
    return sum(sizes.values())
