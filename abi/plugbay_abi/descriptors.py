"""Two Linux system calls, made by number since a Python built for an old libc has neither.

Conda's is one. It has no `os.pidfd_open`, and its `os.closerange` closes each number in turn.
"""

import ctypes
import os

LAST = (1 << 31) - 1

_PIDFD_OPEN, _CLOSE_RANGE = 434, 436  # on every architecture that has a filter
_syscall = ctypes.CDLL(None, use_errno=True).syscall
_syscall.argtypes = [ctypes.c_long] * 4


def open_process(pid: int) -> int:
    """A descriptor that is readable once the process has ended."""
    return _checked(_syscall(_PIDFD_OPEN, pid, 0, 0))


def close_range(first: int, last: int = LAST) -> None:
    if first <= last:
        _checked(_syscall(_CLOSE_RANGE, first, last, 0))


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
