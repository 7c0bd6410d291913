"""Everything a call can wait for."""

import select
import types
from collections import deque
from collections.abc import Callable, Generator, Sequence
from typing import Any, Generic, Protocol, TypeVar

T = TypeVar("T")

# A wait on a descriptor ends this often, so that its caller can check deadlines and cancellation.
TICK_MS = 10

POLL, COMMIT, GATE, OFFLOAD = range(4)
Wait = tuple[int, Any, Any]

# Statements that commit together. If the first changes no row, the rest are skipped.
Write = Sequence[tuple[str, tuple[Any, ...]]]


class Committer(Protocol):
    def commit(self, writes: Sequence[Write]) -> list[bool]: ...

    def try_commit(self, writes: Sequence[Write]) -> list[bool] | None: ...


@types.coroutine
def readable(fd: int) -> Generator[Wait, bool, bool]:
    """False if a tick passed first."""
    return (yield POLL, fd, select.POLLIN)


@types.coroutine
def writable(fd: int) -> Generator[Wait, bool, bool]:
    return (yield POLL, fd, select.POLLOUT)


@types.coroutine
def commit(database: Committer, write: Write) -> Generator[Wait, bool, bool]:
    """Return once `write` is durable. False if its first statement changed no row."""
    return (yield COMMIT, database, write)


@types.coroutine
def offload(function: Callable[[], T]) -> Generator[Wait, T, T]:
    """Run slow, blocking work without holding up other calls."""
    return (yield OFFLOAD, function, None)


async def sleep(seconds: float) -> None:
    await Gate[None]().wait(timeout=seconds)


class Gate(Generic[T]):
    """Opens once, from any thread, for one waiter. None means that nothing was handed over.

    It needs no lock: each step is one atomic operation on a dict.
    """

    __slots__ = ("_state",)

    def __init__(self) -> None:
        self._state: dict[str, Any] = {}

    def open(self, value: T | None) -> bool:
        """False if it was open already."""
        box = (value,)
        if self._state.setdefault("value", box) is not box:
            return False
        if wake := self._state.pop("wake", None):
            wake(value)
        return True

    def on_open(self, wake: Callable[[T | None], None]) -> None:
        self._state["wake"] = wake
        if "value" in self._state and self._state.pop("wake", None):
            wake(self._state["value"][0])

    @types.coroutine
    def wait(
        self, give_back: Callable[[T], None] | None = None, timeout: float | None = None
    ) -> Generator[Wait, Any, T | None]:
        """`give_back` receives the value if the waiter is interrupted before it can take it.

        After `timeout` seconds the gate opens with None.
        """
        try:
            value: T | None = yield GATE, self, timeout
        except BaseException:
            if not self.open(None) and give_back and self._state["value"][0] is not None:
                give_back(self._state["value"][0])
            raise
        return value


def open_first(queue: deque[Gate[T]], value: T) -> bool:
    """Hand `value` to the first gate whose waiter has not left. False if all have."""
    while queue:
        if queue.popleft().open(value):
            return True
    return False
