"""Measuring what a worker keeps on disk."""

import contextlib
import errno
import math
import os
import stat
import time
from collections.abc import Iterable, Iterator

from plugbay_abi import entries
from plugbay_abi.limits import MIB
from plugbay_plugins.sandboxing.order import Order

_BLOCK_BYTES = 4096
_INTERVAL_S = 0.25


class Disk:
    def __init__(self, order: Order) -> None:
        self._roots = order.writable
        self._due = 0.0
        # A PLUGIN_DATA that is already over the limit must still be able to shrink.
        self._allowed = max(order.disk_mb * MIB, _folder_bytes(self._roots))

    def is_over(self, unlinked: Iterable[tuple[int, int]]) -> bool:
        """`unlinked` has each deleted open file's inode and blocks. It is read only when due."""
        started = time.monotonic()
        if started < self._due:
            return False
        used = _folder_bytes(self._roots) + 512 * sum(dict(unlinked).values())
        now = time.monotonic()
        self._due = now + max(_INTERVAL_S, 10 * (now - started))
        return bool(used > self._allowed or used == math.inf)


def unlinked_in_proc(member: str) -> Iterator[tuple[int, int]]:
    """For a process's folder under /proc."""
    with contextlib.suppress(OSError):
        for entry in list(os.scandir(f"{member}/fd")):
            if (info := entry.stat()).st_nlink == 0:
                yield info.st_ino, info.st_blocks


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
    """Step by step, since a link may have been put anywhere in its path."""
    *above, name = folder.split("/")[1:]
    fd = os.open("/", entries.PASSAGE)
    try:
        for step in above:
            fd, outer = os.open(step, entries.PASSAGE, dir_fd=fd), fd
            os.close(outer)
        with entries.held(name, fd) as entry:
            if stat.S_ISDIR(entry.info.st_mode):
                entry.permit(0o500)
    finally:
        os.close(fd)
