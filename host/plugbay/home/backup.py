"""Copying a home that may be in use."""

import contextlib
import os
import shutil
import stat
from pathlib import Path

import apsw

from plugbay.errors import HomeError
from plugbay.home import keys
from plugbay.home.database import Database
from plugbay.home.home import COPY_MARK, Home
from plugbay_abi import entries, folders


def write(home: Home, folder: Path, key_file: keys.KeyFile) -> None:
    """The copy appears whole or not at all. Environments are left out: their locks rebuild them."""
    folder = folder.expanduser().resolve()
    if folder.exists() or folder.is_relative_to(home.path):
        message = f"{folder} already exists, or lies inside the home"
        raise HomeError("backup_failed", message, "Name a new folder elsewhere.")
    if any(key_file.path(home.id).resolve().is_relative_to(p) for p in (home.path, folder)):
        message = "the key must not lie inside the home or its backup"
        raise HomeError("key_inside_home", message, "Name a file elsewhere, and keep it apart.")
    draft = folder.with_name(f".{folder.name}.{os.urandom(4).hex()}")
    try:
        draft.mkdir(mode=0o700, parents=True)
        with home.locks.exclusive("upkeep"):  # No prune may take a spool that the copy names.
            with home.key() as key:
                key_file.store(home.id, key)
                _copy_database(home.catalog, draft)
            _copy(home, draft)
        draft.rename(folder)
        keys.sync(folder.parent)
    except (OSError, RecursionError, apsw.Error) as error:
        raise HomeError("backup_failed", f"cannot write {folder}: {error}") from error
    finally:
        folders.remove(draft)


def _copy(home: Home, target: Path) -> None:
    (target / COPY_MARK).touch(0o600)
    for database in home.tracks.values():
        _copy_database(database, target)
    for name in ("spools", "packages", "data"):
        _copy_folder(home.path / name, target / name)


def _copy_database(database: Database, target: Path) -> None:
    with (
        contextlib.closing(apsw.Connection(str(target / database.path.name))) as copy,
        database.reading() as source,
        copy.backup("main", source, "main") as backup,
    ):
        backup.step()


def _copy_folder(source: Path, target: Path) -> None:
    """Packages can rearrange their data at any moment, so each step goes by descriptor."""
    for path, subfolders, files, fd in os.fwalk(source, onerror=_unless_gone):
        here = target / os.path.relpath(path, source)
        here.mkdir()
        for name in (*subfolders, *files):
            with contextlib.suppress(FileNotFoundError):
                _copy_entry(name, fd, here / name)
        keys.sync(here)


def _unless_gone(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise error


def _copy_entry(name: str, folder_fd: int, target: Path) -> None:
    with entries.held(name, folder_fd) as entry:
        if stat.S_ISLNK(entry.info.st_mode):
            os.symlink(entry.link_target(), target)
        elif stat.S_ISREG(entry.info.st_mode):
            _copy_file(entry, target)
            keys.sync(target)


def _copy_file(entry: entries.Entry, target: Path) -> None:
    if entry.pinned_path:  # Given a path, the kernel does the copying.
        shutil.copy2(entry.pinned_path, target)
        return
    with open(entry.open(), "rb") as source, target.open("xb") as copy:
        shutil.copyfileobj(source, copy)
    target.chmod(stat.S_IMODE(entry.info.st_mode))
    os.utime(target, ns=(entry.info.st_atime_ns, entry.info.st_mtime_ns))
