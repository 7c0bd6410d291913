"""Keeping a fork of the host's process away from the SQLite connections that it inherits.

A fork holds none of its parent's file locks, but its copy of SQLite believes that it does. A new
connection there would rely on them, and lose its commits when the parent closes. So the fork drops
the inherited connections or, if a thread was reading at that moment, refuses to open those files.
"""

import os
import threading
from pathlib import Path
from typing import Protocol

from plugbay.errors import HomeError


class Inheritable(Protocol):
    path: Path
    write_lock: threading.Lock

    def drop_in_fork(self) -> bool: ...


open_databases: set[Inheritable] = set()
_held: list[Inheritable] = []
_forking = threading.Lock()
_unsafe: set[Path] = set()


def check(path: Path) -> None:
    if path in _unsafe:
        message = f"this process was forked while another thread was reading {path}"
        raise HomeError("home_unusable", message, 'Start it with "spawn", not "fork".')


def _before() -> None:
    _forking.acquire()
    _held[:] = open_databases
    for database in _held:
        database.write_lock.acquire()


def _after() -> None:
    while _held:
        _held.pop().write_lock.release()
    _forking.release()


def _in_child() -> None:
    _after()
    _unsafe.update(each.path for each in list(open_databases) if not each.drop_in_fork())
    open_databases.clear()


os.register_at_fork(before=_before, after_in_parent=_after, after_in_child=_in_child)
