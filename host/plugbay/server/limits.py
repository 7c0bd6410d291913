"""What one account may ask of one server process. Only the event loop's thread uses it."""

import contextlib
import math
import time
from collections.abc import Iterator
from typing import NamedTuple

from plugbay.server.refusals import RequestError


class AccountLimits(NamedTuple):
    request_mb: int = 16
    requests_per_minute: int = 1200
    streams: int = 128
    cancels_per_hour: int = 200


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


class Allowance:
    def __init__(self, limits: AccountLimits) -> None:
        self.requests = Bucket(limits.requests_per_minute, 60, "requests a minute")
        self.cancels = Bucket(limits.cancels_per_hour, 3600, "cancelled calls an hour")
        self._most_streams = limits.streams
        self._streams = 0

    @contextlib.contextmanager
    def stream(self) -> Iterator[None]:
        self.cancels.check()
        if self._streams >= self._most_streams:
            message = f"the account is limited to {self._most_streams:,} model calls at once"
            raise RequestError("too_many_streams", message, "Wait for one to end.", 1)
        self._streams += 1
        try:
            yield
        finally:
            self._streams -= 1
