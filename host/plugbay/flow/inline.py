"""Driving one coroutine in the calling thread."""

import queue
import select
from collections.abc import Coroutine
from typing import Any, TypeVar

from plugbay.flow.waits import COMMIT, GATE, POLL, TICK_MS, Gate

T = TypeVar("T")


def run_inline(coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        wait = coroutine.send(None)
        while True:
            try:
                result = _block(*wait)
            except BaseException as error:  # KeyboardInterrupt too: the call must clean up.
                wait = coroutine.throw(error)
            else:
                wait = coroutine.send(result)
    except StopIteration as stop:
        value: T = stop.value
        return value


def _block(kind: int, subject: Any, detail: Any) -> Any:
    if kind == COMMIT:
        return subject.commit((detail,))[0]
    if kind == POLL:
        poll = select.poll()
        poll.register(subject, detail)
        return bool(poll.poll(TICK_MS))
    if kind == GATE:
        return _pass(subject, detail)
    return subject()


def _pass(gate: Gate[T], timeout: float | None) -> T | None:
    opened: queue.SimpleQueue[T | None] = queue.SimpleQueue()
    gate.on_open(opened.put)
    try:
        return opened.get(timeout=timeout)
    except queue.Empty:
        gate.open(None)
        return opened.get()
