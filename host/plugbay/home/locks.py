"""Named locks, and a bell, shared by the processes that have a home open."""

import contextlib
import fcntl
import hashlib
import mmap
import os
import struct
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

_BELL_BYTES = 8

if sys.platform == "linux":
    _TRY, _WAIT, _ASK = fcntl.F_OFD_SETLK, fcntl.F_OFD_SETLKW, fcntl.F_OFD_GETLK
    _FLOCK, _KIND_AT = struct.Struct("hhqqi4x"), 0

    def _one_byte(kind: int, offset: int) -> bytes:
        return _FLOCK.pack(kind, os.SEEK_SET, offset, 1, 0)

else:
    _TRY, _WAIT, _ASK = 90, 91, 92  # macOS has the same locks, but Python may not name them.
    _FLOCK, _KIND_AT = struct.Struct("qqihh"), 3

    def _one_byte(kind: int, offset: int) -> bytes:
        return _FLOCK.pack(offset, 1, 0, kind, os.SEEK_SET)


class Locks:
    """Each name is one byte of a file, locked through this host's own open file description.

    The kernel drops the locks when the host dies, however it dies. They exclude other hosts, in
    this process or another, but not other threads of this one.
    """

    def __init__(self, path: Path) -> None:
        self._exclusive: dict[str, threading.Lock] = {}
        self._fd = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            if os.fstat(self._fd).st_size < _BELL_BYTES:
                self.ring()
            # Reading `bell[:]` costs no system call. It differs after each `ring`.
            self.bell = mmap.mmap(self._fd, _BELL_BYTES, prot=mmap.PROT_READ)
        except OSError:
            os.close(self._fd)
            raise

    def ring(self) -> None:
        """Tell every host that the packages or the fences have changed."""
        os.pwrite(self._fd, os.urandom(_BELL_BYTES), 0)

    def try_exclusive(self, name: str) -> bool:
        try:
            self._control(_TRY, fcntl.F_WRLCK, name)
        except (BlockingIOError, PermissionError):
            return False
        return True

    @contextlib.contextmanager
    def exclusive(self, name: str) -> Iterator[None]:
        """This one excludes other threads too."""
        with self._exclusive.setdefault(name, threading.Lock()):
            self._control(_WAIT, fcntl.F_WRLCK, name)
            try:
                yield
            finally:
                self.release(name)

    def share(self, name: str) -> None:
        self._control(_WAIT, fcntl.F_RDLCK, name)

    def release(self, name: str) -> None:
        self._control(_TRY, fcntl.F_UNLCK, name)

    def held_elsewhere(self, name: str) -> bool:
        answer = self._control(_ASK, fcntl.F_WRLCK, name)
        return bool(_FLOCK.unpack(answer)[_KIND_AT] != fcntl.F_UNLCK)

    def close(self) -> None:
        self.bell.close()
        fd, self._fd = self._fd, -1
        os.close(fd)

    def _control(self, command: int, kind: int, name: str) -> bytes:
        offset = int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest()) >> 2
        return fcntl.fcntl(self._fd, command, _one_byte(kind, offset))
