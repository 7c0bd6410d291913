"""The local track: a run's calls go straight to this host, and its thread waits for them."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from plugbay.calls import Receipt, Status
from plugbay.dispatch.admission import call_digest
from plugbay.dispatch.fences import cancelled, stopped
from plugbay.host import Host
from plugbay.journal.scopes import Scope
from plugbay.loop import orders, streaming
from plugbay.loop.orders import Order
from plugbay.loop.track import Doubts, OnProgress
from plugbay.models import Model, Prompt, Reply

Decide = Callable[[Receipt, Callable[[], None]], bool | None]  # Watching for a Stop meanwhile.

_POLL_S = 0.01


@dataclass
class LocalTrack:
    host: Host
    scope: Scope
    conversation: str
    fence: list[int]  # The epoch and the count of Stops that the run began under.
    decide: Decide | None

    def watch(self) -> None:
        core = self.host._core
        epoch, stops = core.fences.current(self.scope.track, self.scope.account, self.conversation)
        if stops != self.fence[1]:
            raise cancelled("stopped", "the run was stopped")
        if epoch != self.fence[0]:
            raise cancelled("stale_epoch", "the account signed in or out during the run")
        core.check_open()

    def ask(self, model: Model, prompt: Prompt, on_text: Callable[[str], None]) -> Reply:
        self.host._core.home.fuse.check()
        return streaming.ask(model, prompt, on_text, self.watch)

    def start(self, call_id: str, order: Order, doubts: Doubts, on_progress: OnProgress) -> Receipt:
        host = self.host
        call = orders.admit(host, self.scope, order, call_id, self.conversation)
        if [call.request.epoch, call.request.stops] != self.fence:
            call.cancel(stopped())  # It came since the last look, and the call took it for old.
        if any(call_digest(package, call.inputs_digest) in doubts[package] for package in doubts):
            call.ask = orders.IN_DOUBT
        call.on_progress = on_progress
        receipt = host._finish(call)
        if receipt.status is Status.PENDING and self.decide:
            approved = self.decide(receipt, self.watch)
            if approved is not None:
                return host._finish(host._core.step_after(call, approved))
        return receipt

    def receipt(self, call_id: str) -> Receipt | None:
        return self.host.receipt(
            call_id, account=self.scope.account, conversation=self.conversation
        )

    def wait(self) -> None:
        time.sleep(_POLL_S)

    def cancel(self, call_id: str) -> None:
        self.host.cancel(call_id, account=self.scope.account)

    def skill(self, ref: str) -> tuple[str, str]:
        skill = self.host.skill(ref)
        return skill.package.name, skill.ref
