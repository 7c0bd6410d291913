"""Getting stored requests to their devices, and giving up those that wait too long."""

import logging

import orjson

from plugbay.errors import JournalError
from plugbay.server import calls
from plugbay.server.calls import Call
from plugbay.server.devices import Device
from plugbay.server.keys import account_of, id_of
from plugbay.server.relaying import Relay
from plugbay.server.store import Store, now

_PAGE = 100
_DUE = "device = ? AND position > ? ORDER BY position LIMIT ?"
_log = logging.getLogger("plugbay.server")


def review(store: Store, relay: Relay, device: Device) -> None:
    """The allow-list may have changed while the device was away."""
    after: int | None = 0
    while after is not None:
        with store.transaction(device.account) as tx:
            due = calls.select(store, tx, _DUE, device.id, after, _PAGE)
            after = due[-1].position if due else None
            for call in due:
                if call.is_open and (why := relay.objection(tx, call)):
                    relay.cancel(tx, call, why)


def requests(store: Store, device: Device, after: int, most: int) -> list[tuple[int, bytes]]:
    """The next that the device has yet to answer, with their positions."""
    due = calls.select(store, store, _DUE, device.id, after, most)
    if not all(call.sent for call in due):
        with store.transaction(device.account) as tx:
            for call in (due := calls.select(store, tx, _DUE, device.id, after, most)):
                tx.write("UPDATE calls SET sent = ? WHERE key = ?", True, call.key)
    return [
        as_sent(call, calls.frozen_input(store, call.key) if call.asks == "call" else None)
        for call in due
    ]


def sweep(store: Store, relay: Relay) -> None:
    where = f"deadline < ? ORDER BY deadline LIMIT {_PAGE}"
    while overdue := store.query(f"SELECT key FROM calls WHERE {where}", now()):
        for (key,) in overdue:
            with store.transaction(account_of(key)) as tx:
                try:
                    found = calls.select(store, tx, f"key = ? AND {where}", key, now())
                except JournalError as error:  # One damaged row must not hold up the others.
                    _log.error("%s", error)
                    tx.write("UPDATE calls SET deadline = NULL WHERE key = ?", key)
                    continue
                for call in found:
                    relay.give_up(tx, call)


def as_sent(call: Call, frozen: bytes | None) -> tuple[int, bytes]:
    """Its request's position and JSON."""
    request = {"id": call.id, "position": call.position, "digest": call.digest}
    request |= call.request or {}
    request["conversation"] = call.conversation and id_of(call.conversation)
    given = orjson.Fragment(frozen) if frozen and call.asks == "call" else None
    return call.position or 0, orjson.dumps(request | {"input": given})
