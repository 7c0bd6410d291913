"""What a device does with one request. It takes nothing on the server's word."""

import contextlib
import functools
import secrets
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

from plugbay.calls import CallError, Ended, Progress, Receipt, Status
from plugbay.cloud.enrolment import Enrolment
from plugbay.cloud.link import PASSING, Link, quote
from plugbay.dispatch.call import Call
from plugbay.dispatch.fences import cancelled
from plugbay.errors import HomeError, JournalError, PlugbayError
from plugbay.host import Host
from plugbay.journal.rows import PRUNED
from plugbay.loop import orders
from plugbay.loop.catalogue import OWN, Catalogue
from plugbay.relay import authority, inputs, receipts
from plugbay.relay.documents import Json
from plugbay_abi import values

_POLL_S = 0.01
_NOT_THE_CALL = *PASSING, "unauthorized", "host_closed", "bad_gateway", "request_timeout"
_READ_SKILL = f"{OWN}/read_skill"


class Errand:
    """The requests for one call, one at a time. Only `cancel` is for other threads."""

    def __init__(self, request: Json) -> None:
        self.request: Json | None = request  # The next. A later one takes its place.
        self.call: Call | None = None
        self.cancellation: Ended | None = None

    def cancel(self, request: Json) -> None:
        self.cancellation = cancelled(request["error"]["code"], request["error"]["message"])
        if call := self.call:
            call.cancel(self.cancellation)


