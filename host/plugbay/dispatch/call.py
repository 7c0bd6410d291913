"""A call in flight."""

import contextlib
import logging
import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from plugbay.calls import Ended, Progress, Receipt, Request
from plugbay.dispatch.fences import Fences, cancelled
from plugbay.dispatch.targets import Target
from plugbay.flow import Gate
from plugbay.journal.rows import Row, Unsealed
from plugbay.journal.scopes import Scope
from plugbay.journal.spool import Spool
from plugbay.packages.model import limit_hint
from plugbay.pool.streams import OnOutput
from plugbay_abi.limits import PROGRESS_KEPT

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")


class Step(NamedTuple):
    """A pending call, and the answer that continues it."""

    row: Row
    pending: Receipt
    earlier: Unsealed
    answer: dict[str, Any]
    or_join: bool  # If another answer came first, get its receipt instead of a refusal.

    @property
    def state(self) -> Any:
        return (self.earlier.private or {}).get("state")


class Call:
    """Admission fills this in. After that only its own coroutine and `cancel` touch it."""

    target: Target | None = None
    refusal: Ended | None = None
    ask: str | None = None  # Why a policy wants an approval.
    step: Step | None = None
    joins = False  # It was to answer a call that someone else has answered.
    on_approved: Callable[[], None] | None = None
    inputs_digest = b""
    pin = ""
    spool: Spool | None = None
    on_progress: Callable[[Progress], None] | None = None
    on_output: OnOutput | None = None
    line_buffered = False
    loop: "asyncio.AbstractEventLoop | None" = None  # Its caller's, if that awaits it.
    progress: deque[Progress] | None = None
    abandoned = False
    started = 0.0
    _deadline = math.inf
    turns: tuple[str, ...] = ()
    _cancellation: Ended | None = None
    _gate: Gate[Any] | None = None

    def __init__(self, scope: Scope, request: Request, fences: Fences, rung: bytes) -> None:
        self.scope = scope
        self.request = request
        self.claims: list[bytes] = []
        self._fences = fences
        self._rung = rung  # The bell as it was before the request's fences and grants were read.

    def cancel(self, reason: Ended) -> None:
        """Safe from any thread. A running call notices within a tick."""
        self._cancellation = self._cancellation or reason
        if gate := self._gate:
            gate.open(None)

    def abandon(self) -> None:
        """Its caller has gone: cancel it or, if it only waits for another call, stop waiting."""
        self.abandoned = True
        self.cancel(cancelled())

    def report(self, progress: Progress) -> None:
        """A broken progress bar is no reason to lose the work."""
        self.progress = self.progress or deque(maxlen=PROGRESS_KEPT)
        self.progress.append(progress)
        try:
            if self.on_progress:
                self.on_progress(progress)
        except Exception:
            logging.getLogger("plugbay").exception("on_progress failed")
            self.on_progress = None

    def check_fences(self) -> None:
        """Called immediately before a dispatch."""
        self._check(running=False)

    def start_clock(self) -> None:
        self.started = time.monotonic()
        self._deadline = self.started + (self.request.timeout or 0)

    def stop_clock(self) -> None:
        self._deadline = math.inf

    @contextlib.contextmanager
    def clock_stopped(self) -> Iterator[None]:
        """Waiting for another call is not running."""
        left, self._deadline = self._deadline - time.monotonic(), math.inf
        yield
        self._deadline = time.monotonic() + left

    def watch(self) -> None:
        self._check(running=True)
        if time.monotonic() > self._deadline:
            hint = "Pass a longer timeout."
            if self.target and self.request.timeout == self.target.package.limits.timeout_s:
                hint = "That is the package's limit. " + limit_hint("timeout_s")
            raise Ended("timeout", f"the call ran over {self.request.timeout:g} s", hint)

    async def wait(self, gate: Gate[T], give_back: Callable[[T], None] | None = None) -> T:
        """Wait for what `gate` hands over, unless the call is cancelled first."""
        self._gate = gate
        self.wake_if_fenced()
        value = await gate.wait(give_back)
        self._gate = None
        if value is None:
            self._check(running=True)
        assert value is not None
        return value

    def wake_if_fenced(self) -> None:
        """A queued call has no tick of its own, so the calls that do pass the news on."""
        if self._gate and (reason := self._cancellation or self._crossed(running=True)):
            self.cancel(reason)

    def _crossed(self, running: bool) -> Ended | None:
        if self._rung == self._fences.bell[:]:
            return None
        crossed = self._fences.crossed(self.request, running=running)
        return crossed or (self.target.revocation() if self.target else None)

    def _check(self, running: bool) -> None:
        if not self._cancellation and self._rung != (rung := self._fences.bell[:]):
            if crossed := self._crossed(running):
                self.cancel(crossed)
            self._fences.spread(rung)
            if running and self.started:  # Until it runs, the epoch still matters.
                self._rung = rung
        if reason := self._cancellation:
            raise Ended(reason.error.code, reason.error.message, status=reason.status)
