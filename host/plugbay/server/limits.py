"""What one account may ask of one server process. A race between threads miscounts by one."""

import contextlib
import math
import time
from collections.abc import Iterator
from typing import NamedTuple

from plugbay.server.refusals import RequestError


class Limits(NamedTuple):
    request_mb: int = 16
    requests_per_minute: int = 1200
    streams: int = 128
    cancels_per_hour: int = 200
    call_mb: int = 128
    relays_per_minute: int = 60_000
    watchers: int = 1024
    open_runs: int = 10_000
    storage_mb: int = 16_384
    device_wait_s: int = 86_400
    # These two are of the whole process.
    takeover_s: int = 10
    workers: int = 256


class Bucket:
    """Holds `size` turns, and refills in `period_s`. Taking from an empty one leaves a debt."""

    def __init__(self, size: int, period_s: float, what: str) -> None:
        self._size = size
        self._per_second = size / period_s
        self._what = what
        self._left = float(size)
        self._filled = time.monotonic()

    def check(self) -> None:
        self._refill()
        if self._left < 1:
            wait = math.ceil((1 - self._left) / self._per_second)
            message = f"the account is limited to {self._size:,} {self._what}"
            raise RequestError("rate_limited", message, f"Try again in {wait} s.", wait)

    def take(self) -> None:
        self._refill()
        self._left -= 1

    def _refill(self) -> None:
        now = time.monotonic()
        self._left = min(self._size, self._left + (now - self._filled) * self._per_second)
        self._filled = now


class Slots:
    """Only the event loop's thread uses it."""

    def __init__(self, most: int, what: str) -> None:
        self._most, self._what = most, what
        self._taken = 0

    @contextlib.contextmanager
    def taken(self) -> Iterator[None]:
        if self._taken >= self._most:
            message = f"the account is limited to {self._most:,} {self._what} at once"
            raise RequestError("too_many_streams", message, "Wait for one to end.", 1)
        self._taken += 1
        try:
            yield
        finally:
            self._taken -= 1


class Allowance:
    def __init__(self, limits: Limits) -> None:
        self.requests = Bucket(limits.requests_per_minute, 60, "requests a minute")
        self.relays = Bucket(limits.relays_per_minute, 60, "cloud-track requests a minute")
        self.reports = Bucket(2 * limits.relays_per_minute, 60, "requests a minute from devices")
        self.cancels = Bucket(limits.cancels_per_hour, 3600, "cancelled calls an hour")
        self.streams = Slots(limits.streams, "model calls")
        self.watchers = Slots(limits.watchers, "streams, waits and transfers")
        self.device_streams = Slots(limits.watchers, "streams and transfers of devices")
