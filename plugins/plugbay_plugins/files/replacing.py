"""Putting new content in a file's place, whole, and only if the file is still what was shown."""

import contextlib
import errno
import fcntl
import os
import time
from collections.abc import Iterator

from plugbay_abi import ToolError, syncing
from plugbay_plugins.files import native
from plugbay_plugins.files.places import Place

_PATIENCE_S = 2


def replace(place: Place, old: bytes | None, new: bytes) -> None:
    """Raises ToolError only if the file is as it was."""
    name, draft = place.path.name, f".plugbay-{os.urandom(6).hex()}"
    with place.folder(create=old is None) as held, _locked(held) as folder:
        try:
            _write(folder, draft, new, None if old is None else name)
            if old is None:
                _create(place, folder, draft)
            else:
                _swap(place, folder, draft, old)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=folder)
        with contextlib.suppress(OSError):  # The change has happened, and must be reported so.
            syncing.sync(folder)


def changed(place: Place) -> ToolError:
    message = f"{place.name} changed after the change was shown, so nothing was written"
    return ToolError(message, code="file_changed", hint="Read it, and propose the change again.")


@contextlib.contextmanager
def _locked(held: int) -> Iterator[int]:
    folder = os.open(".", os.O_RDONLY, dir_fd=held)
    try:
        deadline = time.monotonic() + _PATIENCE_S
        while not _try_lock(folder):
            if time.monotonic() > deadline:
                raise BlockingIOError(errno.EAGAIN, "another program has locked its folder")
            time.sleep(0.005)
        yield folder
    finally:
        os.close(folder)


def _try_lock(folder: int) -> bool:
    try:
        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, BlockingIOError)  # Some file systems have no locks.
    return True


def _write(folder: int, draft: str, content: bytes, like: str | None) -> None:
    fd = os.open(
        draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if like else 0o666, dir_fd=folder
    )
    with open(fd, "wb") as file:
        file.write(content)
        file.flush()
        if like:
            _copy_attributes(folder, like, fd)
        syncing.sync(fd)


def _copy_attributes(folder: int, name: str, draft: int) -> None:
    original = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    try:
        info = os.fstat(original)
        if not info.st_mode & 0o222 or not os.access(name, os.W_OK, dir_fd=folder):
            raise PermissionError(errno.EACCES, "the file is read-only")
        for owner in (info.st_uid, -1):
            with contextlib.suppress(PermissionError):
                os.fchown(draft, owner, info.st_gid)
        os.fchmod(draft, info.st_mode & 0o777)
        native.copy_extended_attributes(original, draft)
    finally:
        os.close(original)


def _create(place: Place, folder: int, draft: str) -> None:
    try:
        if not native.rename(folder, draft, place.path.name, native.NO_REPLACE):
            os.link(draft, place.path.name, src_dir_fd=folder, dst_dir_fd=folder)
    except FileExistsError:
        raise changed(place) from None


def _swap(place: Place, folder: int, draft: str, old: bytes) -> None:
    """An editor can save between any look and a rename, so look again at what was swapped out."""
    name = place.path.name
    if not _holds(place, folder, name, old):
        raise changed(place)
    if not native.rename(folder, draft, name, native.EXCHANGE):
        os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    elif not _holds(place, folder, draft, old):
        try:
            native.rename(folder, draft, name, native.EXCHANGE)
        except OSError as error:
            os.rename(draft, f"{draft}.saved", src_dir_fd=folder, dst_dir_fd=folder)
            raise RuntimeError(
                f"someone saved {name} just then; that is in {draft}.saved"
            ) from error
        raise changed(place)


def _holds(place: Place, folder: int, name: str, content: bytes) -> bool:
    with contextlib.suppress(OSError, ToolError):
        return place.read_in(folder, name) == content
    return False