class Errands:
    def __init__(
        self,
        host: Host,
        account: str,
        enrolment: Enrolment,
        link: Link,
        epoch: int,
        catalogue: Callable[[], Catalogue],
        on_progress: Callable[[str, Progress], None],
    ) -> None:
        self._host, self._core = host, host._core
        self._scope = host._core.scope("cloud", account)
        self._enrolment, self._link, self._epoch = enrolment, link, epoch
        self._catalogue, self._on_progress = catalogue, on_progress
        self._marks: dict[int, str] = {}  # Of claims that got no answer, by position.

    def serve(self, errand: Errand, request: Json) -> Receipt | None:
        """Do it, and report it. Raises `PlugbayError` if it must be delivered again."""
        try:
            receipt = self._receipt(errand, request)
        except Ended as ended:
            self._report(request, receipts.made(ended.status, ended.error))
            return None
        if self._core.fences.current("cloud", self._scope.account, None)[0] != self._epoch:
            return receipt  # It is recorded, and advances no run.
        upload = functools.partial(self._link.upload, "device/documents", request["conversation"])
        try:
            self._report(request, receipts.to_json(receipt, upload))
        except (PlugbayError, Ended, TypeError) as error:
            self._report(request, _undeliverable(receipt, error))
        return receipt

    def _receipt(self, errand: Errand, request: Json) -> Receipt:
        stored = self._stored(request)
        if stored and stored.status is not Status.PENDING:
            return stored
        if errand.cancellation:
            if not stored:
                raise errand.cancellation
            self._core.cancel(self._scope, stored.id, None, errand.cancellation)
            return self._stored(request) or stored
        if not stored and request["kind"] == "call":
            return self._run(errand, request, self._admit(request))
        if not stored:
            raise Ended("unknown_call", "the device's journal does not have this call")
        if request["kind"] != "answer" or request["step"] != stored.step:
            return stored
        return self._answer(errand, request, stored)

    def _stored(self, request: Json) -> Receipt | None:
        while row := self._core.lookup(self._scope, request["id"], None):
            if row.status != PRUNED and row.request(self._scope).relay != self._origin(request):
                message = f"the device has already used the id {row.id!r} for another call"
                raise Ended("call_conflict", message, "Use a new id.")
            if row.status != Status.RUNNING:
                return row.receipt(self._scope, replayed=True)
            time.sleep(_POLL_S)
        return None

    def _admit(self, request: Json) -> Call:
        frozen, package = request["input"], request["package"]
        if inputs.digest(frozen) != request["digest"]:
            raise Ended("digest_mismatch", "the request's input does not have its digest")
        if conversation := request["conversation"]:
            uid = request.get("uid", "")
            self._host.files._bind(self._scope.account, "cloud", conversation, uid)
        try:
            name = self._name(frozen, package)
            order = inputs.order(frozen, name, request.get("timeout"), self._download)
            call = orders.admit(self._host, self._scope, order, request["id"], conversation)
        except PlugbayError as error:
            if isinstance(error, JournalError | HomeError) or error.code in _NOT_THE_CALL:
                raise
            raise Ended(error.code, error.message, error.hint) from None
        if call.target and call.request.package != package:
            call.refusal = Ended(
                "package_changed", "the package does not have the request's digest"
            )
        if call.request.epoch != self._epoch:
            call.cancel(cancelled("stale_epoch", "the account signed in or out"))
        call.ask = call.ask or request.get("ask")
        call.request = call.request._replace(relay=self._origin(request))
        return call

    def _name(self, frozen: Json, package: str) -> str:
        """Only of what this device has announced."""
        catalogue = self._catalogue()
        if "script" in frozen:
            return catalogue.find_skill(frozen["skill"], package)[1]
        found, name = catalogue.find_tool(frozen["tool"], package)
        if name == _READ_SKILL:
            self._check_skill(catalogue, frozen["arguments"])
        elif found.name == OWN:
            raise Ended(
                "unknown_tool", f"{name} is not for a server", "`GET /v1/devices` lists packages."
            )
        return name

    def _check_skill(self, catalogue: Catalogue, arguments: str) -> None:
        with contextlib.suppress(values.InexactValue):  # Admission refuses it.
            match values.parse(arguments.encode()):
                case {"skill": str(ref)} if (
                    self._host.skill(ref).package.name not in catalogue.latest()
                ):
                    raise Ended("unknown_skill", f"there is no skill {ref[:80]}")

    def _answer(self, errand: Errand, request: Json, pending: Receipt) -> Receipt:
        if not pending.view:
            who = self._enrolment.organisation, self._enrolment.account, self._enrolment.id
            binding = authority.Binding(*who, pending.id, pending.request.digest or "")
            try:
                authority.verify(self._enrolment.key, request.get("authority"), binding)
            except Ended as refused:
                return replace(pending, error=refused.error)
        if pending.tool.partition("/")[0] not in self._catalogue().latest():
            gone = cancelled("revoked", "the device no longer serves the package")
            self._core.cancel(self._scope, pending.id, None, gone)
            return self._stored(request) or pending
        given = self._scope, pending.id, request["answer"], None, pending.step
        call = self._core.admission.admit_answer(*given, relayed=True)
        if call.step:
            return self._run(errand, request, call)
        now = self._stored(request) or pending
        is_refused = now.status is Status.PENDING and call.refusal
        return replace(now, error=call.refusal.error) if is_refused and call.refusal else now

    def _run(self, errand: Errand, request: Json, call: Call) -> Receipt:
        if call.request.outside_effects and not call.refusal:
            self._claim(request, call)
        if request.get("progress"):
            call.on_progress = functools.partial(self._on_progress, request["id"])
        errand.call = call
        if errand.cancellation:
            call.cancel(errand.cancellation)
        try:
            return self._core.observe(self._core.flights.run(call))
        finally:
            errand.call = None

    def _claim(self, request: Json, call: Call) -> None:
        """A rollback of this machine undoes its journal, but no outside effect and no claim."""
        position = request["position"]
        mark = self._marks.setdefault(position, secrets.token_hex(16))
        try:
            claim = {"id": request["id"], "position": position, "mark": mark}
            is_first = self._link.ask("POST", "device/claims", claim)["done"]
        except PlugbayError:
            if call.spool:
                call.spool.discard()
            raise
        del self._marks[position]
        if not is_first:
            message = "the server says that this device has begun this call before"
            call.refusal = Ended("device_lost", message, "Check its effects.", Status.UNKNOWN)

    def _origin(self, request: Json) -> str:
        return f"{self._enrolment.id} {request['digest']}"

    def _download(self, upload: str) -> Iterator[bytes]:
        return self._link.download(f"device/documents/{quote(upload)}")

    def _report(self, request: Json, receipt: Json) -> None:
        report = {"id": request["id"], "position": request["position"], "receipt": receipt}
        self._link.ask("POST", "device/reports", report)


def _undeliverable(receipt: Receipt, error: Exception) -> Json:
    """A receipt that the server will never take must not hold its run for ever."""
    if isinstance(error, PlugbayError) and error.code in (*_NOT_THE_CALL, "unknown_call"):
        raise error
    message = f"the call is {receipt.status}, but its receipt cannot be delivered: {error}"
    lost = CallError("receipt_undelivered", message, "The device's journal has it.")
    return receipts.made(Status.UNKNOWN, lost) | {"admitted": True}
