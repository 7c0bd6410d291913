"""The soft limits, measured from outside the sandbox."""

import contextlib
import ctypes
import struct
import sys
from collections.abc import Iterator

import psutil

from plugbay_abi.limits import MIB
from plugbay_plugins.sandboxing import disk, limits
from plugbay_plugins.sandboxing.order import Order

# From <sys/proc_info.h>. psutil lists no file that has been deleted.
_LIST_FDS = _VNODE_INFO = _VNODE = 1
_FD = struct.Struct("iI")  # proc_fdinfo
_FILE = struct.Struct("30xHQ80xq48x")  # vnode_fdinfo: its links, inode and blocks
_MOST_FDS = 1024


class Usage:
    def __init__(self, order: Order) -> None:
        self._order = order
        self._disk = disk.Disk(order)

    def exceeded(self, members: list[psutil.Process]) -> limits.Verdict | None:
        tasks = memory = 0
        for process in members:
            with contextlib.suppress(psutil.Error):
                tasks += process.num_threads()
                memory += process.memory_info().rss
        if tasks > self._order.processes:
            return limits.passed("process_limit", self._order)
        if memory > self._order.memory_mb * MIB:
            return limits.passed("memory_limit", self._order)
        if self._disk.is_over(file for process in members for file in _unlinked(process.pid)):
            return limits.passed("disk_limit", self._order)
        return None


def _unlinked(pid: int) -> Iterator[tuple[int, int]]:
    if sys.platform != "darwin":
        yield from disk.unlinked_in_proc(f"/proc/{pid}")
    else:
        libc = ctypes.CDLL(None)
        fds, file = (ctypes.create_string_buffer(n) for n in (_MOST_FDS * _FD.size, _FILE.size))
        size = libc.proc_pidinfo(pid, _LIST_FDS, ctypes.c_uint64(0), fds, len(fds))
        for fd, kind in _FD.iter_unpack(fds.raw[: max(size, 0)]):
            if kind == _VNODE and libc.proc_pidfdinfo(pid, fd, _VNODE_INFO, file, len(file)) > 0:
                links, inode, blocks = _FILE.unpack(file.raw)
                if links == 0:
                    yield inode, blocks
