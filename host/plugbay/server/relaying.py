"""The life of a relayed call: requested, answered, cancelled, reported or given up."""

from typing import Any, NamedTuple

from plugbay.calls import CallError, Status
from plugbay.dispatch import views
from plugbay.dispatch.admission import not_pending
from plugbay.errors import PlugbayError
from plugbay.loop.offers import ATTACH
from plugbay.relay import authority, inputs, receipts
from plugbay.relay.documents import Json
from plugbay.server import accounts, allowed, audit, calls, devices, runs
from plugbay.server.accounts import Account
from plugbay.server.calls import Call, Origin
from plugbay.server.devices import Device
from plugbay.server.engine import Reader, Transaction
from plugbay.server.keys import account_of, id_of
from plugbay.server.refusals import RequestError
from plugbay.server.store import Store, now

GRACE_S = 10.0  # For a device to say what became of a cancelled call.
_OFFLINE = CallError("device_offline", "the device did not connect in time, or was removed")
_LOST = CallError(
    "device_lost",
    "the device did not say what became of this call",
    "Its journal has the truth. Unless it was removed, it corrects the call when it connects.",
)
_FORGOTTEN = CallError(
    "device_lost",
    "the device began this call, and its journal no longer has it",
    "It was not run again. Check whether it took effect.",
)


class Wanted(NamedTuple):
    """A call that is ready to be stored."""

    call: Call
    frozen: Json


