"""Taking turns on a conversation or a store: in order within a host, and safely across hosts."""

import threading
from collections import deque

from plugbay import flow
from plugbay.dispatch.call import Call
from plugbay.flow import Gate
from plugbay.home.locks import Locks

_RETRY_S = 0.001


class Turns:
    def __init__(self, locks: Locks) -> None:
        self._locks = locks
        self._lock = threading.Lock()
        self._queues: dict[str, deque[Gate[str]]] = {}

    async def take(self, call: Call, name: str) -> None:
        """The call keeps the turn until `release`."""
        gate: Gate[str] = Gate()
        with self._lock:
            if name in self._queues:
                self._queues[name].append(gate)
            else:
                self._queues[name] = deque()
                gate.open(name)
        await call.wait(gate, self._pass_on)
        call.turns += (name,)
        # A waiting host holds the turnstile, so a busy one cannot take the lock straight back.
        try:
            for lock in (f"turnstile {name}", name):
                while not self._locks.try_exclusive(lock):
                    await flow.sleep(_RETRY_S)
                    call.watch()
        finally:
            self._locks.release(f"turnstile {name}")

    def release(self, call: Call) -> None:
        for name in call.turns:
            self._locks.release(name)
            self._pass_on(name)

    def _pass_on(self, name: str) -> None:
        with self._lock:
            if not flow.open_first(self._queues[name], name):
                del self._queues[name]
