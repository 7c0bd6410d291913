"""The life of a relayed call: requested, answered, cancelled, reported or given up."""

from typing import Any, NamedTuple

import orjson

from plugbay.calls import CallError, Status
from plugbay.dispatch import views
from plugbay.dispatch.admission import not_pending
from plugbay.loop.catalogue import Version
from plugbay.relay import authority, inputs, receipts
from plugbay.relay.documents import Json
from plugbay.server import allowed, calls, devices, runs
from plugbay.server.accounts import Account
from plugbay.server.calls import Call
from plugbay.server.devices import Device
from plugbay.server.engine import Transaction
from plugbay.server.refusals import RequestError
from plugbay.server.store import Store, now

GRACE_S = 10.0  # For a device to say what became of a cancelled call.
_LOST = CallError(
    "device_lost",
    "the device did not say what became of this call",
    "Its journal has the truth, and the call is corrected when it connects.",
)


class Wanted(NamedTuple):
    """A call that is ready to be stored."""

    call: Call
    frozen: Json


class Relay:
    def __init__(self, store: Store, patience_s: float) -> None:
        self._store = store
        self._patience_s = patience_s

    def prepare(
        self, key: str, device: Device, frozen: Json, conversation: str | None, **options: Any
    ) -> Wanted:
        """Pins the package, and checks that the organisation allows it."""
        store, catalogue = self._store, devices.catalogue(self._store, device)
        if "script" in frozen:
            name = f"{frozen['skill']}/{frozen['script']}"
            package, _ = catalogue.find_skill(frozen["skill"])
        else:
            package, _ = catalogue.find_tool(name := frozen["tool"])
        if refusal := allowed.refusal(store, device.account, package):
            with store.transaction(device.account) as tx:
                store.audit(tx, device.account, "call.refused", tool=name, package=package.digest)
            raise refusal
        digest = inputs.digest(frozen)
        request = {"kind": "call", "package": package.digest} | options
        where = conversation, None, device.id, now(), Status.RUNNING.value, None, False, None
        given = frozen.get("documents", [])
        return Wanted(Call(key, *where, name, package, digest, given, request), frozen)

    def begin(self, tx: Transaction, wanted: Wanted) -> None:
        call = wanted.call
        self._request(tx, call, call.request or {}, self._patience_s)
        calls.insert(self._store, tx, *wanted)
        self._audit(tx, call, "call.requested", input=call.digest)

    def keep(self, tx: Transaction, key: str, conversation: str, documents: list[Json]) -> None:
        """Attachments, as a call that no device runs."""
        where = conversation, None, "", now(), Status.COMPLETED.value, None, False, None
        call = Call(key, *where, "plugbay/attach", Version("plugbay", None, ""), "", documents)
        calls.insert(self._store, tx, call, None)

    def answer(self, key: str, by: Account, answer: Any, step: int | None) -> None:
        store = self._store
        with store.transaction(key.partition("/")[0]) as tx:
            call = calls.find(store, tx, key)
            if not call or call.status != Status.PENDING:
                raise not_pending(key.partition("/")[2])
            if call.account != by.name and not call.needs_approval:
                raise not_pending(key.partition("/")[2])
            pending = receipts.from_json(call.to_json(), call.account, lambda _: iter(()))
            value = views.checked_answer(pending, answer, step)
            request = {"kind": "answer", "answer": value, "step": pending.step}
            request["progress"] = bool(call.run)
            goes_on = not call.needs_approval or value["approved"]
            if goes_on and (refusal := allowed.refusal(tx, call.account, call.package)):
                raise refusal
            if call.needs_approval:
                request |= self._decide(tx, call, by, value["approved"])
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
        elif (call.request or {}).get("kind") != "cancel":
            self._request(tx, call, {"kind": "cancel", "error": vars(why)}, GRACE_S)
        self._moved(tx, call)

    def report(self, device: Device, call_id: str, position: int, receipt: Json) -> None:
        """What a device's journal says in the end is true, whichever request it answers."""
        is_final = receipt["admitted"] and receipt["status"] != Status.PENDING
        with self._store.transaction(device.account) as tx:
            call = calls.find(self._store, tx, f"{device.account}/{call_id}")
            if not call or call.device != device.id:
                raise RequestError("unknown_call", f"this device has no call {call_id}")
            if call.position is None or not (is_final or position == call.position):
                return
            is_cancelled = (call.request or {})["kind"] == "cancel"
            if is_cancelled and receipt["status"] == Status.PENDING:
                raise RequestError("invalid_request", "a cancelled call cannot be pending")
            is_erased = (call.receipt or {}).get("erased")
            was_open, call.status, call.receipt = call.is_open, receipt["status"], receipt
            call.position = call.request = call.deadline = None
            self._audit(tx, call, "call.reported", status=call.status, digest=receipt.get("digest"))
            self._moved(tx, call, was_open)
            if is_erased:
                calls.erase(self._store, tx, "key = ?", call.key)

    def requests(self, device: Device, after: int, most: int) -> list[tuple[int, bytes]]:
        """The next that the device has yet to answer, with their positions."""
        where = f"device = ? AND position > ? ORDER BY position LIMIT {most}"
        while True:
            due = calls.select(self._store, self._store, where, device.id, after)
            if all(call.sent for call in due):
                return [(call.position or 0, self._as_sent(call)) for call in due]
            with self._store.transaction(device.account) as tx:
                for call in calls.select(self._store, tx, where, device.id, after):
                    self._release(tx, call)

    def sweep(self) -> None:
        """Give up the calls whose devices have been silent too long, or are gone."""
        where = "deadline < ? ORDER BY deadline LIMIT 100"
        while overdue := self._store.query(f"SELECT key FROM calls WHERE {where}", now()):
            for (key,) in overdue:
                with self._store.transaction(key.partition("/")[0]) as tx:
                    for call in calls.select(self._store, tx, f"key = ? AND {where}", key, now()):
                        self._give_up(tx, call)

    def _give_up(self, tx: Transaction, call: Call) -> None:
        if was_open := call.is_open:
            is_idle = call.status == Status.PENDING or not call.sent
            gone = CallError("device_offline", "the device did not connect in time, or was removed")
            self._end(tx, call, gone, is_idle)
        call.deadline = None
        self._moved(tx, call, was_open)

    def _release(self, tx: Transaction, call: Call) -> None:
        """The allow-list may have changed while it waited for its device."""
        if call.sent:
            return
        if call.is_open and (refusal := allowed.refusal(tx, call.account, call.package)):
            self.cancel(tx, call, CallError(refusal.code, refusal.message, refusal.hint))
        else:
            call.sent = True
            calls.update(self._store, tx, call)

    def _end(self, tx: Transaction, call: Call, why: CallError, is_idle: bool) -> None:
        """Without its device, which is told later if it has the call."""
        earlier, request = call.receipt or {}, call.request or {}
        is_sure = is_idle and not earlier.get("connected")
        ending = receipts.made(*(Status.CANCELLED, why) if is_sure else (Status.UNKNOWN, _LOST))
        call.status = ending["status"]
        call.receipt = ending | {"digest": earlier.get("digest"), "step": earlier.get("step", 0)}
        if is_idle and not earlier:
            call.position = call.request = None
        elif request.get("kind") != "cancel":
            self._request(tx, call, {"kind": "cancel", "error": vars(why)}, 0)
        call.deadline = None
        self._audit(tx, call, "call.ended", status=call.status, error=why.code)

    def _decide(self, tx: Transaction, call: Call, by: Account, approved: bool) -> Json:
        if "approver" not in by.roles and (approved or call.account != by.name):
            hint = "One of them can run `plugbay cloud approvals`."
            raise RequestError(
                "forbidden", f"only an approver of {by.organisation} can approve", hint
            )
        digest = (call.receipt or {}).get("digest") or ""
        self._audit(
            tx, call, "call.approved" if approved else "call.denied", by=by.name, digest=digest
        )
        binding = authority.Binding(by.organisation, call.account, call.device, call.id, digest)
        return {"authority": authority.sign(self._store.signing_key, binding)} if approved else {}

    def _request(self, tx: Transaction, call: Call, request: Json, patience_s: float) -> None:
        sql = """UPDATE devices SET position = position + 1 WHERE id = ?
            RETURNING position, stream, removed"""
        [(call.position, stream, removed)] = tx.query(sql, call.device)
        call.request, call.deadline = request, now(0 if removed else patience_s)
        call.sent = request["kind"] == "cancel" or bool(stream and not removed)
        tx.notify(f"device {call.device}")

    def _moved(self, tx: Transaction, call: Call, is_news: bool = True) -> None:
        calls.update(self._store, tx, call)
        tx.notify(f"call {call.key}")
        if call.run and is_news:
            runs.wake(tx, call.run)

    def _as_sent(self, call: Call) -> bytes:
        request = {"id": call.id, "position": call.position, "digest": call.digest}
        request |= call.request or {}
        request["conversation"] = call.conversation and call.conversation.partition("/")[2]
        frozen = calls.frozen_input(self._store, call.key) if request["kind"] == "call" else None
        return orjson.dumps(request | {"input": frozen})

    def _audit(self, tx: Transaction, call: Call, action: str, **details: Any) -> None:
        what = {"call": call.id, "tool": call.tool, "package": call.package.digest}
        where = {"device": call.device, "run": call.run and call.run.partition("/")[2]}
        self._store.audit(tx, call.account, action, **what, **where, **details)