class Relay:
    def __init__(self, store: Store, patience_s: float) -> None:
        self._store = store
        self._patience_s = patience_s

    def prepare(self, origin: Origin, device: Device, frozen: Json, **options: Any) -> Wanted:
        """Pins the package, and checks that the organisation allows it."""
        store, catalogue = self._store, devices.catalogue(self._store, device)
        if "script" in frozen:
            name = f"{frozen['skill']}/{frozen['script']}"
            package, _ = catalogue.find_skill(frozen["skill"])
        else:
            package, _ = catalogue.find_tool(name := frozen["tool"])
        call = Call(*origin, device.id, tool=name, package=package, digest=inputs.digest(frozen))
        call.documents = frozen.get("documents", [])
        call.request = {"kind": "call", "package": package.digest} | options
        sql = "SELECT uid FROM conversations WHERE key = ?"
        for (uid,) in store.query(sql, call.conversation) if call.conversation else ():
            call.request["uid"] = uid
        if why := self.objection(store, call):
            with store.transaction(device.account) as tx:
                self._audit(tx, call, "call.refused", error=why.code)
            raise PlugbayError(why.code, why.message, why.hint)
        return Wanted(call, frozen)

    def objection(self, reader: Reader, call: Call) -> CallError | None:
        if not accounts.is_valid(reader, call.token):
            return CallError("unauthorized", "the token that made the call has been revoked")
        # A run reads only the skills that it is offered. Another caller could read any.
        if call.run and allowed.is_own(call.package):
            return None
        return allowed.refusal(reader, call.account, call.package)

    def begin(self, tx: Transaction, wanted: Wanted) -> None:
        call = wanted.call
        self._request(tx, call, call.request or {}, self._patience_s)
        calls.insert(self._store, tx, *wanted)
        self._audit(tx, call, "call.requested", input=call.digest)

    def keep(self, tx: Transaction, origin: Origin, documents: list[Json]) -> None:
        """Attachments, as a call that no device runs."""
        call = Call(*origin, "", status=Status.COMPLETED.value, tool=ATTACH, documents=documents)
        calls.insert(self._store, tx, call, None)

    def answer(self, key: str, by: Account, answer: Any, step: int | None) -> None:
        store = self._store
        with store.transaction(account_of(key)) as tx:
            call = calls.find(store, tx, key)
            is_theirs = call and (call.account == by.name or call.needs_approval)
            if not call or not is_theirs or call.status != Status.PENDING:
                raise not_pending(id_of(key))
            pending = receipts.from_json(call.to_json(), call.account, lambda _: iter(()))
            # A view's schema is a device's word, and may take any time to apply. It checks that.
            value = views.checked_answer(pending, answer, step, must_fit=False)
            request = {"kind": "answer", "answer": value, "step": pending.step}
            request["progress"] = bool(call.run)
            goes_on = not call.needs_approval or value["approved"]
            if goes_on and (why := self.objection(tx, call)):
                raise PlugbayError(why.code, why.message, why.hint)
            if call.needs_approval:
                request |= self._decide(tx, call, by, value["approved"])
            else:
                self._audit(tx, call, "call.answered", step=pending.step)
            call.status = Status.RUNNING.value
            self._request(tx, call, request, self._patience_s)
            if not goes_on:
                self._end(
                    tx, call, CallError("denied", f"{by.name} did not approve this call"), True
                )
            self._moved(tx, call)

    def cancel(self, tx: Transaction, call: Call, why: CallError) -> None:
        """It ends now if it cannot be running. Else its device has a little while to end it."""
        if call.status == Status.PENDING or not call.sent:
            self._end(tx, call, why, True)
        elif call.asks != "cancel":
            self._request(tx, call, {"kind": "cancel", "error": vars(why)}, GRACE_S)
        self._moved(tx, call)

    def claim(self, device: Device, call_id: str, position: int, mark: str) -> bool:
        """False if the request has been acted on before, under another mark."""
        with self._store.transaction(device.account) as tx:
            call = self.call_of(tx, device, call_id)
            if call.position != position:
                raise RequestError("unknown_call", f"that request for {call_id} was withdrawn")
            if call.claim is None:
                call.claim, call.claimed_at = mark, _how_far(call.receipt or {})
                calls.update(self._store, tx, call)
        return call.claim == mark

    def call_of(self, reader: Reader, device: Device, call_id: str) -> Call:
        call = calls.find(self._store, reader, f"{device.account}/{call_id}")
        if not call or call.device != device.id:
            raise RequestError("unknown_call", f"this device has no call {call_id}")
        return call

    def report(self, device: Device, call_id: str, position: int, receipt: Json) -> None:
        """What a device's journal says in the end is true, whichever request it answers."""
        is_final = receipt["admitted"] and receipt["status"] != Status.PENDING
        with self._store.transaction(device.account) as tx:
            call = self.call_of(tx, device, call_id)
            is_unsure = call.is_open or not (call.receipt or {}).get("admitted") or call.position
            if not (position == call.position or (is_final and is_unsure)):
                return
            if call.asks == "cancel" and receipt["status"] == Status.PENDING:
                raise RequestError("invalid_request", "a cancelled call cannot be pending")
            if _has_forgotten(call, receipt):
                receipt = receipts.made(Status.UNKNOWN, _FORGOTTEN) | {"admitted": True}
            is_erased = (call.receipt or {}).get("erased")
            was_open, call.status, call.receipt = call.is_open, receipt["status"], receipt
            call.position = call.request = call.deadline = call.claim = None
            self._moved(tx, call, was_open)
            self._audit(tx, call, "call.reported", status=call.status, digest=receipt.get("digest"))
            if is_erased:
                calls.erase(self._store, tx, "key = ?", call.key)

    def give_up(self, tx: Transaction, call: Call) -> None:
        """Its deadline has come, or was brought forward by a removal or a revocation."""
        if call.is_open and call.asks != "cancel" and (why := self.objection(tx, call)):
            return self.cancel(tx, call, why)
        if was_open := call.is_open:
            self._end(tx, call, _OFFLINE, call.status == Status.PENDING or not call.sent)
        call.deadline = None
        return self._moved(tx, call, was_open)

    def _end(self, tx: Transaction, call: Call, why: CallError, is_idle: bool) -> None:
        """Without its device, which is told later if it has the call."""
        earlier = call.receipt or {}
        is_sure = is_idle and not earlier.get("connected")
        ending = receipts.made(*(Status.CANCELLED, why) if is_sure else (Status.UNKNOWN, _LOST))
        call.status = ending["status"]
        call.receipt = ending | {"digest": earlier.get("digest"), "step": earlier.get("step", 0)}
        if is_idle and not earlier:
            call.position = call.request = None
        elif call.asks != "cancel":
            self._request(tx, call, {"kind": "cancel", "error": vars(why)}, 0)
        call.deadline = None
        self._audit(tx, call, "call.ended", status=call.status, error=ending["error"]["code"])

    def _decide(self, tx: Transaction, call: Call, by: Account, approved: bool) -> Json:
        if "approver" not in by.roles and (approved or call.account != by.name):
            hint = "One of them can run `plugbay cloud approvals`."
            raise RequestError(
                "forbidden", f"only an approver of {by.organisation} can approve", hint
            )
        digest = (call.receipt or {}).get("digest") or ""
        action = "call.approved" if approved else "call.denied"
        self._audit(tx, call, action, by=by.name, digest=digest, input=call.digest)
        binding = authority.Binding(by.organisation, call.account, call.device, call.id, digest)
        return {"authority": authority.sign(self._store.signing_key, binding)} if approved else {}

    def _request(self, tx: Transaction, call: Call, request: Json, patience_s: float) -> None:
        sql = "UPDATE devices SET position = position + 1 WHERE id = ? RETURNING position, removed"
        [(call.position, removed)] = tx.query(sql, call.device)
        call.request, call.deadline = request, now(0 if removed else patience_s)
        topic = f"device {call.device}"  # Another process marks it as sent before it sends it.
        call.sent = request["kind"] == "cancel" or self._store.hub.has(topic)
        tx.notify(topic)

    def _moved(self, tx: Transaction, call: Call, is_news: bool = True) -> None:
        calls.update(self._store, tx, call)
        tx.notify(f"call {call.key}")
        if call.run and is_news:
            runs.wake(tx, call.run)

    def _audit(self, tx: Transaction, call: Call, action: str, **details: Any) -> None:
        what = {"call": call.id, "tool": call.tool, "package": call.package.digest}
        where = {"device": call.device, "run": call.run and id_of(call.run)}
        audit.record(self._store, tx, call.account, action, **what, **where, **details)


def _has_forgotten(call: Call, reported: Json) -> bool:
    """A journal that has acted on a request has, ever after, got further than it was before."""
    if call.claimed_at is None or reported["status"] == Status.UNKNOWN:
        return False
    return _how_far(reported) <= call.claimed_at


def _how_far(receipt: Json) -> int:
    passed = receipt.get("admitted"), receipt.get("approved")
    return sum(map(bool, passed)) + len(receipt.get("answers", ()))
