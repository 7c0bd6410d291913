"""A pool of threads that no one account can fill."""

import collections
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")
_Job = tuple[Future[Any], Callable[..., Any], tuple[Any, ...]]


class FairPool:
    def __init__(self, size: int, share: int, name: str) -> None:
        self._threads = ThreadPoolExecutor(size, name)
        self._share = share
        self._running = collections.Counter[str]()
        self._waiting = collections.defaultdict[str, collections.deque[_Job]](collections.deque)
        self._lock = threading.Lock()
        self._is_closed = False

    def submit(self, account: str, function: Callable[..., T], *arguments: Any) -> Future[T]:
        future = Future[T]()
        with self._lock:
            self._waiting[account].append((future, function, arguments))
            self._start_next(account)
        return future

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        self._threads.shutdown()

    def _start_next(self, account: str) -> None:
        if self._waiting[account] and self._running[account] < self._share and not self._is_closed:
            self._running[account] += 1
            self._threads.submit(self._run, account, self._waiting[account].popleft())

    def _run(self, account: str, job: _Job) -> None:
        future, function, given = job
        try:
            if future.set_running_or_notify_cancel():
                future.set_result(function(*given))
        except BaseException as error:
            future.set_exception(error)
        finally:
            with self._lock:
                self._running[account] -= 1
                self._start_next(account)
