"""Removing what untrusted code left in a folder."""

import errno
import os
import stat
import time

from plugbay_abi import entries

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_ATTEMPTS = 10_000


class Scratch:
    """A folder that is emptied often, and has usually stayed empty."""

    def __init__(self, path: str) -> None:
        self.fd = os.open(path, _FOLDER)
        self._path = path
        self._clean = self._state()

    def empty(self) -> None:
        if self._state() != self._clean:
            empty(self._path)
            backdate(self._path)
            self._clean = self._state()

    def _state(self) -> tuple[int, int]:
        info = os.fstat(self.fd)
        return info.st_mtime_ns, info.st_mode


def backdate(folder: str | os.PathLike[str]) -> None:
    """A `Scratch` starts so: then any change shows in its time, however coarse the clock is."""
    earlier = time.time() - 2
    os.utime(folder, (earlier, earlier))


def empty(folder: str | os.PathLike[str]) -> None:
    """Remove everything in `folder`, whatever its modes and depth. No link is followed.

    shutil.rmtree recurses, so a deep enough tree defeats it. Here each subfolder's own subfolders
    are moved up to the top, which needs neither recursion nor long paths.
    """
    os.chmod(folder, 0o700)
    top = os.open(folder, _FOLDER)
    try:
        pending = _remove_files(top)
        while pending:
            name = pending.pop()
            inner = os.open(name, _FOLDER, dir_fd=top)
            try:
                for child in _remove_files(inner):
                    pending.append(os.urandom(8).hex())
                    os.rename(child, pending[-1], src_dir_fd=inner, dst_dir_fd=top)
            finally:
                os.close(inner)
            os.rmdir(name, dir_fd=top)
    finally:
        os.close(top)


def remove(folder: str | os.PathLike[str]) -> None:
    """Remove `folder` and all it holds, if it exists. Another process may be removing it too."""
    for _ in range(_ATTEMPTS):
        try:
            empty(folder)
            os.rmdir(folder)
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENOTEMPTY):
                raise
        if not os.path.lexists(folder):
            return


def _remove_files(fd: int) -> list[str]:
    """Unlink all but the subfolders, and return those, made accessible."""
    folders = []
    for name in os.listdir(fd):
        mode = os.lstat(name, dir_fd=fd).st_mode
        if not stat.S_ISDIR(mode):
            os.unlink(name, dir_fd=fd)
            continue
        if mode & 0o700 != 0o700:
            with entries.held(name, fd) as entry:
                entry.permit(0o700)
        folders.append(name)
    return folders
