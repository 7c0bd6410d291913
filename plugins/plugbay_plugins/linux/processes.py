"""The calling process's privileges, and the processes below it."""

import contextlib
import ctypes
import os
import signal
from collections.abc import Iterator

_libc = ctypes.CDLL(None, use_errno=True)
_PR_CAPBSET_DROP = 24
_PR_SET_CHILD_SUBREAPER = 36
_CAPABILITY_VERSION_3 = 0x20080522

_signals_are_scoped = False


def adopt_orphans() -> None:
    """Keep every descendant below this process, however it detaches."""
    _checked(_libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))


def drop_capabilities() -> None:
    for capability in range(64):
        # Only a privileged process can shrink its bounding set, and only one needs to.
        _libc.prctl(_PR_CAPBSET_DROP, capability, 0, 0, 0)
    header = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0)
    _checked(_libc.capset(header, (ctypes.c_uint32 * 6)()))


def threads(pid: int) -> list[str]:
    try:
        return os.listdir(f"/proc/{pid}/task")
    except OSError:
        return []


def read(path: str) -> bytes:
    """A file under /proc, or nothing once its process is gone."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except OSError:
        return b""


def children(pid: int) -> list[int]:
    listed = (read(f"/proc/{pid}/task/{thread}/children") for thread in threads(pid))
    return [int(child) for text in listed for child in text.split()]


def descendants() -> Iterator[int]:
    """Parents come first, and their children are listed only after the caller has seen them."""
    pending = children(os.getpid())
    while pending:
        pid = pending.pop()
        yield pid
        pending += children(pid)


def machine_tasks() -> int:
    return int(read("/proc/loadavg").split()[3].partition(b"/")[2])


def note_signal_scope() -> None:
    """Call after Landlock has limited this process's signals to its descendants."""
    global _signals_are_scoped
    try:
        os.kill(os.getppid(), 0)
    except PermissionError:  # The parent is the same user's, so only the scope can refuse this.
        _signals_are_scoped = True


def signal_descendants(number: signal.Signals) -> None:
    """In as few steps as can be: a fork bomb outruns anything that takes them one at a time."""
    if _signals_are_scoped:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(-1, number)
        return
    groups = {os.getpgrp()}
    for pid in descendants():
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)
            if (group := os.getpgid(pid)) not in groups:
                groups.add(group)
                os.killpg(group, number)


def kill_descendants() -> dict[int, int]:
    """Return once nothing is left below this process, with the wait status of each child."""
    statuses = {}
    with contextlib.suppress(ChildProcessError):
        while True:
            signal_descendants(signal.SIGKILL)
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                statuses[child[0]] = child[1]
            signal.sigtimedwait([signal.SIGCHLD], 0.002)
    return statuses


def _checked(result: int) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
