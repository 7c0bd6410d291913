"""Using one name in a folder that untrusted code can change at any moment. No link is followed."""

import contextlib
import errno
import os
from collections.abc import Iterator

_O_PATH: int = getattr(os, "O_PATH", 0)

# Opens a folder only to reach what is in it.
PASSAGE = _O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW


class Entry:
    """What a name meant when it was looked at. Nothing is opened until `info` has been seen.

    Linux pins the file itself. Elsewhere the name is looked up again, and `open` refuses a file
    that has taken its place.
    """

    def __init__(self, name: str | os.PathLike[str], folder: int | None, pin: int | None) -> None:
        self._name = name
        self._folder = folder
        self._pin = pin
        self.pinned_path = None if pin is None else f"/proc/self/fd/{pin}"
        self.info = os.lstat(name, dir_fd=folder) if pin is None else os.fstat(pin)

    def open(self) -> int:
        if self.pinned_path:
            return os.open(self.pinned_path, os.O_RDONLY)
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
        fd = os.open(self._name, flags, dir_fd=self._folder)
        if _identity(os.fstat(fd)) != _identity(self.info):
            os.close(fd)
            raise FileNotFoundError(errno.ENOENT, "it was replaced", self._name)
        return fd

    def permit(self, bits: int) -> None:
        """Add these to its mode."""
        if (mode := self.info.st_mode | bits) == self.info.st_mode:
            return
        if self.pinned_path:
            os.chmod(self.pinned_path, mode)
        else:
            os.chmod(self._name, mode, dir_fd=self._folder, follow_symlinks=False)

    def link_target(self) -> bytes:
        if self._pin is None:
            return os.readlink(os.fsencode(self._name), dir_fd=self._folder)
        return os.readlink(b"", dir_fd=self._pin)


@contextlib.contextmanager
def held(name: str | os.PathLike[str], folder: int | None) -> Iterator[Entry]:
    pin = os.open(name, _O_PATH | os.O_NOFOLLOW, dir_fd=folder) if _O_PATH else None
    try:
        yield Entry(name, folder, pin)
    finally:
        if pin is not None:
            os.close(pin)


def _identity(info: os.stat_result) -> tuple[int, int, int]:
    """With the kind of file, because an inode's number can be used again."""
    return info.st_dev, info.st_ino, info.st_mode >> 12
