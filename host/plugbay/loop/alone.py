"""Doing a job that only one thread, of all the processes on a home, may do at a time."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Generic, TypeVar

from plugbay.host import Host

T = TypeVar("T")


class Jobs(Generic[T]):
    """A home's locks exclude other hosts, and this excludes the same host's other threads."""

    def __init__(self) -> None:
        self._holders: dict[tuple[int, str], T] = {}
        self._lock = threading.Lock()

    def holder(self, host: Host, name: str) -> T | None:
        return self._holders.get((id(host), name))

    @contextlib.contextmanager
    def taken(self, host: Host, name: str, holder: T) -> Iterator[bool]:
        """False, without waiting, if it is held already."""
        key, locks = (id(host), name), host._core.home.locks
        with self._lock:
            if is_taken := key not in self._holders and locks.try_exclusive(name):
                self._holders[key] = holder
        try:
            yield is_taken
        finally:
            if is_taken:
                with (
                    self._lock,
                    contextlib.suppress(OSError, ValueError),
                ):  # The host may be closed.
                    del self._holders[key]
                    locks.release(name)
