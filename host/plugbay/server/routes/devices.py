"""Enrolling devices, and what a device does with its own token."""

import contextlib
import secrets
import time
from collections.abc import AsyncIterator

from plugbay.errors import JournalError
from plugbay.relay.documents import Json
from plugbay.server import accounts, allowed, calls, delivery, devices, uploads
from plugbay.server.endpoints import SMALL, Visit, endpoint
from plugbay.server.hub import Waiter
from plugbay.server.refusals import RequestError
from plugbay.server.responses import EVENTS, KEEP_ALIVE, KEEP_ALIVE_S, Stream, event
from plugbay.server.schema import OPEN

_BATCH = 16
_PROGRESS_CHARS = 500


@endpoint("POST /v1/devices", "Enrolment", takes="NewDevice")
def enrol_device(visit: Visit) -> Json:
    """Enrol a device. Its token lasts as long as the one that enrolled it."""
    if not visit.body["name"].isprintable():
        raise RequestError("invalid_request", "a device's name is printable text")
    device, token = devices.enrol(visit.store, visit.owner, visit.token_id, visit.body["name"])
    key = visit.store.signing_key.public_key().public_bytes_raw().hex()
    who = {"account": visit.owner, "organisation": visit.account.organisation}
    return {"id": device, "token": token, "key": key} | who


@endpoint("GET /v1/devices", "Devices")
def list_devices(visit: Visit) -> Json:
    """The account's devices, with the packages that each has announced."""
    listed = devices.of_account(visit.store, visit.owner)
    return {"devices": [each.to_json() | _packages(visit, each) for each in listed]}


@endpoint("DELETE /v1/devices/{id}", "Outcome")
def remove_device(visit: Visit) -> Json:
    """Refuse a device's token from now on, and end its calls."""
    with visit.store.transaction(visit.owner) as tx:
        devices.remove(
            visit.store, tx, visit.owner, devices.find(tx, visit.owner, visit.name("id")).id
        )
    return {"done": True}


@endpoint("PUT /v1/device/catalogue", "Packages", takes="Catalogue", who="device")
def announce(visit: Visit) -> Json:
    """Say which packages, tools and skills this device serves, and learn which are allowed."""
    devices.announce(visit.store, visit.device, visit.body)
    return _packages(visit, devices.find(visit.store, visit.owner, visit.device.id))


@endpoint("GET /v1/device/requests", EVENTS, who="device")
async def receive_requests(visit: Visit) -> Stream:
    """A `request` (Request) for each that has no report yet, and then for each new one."""
    stream = secrets.token_hex(8)
    await visit.offload(delivery.review, visit.store, visit.services.relay, visit.device)
    await visit.offload(devices.mark, visit.store, visit.device, stream, True)
    return Stream(EVENTS, _requests(visit, stream))


@endpoint("POST /v1/device/reports", "Outcome", takes="Report", who="device")
def report(visit: Visit) -> Json:
    """Answer a request with its call's receipt, which is durable once this returns."""
    call, position, receipt = (visit.body[part] for part in ("id", "position", "receipt"))
    if "documents" in receipt:
        receipt["documents"] = uploads.described(visit.store, visit.owner, receipt["documents"])
    for name in {"stdout_base64", "stderr_base64"} & receipt.keys():
        uploads.decoded(receipt[name], name)
    if visit.size > SMALL:  # A small one always fits, so that a call can always end.
        visit.check_room(visit.store, visit.size)
    visit.services.relay.report(visit.device, call, int(position), receipt)
    return {"done": True}


@endpoint("POST /v1/device/claims", "Outcome", takes="Claim", who="device")
def claim(visit: Visit) -> Json:
    """Say that a request is about to have outside effects. `done` is false if it may have had."""
    call, position, mark = (visit.body[part] for part in ("id", "position", "mark"))
    return {"done": visit.services.relay.claim(visit.device, call, position, mark)}


@endpoint("GET /v1/device/pending", "Pending", who="device")
def list_pending(visit: Visit) -> Json:
    """Its calls that wait for a person. If one ends on the device, it reports it at position 0."""
    where = f"account = ? AND {OPEN} AND status = 'pending' AND device = ?"
    found = (
        call.to_json()
        for call in calls.select(visit.store, visit.store, where, visit.owner, visit.device.id)
    )
    return {
        "calls": [
            {"id": c["id"], "digest": c["input_digest"], "conversation": c["conversation"]}
            for c in found
        ]
    }


@endpoint("POST /v1/device/progress", "Outcome", takes="Progress", who="device")
def report_progress(visit: Visit) -> Json:
    """Pass a running call's progress on to those who watch its run."""
    call = visit.services.relay.call_of(visit.store, visit.device, visit.body["id"])
    if call.run and call.is_open:
        said = {
            "text": visit.body["message"][:_PROGRESS_CHARS],
            "fraction": visit.body.get("fraction"),
        }
        visit.store.tell_watchers(call.run, {"kind": "progress", "call_id": call.id} | said)
    return {"done": call.is_open}


def _packages(visit: Visit, device: devices.Device) -> Json:
    items = set(allowed.listed(visit.store, accounts.find(visit.store, visit.owner).organisation))
    packages = devices.catalogue(visit.store, device).packages
    return {
        "packages": [each._asdict() | {"allowed": allowed.has(items, each)} for each in packages]
    }


async def _requests(visit: Visit, stream: str) -> AsyncIterator[bytes]:
    store, device, after, marked = visit.store, visit.device, 0, time.monotonic()
    try:
        with store.hub.listening(f"device {device.id}", waiter := Waiter()):
            yield KEEP_ALIVE
            while not store.hub.is_closed:
                if (due := await _due(visit, after)) is None:
                    return
                if due:
                    after = due[-1][0]
                    yield b"".join(event("request", text) for _, text in due)
                if len(due) < _BATCH and not await waiter.wait(KEEP_ALIVE_S):
                    yield KEEP_ALIVE
                if time.monotonic() > marked + devices.SEEN_EVERY_S:
                    marked = time.monotonic()
                    await visit.offload(devices.mark, store, device, stream, True)
    finally:
        with contextlib.suppress(JournalError):
            await visit.offload(devices.mark, store, device, stream, False)


async def _due(visit: Visit, after: int) -> list[tuple[int, bytes]] | None:
    """None once the device has been removed."""
    store, device = visit.store, visit.device
    due = await visit.glance(calls.light_requests, store, device.id, after, _BATCH, SMALL)
    if due is None:
        return None
    if all(due):
        return [delivery.as_sent(*each) for each in due if each]
    return await visit.offload(delivery.requests, store, device, after, len(due))
