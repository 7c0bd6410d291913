"""The calls that a host has in flight, and which thread drives each."""

import threading
import time
from contextvars import ContextVar
from typing import Any

from plugbay import flow
from plugbay.calls import Receipt
from plugbay.dispatch.call import Call
from plugbay.dispatch.dispatcher import Dispatcher
from plugbay.errors import PlugbayError
from plugbay.flow.reactor import Done
from plugbay.journal.scopes import Scope

# Set in a thread that makes blocking calls for a coroutine, which waits on that event loop.
awaiting_loop: ContextVar[Any] = ContextVar("awaiting_loop", default=None)


class Flights:
    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._live: dict[Call, int | None] = {}  # Each with its thread, if it runs inline.
        self._lock = threading.RLock()
        self._reactor: flow.Reactor | None = None
        self._refusal = ""

    def check_open(self) -> None:
        if self._refusal:
            raise PlugbayError("host_closed", self._refusal, "Open a new host.")

    def run(self, call: Call) -> Receipt:
        """Dispatch in this thread if the call is alone, and with the others if not."""
        call.loop = awaiting_loop.get()
        if self._live and not (call.on_progress or call.on_output):
            return self._run_with_others(call)
        self._live[call] = threading.get_ident()
        try:
            self.check_open()
            return flow.run_inline(self._dispatcher.dispatch(call))
        finally:
            del self._live[call]

    def submit(self, call: Call, done: Done) -> None:
        """Queue it for the reactor, which starts on it at the next `wake`."""

        def finish(receipt: Receipt | None, error: BaseException | None) -> None:
            del self._live[call]
            done(receipt, error)

        with self._lock:
            self.check_open()
            self._reactor = self._reactor or flow.Reactor()
            self._live[call] = None
        self._reactor.submit(self._dispatcher.dispatch(call), finish)

    def wake(self) -> None:
        if self._reactor and self._live:
            self._reactor.wake()

    def of(self, scope: Scope, conversation: str | None) -> list[Call]:
        calls = (call for call in list(self._live) if call.scope.prefix == scope.prefix)
        return [call for call in calls if conversation in (None, call.request.conversation)]

    def wake_fenced(self) -> None:
        for call in list(self._live):
            call.wake_if_fenced()

    def has_one_in_this_thread(self) -> bool:
        return threading.get_ident() in list(self._live.values())

    def refuse_more(self) -> bool:
        """False if it already did."""
        with self._lock:
            first, self._refusal = not self._refusal, self._refusal or "this host is closed"
        return first

    def end_all(self) -> None:
        while self._live:
            for call in list(self._live):
                call.abandon()
            self.wake()
            time.sleep(0.001)
        if self._reactor:
            self._reactor.close()

    def disown(self) -> None:
        self._refusal = "this host belongs to the process that this one was forked from"
        self._live, self._lock = {}, threading.RLock()

    def _run_with_others(self, call: Call) -> Receipt:
        ended: list[tuple[Receipt, BaseException | None]] = []
        waiting = threading.Lock()
        waiting.acquire()

        def done(receipt: Receipt, error: BaseException | None) -> None:
            ended.append((receipt, error))
            waiting.release()

        self.submit(call, done)
        try:
            self.wake()
            waiting.acquire()
        except BaseException:
            call.abandon()
            raise
        receipt, error = ended[0]
        if error:
            raise error
        return receipt
