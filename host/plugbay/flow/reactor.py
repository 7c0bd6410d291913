"""Driving many coroutines in one background thread, with their commits grouped."""

import contextlib
import heapq
import os
import queue
import select
import threading
import time
from collections import deque
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

from plugbay.flow.waits import COMMIT, GATE, POLL, TICK_MS, Committer, Gate, Write

Done = Callable[[Any, BaseException | None], None]
_Task = tuple[Coroutine[Any, Any, Any], Done]
_Resumption = tuple[_Task, Any, BaseException | None]
_Batch = list[tuple[_Task, Write]]

_GATHER_S = 0.005  # As long as Python lets one thread keep the others waiting.


class Reactor:
    def __init__(self) -> None:
        self._ready: deque[_Resumption] = deque()
        self._tasks: set[Coroutine[Any, Any, Any]] = set()
        self._finished: deque[tuple[Done, Any, BaseException | None]] = deque()
        self._just_sent: set[int] = set()
        self._polling: dict[int, _Task] = {}
        self._timers: list[tuple[float, int, Gate[Any]]] = []
        self._groups: dict[Committer, _GroupCommit] = {}
        self._next_tick = 0.0
        self._asleep = False
        self._stopping = False
        self._woken, self._waker = os.pipe()
        self._poll = select.poll()
        self._poll.register(self._woken, select.POLLIN)
        self._thread = threading.Thread(target=self._run, name="plugbay-reactor", daemon=True)
        self._thread.start()

    def submit(self, coroutine: Coroutine[Any, Any, Any], done: Done) -> None:
        """Queue it until the next `wake`. `done(value, error)` runs on the reactor's thread."""
        self._tasks.add(coroutine)
        self._ready.append(((coroutine, done), None, None))

    def wake(self) -> None:
        if self._asleep:
            self._asleep = False
            os.write(self._waker, b".")

    def close(self) -> None:
        """Every coroutine must have finished."""
        self._stopping = True
        os.write(self._waker, b".")
        self._thread.join()
        for group in self._groups.values():
            group.close()
        os.close(self._woken)
        os.close(self._waker)

    def _resume(self, resumptions: list[_Resumption]) -> None:
        self._ready.extend(resumptions)
        self.wake()

    def _run(self) -> None:
        while not self._stopping:
            self._work()
            for group in self._groups.values():
                group.hand_over()
            while self._finished:
                done, value, error = self._finished.popleft()
                done(value, error)
            self._asleep = True  # Set before looking at the queue, so that no wake-up is missed.
            self._collect(self._timeout_ms())

    def _work(self) -> None:
        """Go on while there is work at hand, up to a limit: fewer, larger commits are faster."""
        until = time.monotonic() + _GATHER_S
        self._just_sent.clear()
        while self._ready:
            for _ in range(len(self._ready)):
                self._step(*self._ready.popleft())
            if not (self._polling or self._ready) or time.monotonic() > until:
                return
            # It pays to wait a moment for the calls that were only just sent.
            self._collect(1 if self._just_sent and not self._ready else 0)

    def _step(self, task: _Task, value: Any, error: BaseException | None) -> None:
        coroutine, done = task
        try:
            kind, subject, detail = coroutine.throw(error) if error else coroutine.send(value)
        except StopIteration as stop:
            self._tasks.remove(coroutine)
            self._finished.append((done, stop.value, None))
        except BaseException as failure:
            self._tasks.remove(coroutine)
            self._finished.append((done, None, failure))
        else:
            if kind == POLL and value is not False:
                self._just_sent.add(subject)
            self._suspend(task, kind, subject, detail)

    def _suspend(self, task: _Task, kind: int, subject: Any, detail: Any) -> None:
        if kind == COMMIT:
            self._commit(task, subject, detail)
        elif kind == POLL:
            self._polling[subject] = task
            self._poll.register(subject, detail)
        elif kind == GATE:
            subject.on_open(lambda value: self._resume([(task, value, None)]))
            if detail is not None:
                heapq.heappush(self._timers, (time.monotonic() + detail, id(subject), subject))
        else:
            threading.Thread(target=partial(self._offloaded, task, subject), daemon=True).start()

    def _commit(self, task: _Task, database: Committer, write: Write) -> None:
        try:
            # A call that is alone holds up nobody, and saves two hand-overs by committing here.
            if len(self._tasks) == 1 and (results := database.try_commit([write])):
                self._ready.append((task, results[0], None))
                return
        except Exception as error:
            self._ready.append((task, None, error))
            return
        if database not in self._groups:
            self._groups[database] = _GroupCommit(database, self._resume)
        self._groups[database].batch.append((task, write))

    def _offloaded(self, task: _Task, function: Callable[[], Any]) -> None:
        try:
            self._resume([(task, function(), None)])
        except BaseException as error:
            self._resume([(task, None, error)])

    def _collect(self, timeout_ms: float | None) -> None:
        events = self._poll.poll(timeout_ms)
        self._asleep = False
        for fd, _ in events:
            if fd == self._woken:
                os.read(fd, 4096)
            else:
                self._stop_polling(fd, True)
        now = time.monotonic()
        if now >= self._next_tick:
            self._next_tick = now + TICK_MS / 1000
            for fd in list(self._polling):
                self._stop_polling(fd, False)
        while self._timers and self._timers[0][0] <= now:
            heapq.heappop(self._timers)[2].open(None)

    def _stop_polling(self, fd: int, ready: bool) -> None:
        self._poll.unregister(fd)
        self._just_sent.discard(fd)
        self._ready.append((self._polling.pop(fd), ready, None))

    def _timeout_ms(self) -> float | None:
        if self._ready:
            return 0
        if self._timers:
            return min(TICK_MS, max(0.0, self._timers[0][0] - time.monotonic()) * 1000)
        return TICK_MS if self._polling else None


class _GroupCommit:
    """A thread that commits, as one transaction, all that gathered during its last commit."""

    def __init__(self, database: Committer, resume: Callable[[list[_Resumption]], None]) -> None:
        self.batch: _Batch = []
        self._database = database
        self._resume = resume
        self._queue: queue.SimpleQueue[_Batch | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, name="plugbay-commit", daemon=True)
        self._thread.start()

    def hand_over(self) -> None:
        if self.batch:
            self._queue.put(self.batch)
            self.batch = []

    def close(self) -> None:
        self._queue.put(None)
        self._thread.join()

    def _run(self) -> None:
        while batch := self._queue.get():
            with contextlib.suppress(queue.Empty):
                while True:
                    batch += self._queue.get_nowait() or []
            self._commit(batch)

    def _commit(self, batch: _Batch) -> None:
        try:
            results = self._database.commit([write for _, write in batch])
        except BaseException as error:
            self._resume([(task, None, error) for task, _ in batch])
        else:
            pairs = zip(batch, results, strict=True)
            self._resume([(task, result, None) for (task, _), result in pairs])
        batch.clear()
