"""Removing what untrusted code left in a folder."""

import os
import stat

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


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
    """Remove `folder` and all it holds, if it exists."""
    try:
        empty(folder)
        os.rmdir(folder)
    except FileNotFoundError:
        pass


def _remove_files(fd: int) -> list[str]:
    """Unlink all but the subfolders, and return those, made accessible."""
    folders = []
    for name in os.listdir(fd):
        mode = os.lstat(name, dir_fd=fd).st_mode
        if not stat.S_ISDIR(mode):
            os.unlink(name, dir_fd=fd)
            continue
        if mode & 0o700 != 0o700:
            os.chmod(name, 0o700, dir_fd=fd)
        folders.append(name)
    return folders
