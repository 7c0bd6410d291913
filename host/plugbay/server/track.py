"""The cloud track: a run's calls are relayed, and it is put away until their receipts come."""

import asyncio
import functools
import time
from collections.abc import Callable, Iterator

from plugbay.calls import CallError, Document, Ended, Receipt, Status
from plugbay.dispatch.fences import cancelled
from plugbay.errors import PlugbayError
from plugbay.loop import streaming
from plugbay.loop.events import Event
from plugbay.loop.orders import IN_DOUBT, Order
from plugbay.loop.track import Doubts, OnProgress
from plugbay.models import Model, ModelError, Prompt, Reply
from plugbay.relay import documents, inputs, receipts
from plugbay.server import accounts, calls, credits, devices, uploads
from plugbay.server.calls import Origin
from plugbay.server.model_call import without_details
from plugbay.server.refusals import RequestError
from plugbay.server.services import Services
from plugbay.server.stretch import Stretch, Suspended

_NEWS_EVERY_S, _NEWS_CHARS = 0.025, 800  # PostgreSQL carries up to 8,000 bytes of news.


class CloudTrack:
    fence = True

    def __init__(
        self, services: Services, stretch: Stretch, loop: asyncio.AbstractEventLoop
    ) -> None:
        self._services, self._store = services, services.store
        self._stretch, self._run = stretch, stretch.run
        self._loop = loop
        self._texts = _Texts(stretch)
        self._download = functools.partial(uploads.chunks, self._store, self._run.account)
        try:
            named = self._run.options.device
            self.device = devices.find(self._store, self._run.account, named) if named else None
        except RequestError:  # It has been removed.
            self.device = None

    def emit(self, event: Event) -> None:
        """Watchers get the other kinds from the entries."""
        if event.kind == "call":
            self._stretch.history.add({"call": event.to_json()["call"]})
        elif event.kind == "text":
            self._texts.add(event.text)

    def watch(self) -> None:
        if self._stretch.is_stopping():
            raise cancelled("stopped", "the run was stopped")

    def ask(self, model: Model, prompt: Prompt, on_text: Callable[[str], None]) -> Reply:
        """Committing first shows watchers the last result, and meets any Stop."""
        self._stretch.history.commit()
        self._admit()
        run, self._texts = self._run, _Texts(self._stretch)

        def watch() -> None:
            self.watch()
            self._texts.flush()

        try:
            reply = streaming.ask(model, prompt, on_text, watch, self._loop)
        except ModelError as error:
            raise without_details(error, run.options.model, run.account) from None
        except Ended:
            self._services.allowances[run.account].cancels.take()
            raise
        charge = credits.charge(run.account, run.options.model, prompt, reply, run.id)
        self._stretch.charges.append(charge)
        return reply

    def start(self, call_id: str, order: Order, doubts: Doubts, on_progress: OnProgress) -> Receipt:
        run = self._run
        self._check_token()
        if not self.device:
            raise PlugbayError("unknown_device", "this run has no device to call")
        if calls.find(self._store, self._store, key := f"{run.account}/{call_id}"):
            raise PlugbayError("call_conflict", f"the call id {call_id} was already used")
        frozen = inputs.of(order, uploads.described(self._store, run.account, [*_entries(order)]))
        origin = Origin(key, run.conversation, run.key, run.options.token)
        wanted = self._services.relay.prepare(origin, self.device, frozen, progress=True)
        if wanted.call.request and any(wanted.call.digest in each for each in doubts.values()):
            wanted.call.request["ask"] = IN_DOUBT
        self._stretch.wanted = wanted
        raise Suspended

    def receipt(self, call_id: str) -> Receipt | None:
        if not (call := self._find(call_id)):
            return None
        # The loop remembers what is in doubt by this digest, which a lost call has too.
        return receipts.from_json(
            call.to_json() | {"digest": call.digest}, call.account, self._download
        )

    def wait(self) -> None:
        raise Suspended

    def cancel(self, call_id: str) -> None:
        with self._store.transaction(self._run.account) as tx:
            call = calls.find(self._store, tx, f"{self._run.account}/{call_id}")
            if call and call.is_open:
                self._services.relay.cancel(tx, call, CallError("stopped", "the run ended"))

    def skill(self, ref: str) -> tuple[str, str]:
        skill = devices.catalogue(self._store, self.device).skill(ref)
        return skill.package, skill.ref

    def _find(self, call_id: str) -> calls.Call | None:
        if not call_id.isprintable():
            return None
        call = calls.find(self._store, self._store, f"{self._run.account}/{call_id}")
        is_ours = call and call.conversation == self._run.conversation
        return call if is_ours and call and (call.run or call.status == Status.COMPLETED) else None

    def _admit(self) -> None:
        self._check_token()
        try:
            credits.check(accounts.find(self._store, self._run.account))
            accounts.check_room(self._store, self._run.account, self._services.limits.storage_mb)
            self._services.allowances[self._run.account].cancels.check()
        except RequestError as error:
            raise Ended(error.code, error.message, error.hint) from None

    def _check_token(self) -> None:
        if not accounts.is_valid(self._store, self._run.options.token):
            raise cancelled("unauthorized", "the token that began the run has been revoked")


class _Texts:
    """A reply as it streams. What is never sent, watchers get with the whole reply."""

    def __init__(self, stretch: Stretch) -> None:
        self._stretch = stretch
        self._unsent, self._offset, self._due = "", 0, 0.0

    def add(self, text: str) -> None:
        self._unsent += text

    def flush(self) -> None:
        if self._unsent and time.monotonic() >= self._due:
            text, self._unsent = self._unsent[:_NEWS_CHARS], self._unsent[_NEWS_CHARS:]
            self._stretch.tell({"kind": "text", "text": text, "offset": self._offset})
            self._offset += len(text)
            self._due = 0 if self._unsent else time.monotonic() + _NEWS_EVERY_S


def _entries(order: Order) -> Iterator[documents.Json]:
    for each in order.documents:
        if isinstance(each, Document):
            yield documents.carried(each)
        elif isinstance(each, tuple):
            yield documents.inline(*each)
