"""Waking whatever in this process waits for news of a run, a call or a device."""

import asyncio
import contextlib
import threading
from collections import deque
from collections.abc import Callable, Iterator

Listener = Callable[[bytes], None]

_KEPT = 1000


class Hub:
    """News only says to look again, or carries what may be lost, such as streamed text."""

    def __init__(self) -> None:
        self.closing = threading.Event()
        self._listeners: dict[str, tuple[Listener, ...]] = {}
        self._lock = threading.Lock()

    @property
    def is_closed(self) -> bool:
        return self.closing.is_set()

    def publish(self, topic: str, news: bytes = b"") -> None:
        for listener in self._listeners.get(topic, ()):
            listener(news)

    def has(self, topic: str) -> bool:
        return topic in self._listeners

    def wake_all(self) -> None:
        for topic in list(self._listeners):
            self.publish(topic)

    def close(self) -> None:
        self.closing.set()
        self.wake_all()

    @contextlib.contextmanager
    def listening(self, topic: str, listener: Listener) -> Iterator[None]:
        with self._lock:
            self._listeners[topic] = *self._listeners.get(topic, ()), listener
        try:
            yield
        finally:
            with self._lock:
                if others := tuple(each for each in self._listeners[topic] if each is not listener):
                    self._listeners[topic] = others
                else:
                    del self._listeners[topic]


class Waiter:
    """A listener for a task of the running event loop."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._news: deque[bytes] = deque(maxlen=_KEPT)
        self._arrived = asyncio.Event()

    def __call__(self, news: bytes) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._arrive, news)

    async def wait(self, seconds: float) -> list[bytes]:
        """Nothing if the time ran out."""
        if not self._news:
            timer = self._loop.call_later(seconds, self._arrived.set)
            try:
                await self._arrived.wait()
            finally:
                timer.cancel()
        self._arrived.clear()
        return [self._news.popleft() for _ in range(len(self._news))]

    def _arrive(self, news: bytes) -> None:
        self._news.append(news)
        self._arrived.set()
