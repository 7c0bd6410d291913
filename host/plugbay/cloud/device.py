"""`plugbay.Device`."""

import contextlib
import random
import threading
import time
from collections.abc import Callable, Collection
from typing import Self

from plugbay.calls import Receipt
from plugbay.cloud import enrolment
from plugbay.cloud.link import PASSING
from plugbay.cloud.serving import Serving
from plugbay.cloud.sign_in import SignIn
from plugbay.errors import PlugbayError
from plugbay.host import Host
from plugbay.loop import messages
from plugbay.loop.alone import Jobs

_TICK_S = 0.05
_AS_BEFORE: Collection[str] = frozenset({""})
_FIRST_PAUSE_S, _LONGEST_PAUSE_S, _STEADY_S = 0.05, 5, 5
_devices = Jobs["Device"]()


class Device:
    """Serves the calls of the server that `account` is signed in to, inside a `with` block.

    One process serves a home's account at a time, and the others stand by to take over. `only`
    names the packages to serve, and stays in force when a conversation serves in its place.
    `on_state` hears "connected", "reconnecting", "standing by" and "failed".
    """

    def __init__(
        self,
        host: Host,
        *,
        account: str = "default",
        name: str | None = None,
        only: Collection[str] | None = None,
        on_state: Callable[[str], object] | None = None,
        on_receipt: Callable[[Receipt], object] | None = None,
    ) -> None:
        self._host, self._account, self._on_state = host, account, on_state
        self._epoch = host.epoch(account=account)
        sign_in = SignIn.require(host, account)
        enrolled = enrolment.ensure(host, account, sign_in, name)
        if only is not _AS_BEFORE:
            messages.check_options(only, 1)
            enrolment.serve_only(host, account, only)
        self.id = enrolled.id
        self._serving = Serving(host, account, enrolled, sign_in.url, self._epoch, on_receipt)
        self._closing, self._ready = threading.Event(), threading.Event()
        self._threads: list[threading.Thread] = []
        self._error: PlugbayError | None = None
        self._state = ""

    @classmethod
    def as_before(cls, host: Host, account: str, on_state: Callable[[str], object]) -> Self:
        """Serving no more than the person last chose to."""
        return cls(host, account=account, only=_AS_BEFORE, on_state=on_state)

    @property
    def refused(self) -> list[str]:
        """The packages that it has announced and the organisation does not allow."""
        return self._serving.refused

    def announce(self) -> None:
        """Tell the server now of what was just installed or removed. It does so soon anyway."""
        if self._state in ("connected", "reconnecting"):
            self._serving.announce()

    def wait(self) -> None:
        """Until it is closed. Raises `PlugbayError` if it can serve no longer."""
        self._closing.wait()
        self.check()

    def check(self) -> None:
        if self._error:
            raise self._error

    def close(self) -> None:
        """Take no more requests, and wait until the running calls have been reported."""
        self._closing.set()
        for thread in self._threads:
            while thread.is_alive():
                self._serving.link.hang_up()
                thread.join(0.005)

    def __enter__(self) -> Self:
        """Once it has connected, has failed to for the first time, or stands by."""
        self._threads = [
            threading.Thread(target=each, daemon=True) for each in (self._serve, self._tend)
        ]
        for thread in self._threads:
            thread.start()
        self._ready.wait()
        if self._error:
            self.close()
            raise self._error
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _serve(self) -> None:
        try:
            while not self._serve_if_alone():
                self._become("standing by")
                if self._closing.wait(_TICK_S):
                    return
        except (OSError, ValueError):  # The host was closed, and its locks with it.
            self._fail(PlugbayError("host_closed", "this host is closed"))
        finally:
            self._closing.set()
            self._ready.set()

    def _serve_if_alone(self) -> bool:
        with _devices.taken(self._host, f"device {self._account}", self) as is_alone:
            if is_alone:
                with contextlib.closing(self._serving):
                    try:
                        self._listen()
                    except PlugbayError as error:
                        self._fail(error)
            return is_alone

    def _listen(self) -> None:
        pause = _FIRST_PAUSE_S
        while not self._closing.is_set():
            started = time.monotonic()
            try:
                self._serving.listen(lambda: self._become("connected"))
            except PlugbayError as error:
                if error.code not in PASSING:
                    raise
            self._host._core.home.fuse.check()
            self._become("reconnecting")
            is_steady = time.monotonic() > started + _STEADY_S
            pause = _FIRST_PAUSE_S if is_steady else min(1.5 * pause, _LONGEST_PAUSE_S)
            self._closing.wait(pause * random.uniform(0.5, 1))

    def _tend(self) -> None:
        while not self._closing.wait(_TICK_S):
            try:
                if self._host.epoch(account=self._account) != self._epoch:
                    raise PlugbayError(
                        "stale_epoch", "the account signed in or out", "Connect again."
                    )
                if self._state == "connected":
                    self._serving.announce()
                    self._serving.tell_news()
            except PlugbayError as error:
                if error.code not in (*PASSING, "unknown_call"):
                    self._fail(error)
            except ValueError:  # The host was closed just now.
                pass

    def _fail(self, error: PlugbayError) -> None:
        if error.code == "unauthorized":
            with contextlib.suppress(PlugbayError):
                enrolment.forget(self._host, self._account, self.id)
            message = "the server has removed this device, or revoked the token that enrolled it"
            error = PlugbayError("unauthorized", message, "Try again, to enrol it anew.")
        self._error = self._error or error
        self._become("failed")
        self._closing.set()
        self._serving.link.hang_up()

    def _become(self, state: str) -> bool:
        """False if it is closing."""
        if self._closing.is_set():
            return False
        if state != self._state and self._on_state:
            self._on_state(state)
        self._state = state
        self._ready.set()
        return True
