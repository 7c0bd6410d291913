"""Making what was written survive a power cut."""

import contextlib
import fcntl
import os


def sync(fd: int, data_only: bool = False) -> None:
    if hasattr(fcntl, "F_FULLFSYNC"):  # On macOS, fsync leaves it in the drive's cache.
        with contextlib.suppress(OSError):  # Not every file system has it.
            fcntl.fcntl(fd, fcntl.F_FULLFSYNC)
            return
    if data_only and hasattr(os, "fdatasync"):
        os.fdatasync(fd)
    else:
        os.fsync(fd)
