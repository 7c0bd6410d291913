"""A bounded number of workers, shared fairly.

A quarter of the slots are kept for packages with nothing running, and a freed slot goes to the
waiting package that has the fewest. So a slow package can neither fill the pool nor hold the queue.
"""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from typing import NamedTuple

from plugbay.flow import Gate, open_first
from plugbay.pool.worker import Worker

_PAUSE_AFTER_S = 1.0
_IN_USE_S = 0.25


class Kind(NamedTuple):
    """A worker serves only calls of its own kind."""

    package: str
    digest: str
    scope: str
    setup: str  # Its grants, limits, environment and ABI.
    libraries: str = ""  # Those that a fork server has preloaded.

    @property
    def owner(self) -> tuple[str, ...]:
        """What stays the same while its slot is held."""
        return self[:4]


class Slot:
    """The right to one worker. Whoever holds an empty slot starts the worker."""

    __slots__ = ("idle_since", "kind", "paused", "worker")

    def __init__(self, kind: Kind) -> None:
        self.kind = kind
        self.worker: Worker | None = None
        self.idle_since = 0.0
        self.paused = False

    def empty(self) -> None:
        worker, self.worker, self.paused = self.worker, None, False
        if worker:
            worker.process.close()


class Pool:
    def __init__(self, size: int, idle_s: float, on_empty: Callable[[], None]) -> None:
        self._size = size
        self._unreserved = size - max(1, size // 4)
        self._idle_s = idle_s
        self._on_empty = on_empty
        self._lock = threading.Lock()
        self._idle: dict[Kind, list[Slot]] = {}
        self._waiting: dict[Kind, deque[Gate[Slot]]] = {}
        self._busy_by_package: Counter[str] = Counter()
        self._busy_by_owner: Counter[tuple[str, ...]] = Counter()
        self._busy = 0
        self._slots = 0
        self._janitor: threading.Thread | None = None
        self._closed = threading.Event()

    def take(self, kind: Kind) -> Slot | Gate[Slot]:
        """A slot, or a gate that will open with one. Opening it yourself leaves the queue."""
        with self._lock:
            if kind not in self._waiting and self._has_room(kind):
                return self._occupy(kind)
            gate: Gate[Slot] = Gate()
            self._waiting.setdefault(kind, deque()).append(gate)
            return gate

    def give_back(self, slot: Slot) -> None:
        with self._lock:
            if self._pass_straight_on(slot):
                return
            self._vacate(slot)
            while self._waiting and self._serve_next():
                pass

    def retire(self, unwanted: Callable[[Slot], bool]) -> None:
        """End the idle workers that are `unwanted`."""
        with self._lock:
            for slot in [slot for slots in self._idle.values() for slot in slots]:
                if unwanted(slot):
                    self._evict(slot)
            if not self._slots:
                self._on_empty()

    def close(self) -> None:
        self._closed.set()
        if self._janitor:
            self._janitor.join()
        self.retire(lambda slot: True)

    def _pass_straight_on(self, slot: Slot) -> bool:
        """The usual case under load: only its own kind waits, so no count changes."""
        queue = self._waiting.get(slot.kind)
        if not queue or len(queue) == 1 or len(self._waiting) > 1 or self._busy > self._unreserved:
            return False
        return bool(slot.worker and slot.worker.reusable and queue.popleft().open(slot))

    def _share(self, kind: Kind) -> int:
        return self._busy_by_package[kind.package]

    def _has_room(self, kind: Kind) -> bool:
        if self._busy >= (self._unreserved if self._share(kind) else self._size):
            return False
        needs_to_evict = self._slots == self._size and not self._idle.get(kind)
        if not (needs_to_evict and kind.owner in self._busy_by_owner):
            return True
        # A start costs as much as a hundred quick calls, so one who has a worker waits for it.
        other = self._longest_idle()
        is_spare = time.monotonic() > other.idle_since + _IN_USE_S
        return is_spare or self._share(other.kind) > self._share(kind) + 1

    def _longest_idle(self) -> Slot:
        oldest = (slots[0] for slots in self._idle.values() if slots)
        return min(oldest, key=lambda slot: slot.idle_since)

    def _serve_next(self) -> bool:
        # `min` takes the first of equals, and a served kind goes to the back: round robin.
        ready = filter(self._has_room, self._waiting)
        if (kind := min(ready, key=self._share, default=None)) is None:
            return False
        queue = self._waiting.pop(kind)
        slot = self._occupy(kind)
        if not open_first(queue, slot):
            self._vacate(slot)
        if queue:
            self._waiting[kind] = queue
        return True

    def _occupy(self, kind: Kind) -> Slot:
        self._busy += 1
        self._busy_by_package[kind.package] += 1
        self._busy_by_owner[kind.owner] += 1
        if idle := self._idle.get(kind):
            slot = idle.pop()
            if slot.paused and slot.worker:
                slot.paused = False
                slot.worker.process.resume()
            return slot
        if self._slots == self._size:
            self._evict(self._longest_idle())
        self._slots += 1
        if self._janitor is None:
            self._janitor = threading.Thread(
                target=self._keep_house, name="plugbay-pool", daemon=True
            )
            self._janitor.start()
        return Slot(kind)

    def _vacate(self, slot: Slot) -> None:
        self._busy -= 1
        self._busy_by_package[slot.kind.package] -= 1
        if left := self._busy_by_owner.pop(slot.kind.owner) - 1:
            self._busy_by_owner[slot.kind.owner] = left
        if slot.worker and slot.worker.reusable:
            slot.idle_since = time.monotonic()
            self._idle.setdefault(slot.kind, []).append(slot)
        else:
            self._slots -= 1
            slot.empty()

    def _evict(self, slot: Slot) -> None:
        self._idle[slot.kind].remove(slot)
        self._slots -= 1
        slot.empty()

    def _keep_house(self) -> None:
        while not self._closed.wait(min(_PAUSE_AFTER_S, self._idle_s / 2)):
            self.retire(lambda slot: time.monotonic() - slot.idle_since > self._idle_s)
            with self._lock:
                while self._waiting and self._serve_next():
                    pass
                self._idle = {kind: slots for kind, slots in self._idle.items() if slots}
                for slot in (slot for slots in self._idle.values() for slot in slots):
                    # A thread that a tool left behind must not run on outside any call's time.
                    rested = time.monotonic() - slot.idle_since > _PAUSE_AFTER_S
                    if rested and slot.worker and not slot.paused:
                        slot.paused = True
                        slot.worker.process.pause()
