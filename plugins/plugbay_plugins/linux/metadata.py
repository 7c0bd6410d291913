"""Changing modes, owners, times and sizes on a worker's behalf.

Landlock does not govern these. The supervisor opens the target itself, checks where it lies and
acts on that descriptor, so the worker cannot swap the path after the check.
"""

import ctypes
import errno
import os
import re
import struct
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from seccompy.notify import Listener, Notification

_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _AT_EMPTY_PATH = -100, 0x100, 0x1000
_UTIME_NOW, _UTIME_OMIT = (1 << 30) - 1, (1 << 30) - 2
_OWN_PROC = re.compile(rb"^/(proc/self|proc/thread-self|dev(?=/fd/))(?=/)")

_Memory = Callable[[int, int], bytes]
_Change = Callable[[str, tuple[int, ...], _Memory], None]


def _chmod(target: str, args: tuple[int, ...], memory: _Memory) -> None:
    os.chmod(target, args[0] & 0o1777)


def _chown(target: str, args: tuple[int, ...], memory: _Memory) -> None:
    # Files stay the user's. Succeeding anyway keeps tar working for root, who has no capabilities.
    if os.getuid() != 0 and signed(args[0]) not in (-1, os.getuid()):
        raise PermissionError(errno.EPERM, "chown")


def _truncate(target: str, args: tuple[int, ...], memory: _Memory) -> None:
    os.truncate(target, ctypes.c_int64(args[0]).value)


def _times(layout: str, nanoseconds_per_unit: int) -> _Change:
    def change(target: str, args: tuple[int, ...], memory: _Memory) -> None:
        if not args[0]:
            os.utime(target)
            return
        fields = struct.unpack(layout, memory(args[0], struct.calcsize(layout)))
        pairs = (fields[:2], fields[2:]) if nanoseconds_per_unit else [(s, 0) for s in fields]
        old = os.stat(target)
        accessed, modified = (
            {_UTIME_NOW: time.time_ns(), _UTIME_OMIT: kept}.get(
                fraction, seconds * 10**9 + fraction * nanoseconds_per_unit
            )
            for (seconds, fraction), kept in zip(
                pairs, (old.st_atime_ns, old.st_mtime_ns), strict=True
            )
        )
        os.utime(target, ns=(accessed, modified))

    return change


class _Call(NamedTuple):
    change: _Change
    takes_fd: bool = False
    takes_path: bool = True
    flags_at: int | None = None
    flags: int = 0


CALLS = {
    "chmod": _Call(_chmod),
    "fchmod": _Call(_chmod, takes_fd=True, takes_path=False),
    "fchmodat": _Call(_chmod, takes_fd=True),
    "fchmodat2": _Call(_chmod, takes_fd=True, flags_at=3),
    "chown": _Call(_chown),
    "lchown": _Call(_chown, flags=_AT_SYMLINK_NOFOLLOW),
    "fchown": _Call(_chown, takes_fd=True, takes_path=False),
    "fchownat": _Call(_chown, takes_fd=True, flags_at=4),
    "utime": _Call(_times("2q", 0)),
    "utimes": _Call(_times("4q", 1000)),
    "futimesat": _Call(_times("4q", 1000), takes_fd=True),
    "utimensat": _Call(_times("4q", 1), takes_fd=True, flags_at=3),
    "truncate": _Call(_truncate),
}


def signed(register: int) -> int:
    return ctypes.c_int32(register).value


def read_memory(request: Notification, listener: Listener, address: int, size: int) -> bytes:
    with open(f"/proc/{request.pid}/mem", "rb", buffering=0) as file:
        data = os.pread(file.fileno(), size, address)
    check_waiting(request, listener)
    return data


def check_waiting(request: Notification, listener: Listener) -> None:
    """Once the caller has gone, its id under /proc may be any other process's."""
    if not listener.valid(request.id):
        raise ProcessLookupError(errno.ESRCH, "")


def perform(name: str, request: Notification, listener: Listener, writable: list[str]) -> None:
    """Do what was asked if its target lies in a writable folder. Raises OSError if not."""
    call, args, memory = CALLS[name], request.args, partial(read_memory, request, listener)
    folder = signed(args[0]) if call.takes_fd else _AT_FDCWD
    address = args[call.takes_fd] if call.takes_path else 0
    path = memory(address, 4096).partition(b"\0")[0] if address else None
    flags = call.flags if call.flags_at is None else args[call.flags_at]
    fd = _open_target(request.pid, folder, path, flags)
    try:
        check_waiting(request, listener)
        target = f"/proc/self/fd/{fd}"
        if not (os.readlink(target) + "/").startswith(tuple(root + "/" for root in writable)):
            raise PermissionError(errno.EPERM, name)
        call.change(target, args[call.takes_fd + call.takes_path :], memory)
    finally:
        os.close(fd)


def _open_target(pid: int, folder: int, path: bytes | None, flags: int) -> int:
    start = f"/proc/{pid}/cwd" if folder == _AT_FDCWD else f"/proc/{pid}/fd/{folder}"
    if path is None or (not path and flags & _AT_EMPTY_PATH):
        return os.open(start, os.O_PATH)
    if not path:
        raise FileNotFoundError(errno.ENOENT, "")
    path = os.path.join(start.encode(), _OWN_PROC.sub(b"/proc/%d" % pid, path))
    return os.open(path, os.O_PATH | (os.O_NOFOLLOW if flags & _AT_SYMLINK_NOFOLLOW else 0))
