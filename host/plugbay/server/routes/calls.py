"""Calls that a client has relayed to a device, with no model."""

import time

import orjson

from plugbay.calls import CallError, Status
from plugbay.dispatch.inputs import check_record_limits
from plugbay.loop.ids import new_id
from plugbay.loop.orders import Order
from plugbay.relay import inputs
from plugbay.relay.documents import Json
from plugbay.server import calls, devices, responses, uploads
from plugbay.server.calls import Call, Origin
from plugbay.server.endpoints import SMALL, Visit, endpoint
from plugbay.server.engine import Reader
from plugbay.server.hub import Waiter
from plugbay.server.keys import id_of
from plugbay.server.refusals import RequestError

_WAIT = {"wait": "Seconds, up to 50, to wait while the call is running."}


@endpoint("POST /v1/calls", "Call", takes="NewCall", query=_WAIT)
async def make_call(visit: Visit) -> bytes:
    """Call a tool, or run a script, on a device. The same id again gives the same call."""
    key, wait_s = f"{visit.owner}/{visit.body.get('id') or new_id('relay')}", _wait_s(visit, 30)
    with visit.store.hub.listening(f"call {key}", waiter := Waiter()):
        is_new = await visit.offload(_begin, visit, key)
        return await _settled(visit, key, waiter, wait_s, is_new, {"replayed": not is_new})


@endpoint("GET /v1/calls/{id}", "Call", query=_WAIT)
async def get_call(visit: Visit) -> bytes:
    """A call as it stands, with its receipt if it has one."""
    with visit.store.hub.listening(f"call {visit.key()}", waiter := Waiter()):
        return await _settled(visit, visit.key(), waiter, _wait_s(visit, 0), False, {})


@endpoint("POST /v1/calls/{id}/answer", "Call", takes="Answer", query=_WAIT)
async def answer_call(visit: Visit) -> bytes:
    """Answer a pending call's view, deny it, or as an approver approve it. Its run goes on.

    An answer that does not fit the view leaves the call pending, with the error `invalid_answer`.
    """
    key, wait_s, step = visit.key(), _wait_s(visit, 30), visit.body.get("step")
    with visit.store.hub.listening(f"call {key}", waiter := Waiter()):
        answer = key, visit.account, visit.body["answer"], step
        await visit.offload(visit.services.relay.answer, *answer)
        return await _settled(visit, key, waiter, wait_s, False, {})


@endpoint("POST /v1/calls/{id}/cancel", "Outcome")
def cancel_call(visit: Visit) -> Json:
    """Cancel a call. `done` is false if it had already ended."""
    with visit.store.transaction(visit.owner) as tx:
        if is_open := (call := _get(visit, tx, visit.key())).is_open:
            visit.services.relay.cancel(tx, call, CallError("cancelled", "the call was cancelled"))
    return {"done": is_open}


def _wait_s(visit: Visit, default: int) -> int:
    return visit.number("wait", default, 50)


def _begin(visit: Visit, key: str) -> bool:
    """False if it repeats an earlier call, whatever is installed or allowed by now."""
    store, asked, frozen = visit.store, visit.body, _frozen(visit)
    if _repeats(calls.find(store, store, key), frozen):
        return False
    if not (device := devices.choose(store, visit.owner, asked.get("device"))):
        raise RequestError("unknown_device", "the account has no device", "Run `plugbay connect`.")
    origin = Origin(key, _conversation(visit), None, visit.token_id)
    wanted = visit.services.relay.prepare(origin, device, frozen, timeout=asked.get("timeout"))
    with store.transaction(visit.owner) as tx:
        if _repeats(first := calls.find(store, tx, key), frozen):
            return False
        if first:
            calls.erase(store, tx, "key = ?", key)
        visit.services.relay.begin(tx, wanted)
        visit.check_room(tx)
    return True


def _conversation(visit: Visit) -> str | None:
    return f"{visit.owner}/{visit.body['conversation']}" if "conversation" in visit.body else None


def _frozen(visit: Visit) -> Json:
    asked = visit.body
    entries = _described(visit, asked.get("documents", []))
    if "script" in asked:
        text = asked.get("stdin", "")
        stdin = None if text is None else uploads.decoded(text, "stdin")
        script = asked["script"], stdin, asked.get("by_model", False)
        order = Order(asked["skill"], asked.get("args", []), (), None, None, *script)
        return inputs.of(order, entries)
    frozen = inputs.of(Order(asked["tool"], asked.get("arguments", {})), entries)
    match asked.get("records"):
        case {"upload": upload}:
            [frozen["record_lines"]] = _described(visit, [{"name": "records", "upload": upload}])
            check_record_limits(0, frozen["record_lines"]["size"])
        case list(records):
            frozen["records"] = _written(records)
    return frozen


def _written(records: list[Json]) -> orjson.Fragment:
    """Once, for both the digest and the database."""
    return orjson.Fragment(orjson.dumps(records))


def _described(visit: Visit, entries: list[Json]) -> list[Json]:
    return uploads.described(visit.store, visit.owner, entries, _conversation(visit))


def _repeats(first: Call | None, frozen: Json) -> bool:
    if not first or first.was_refused:
        return False
    if first.digest != inputs.digest(frozen):
        message = f"the call id {first.id!r} was already used for another call, to {first.tool}"
        raise RequestError("call_conflict", message, "Use a new id, or repeat that call exactly.")
    return True


async def _settled(
    visit: Visit, key: str, waiter: Waiter, wait_s: int, is_new: bool, more: Json
) -> bytes:
    """Waiting for a device holds a task, and no thread."""
    deadline = time.monotonic() + wait_s
    if is_new and wait_s:
        await waiter.wait(min(wait_s, responses.KEEP_ALIVE_S))
    while True:
        if not (found := await visit.glance(calls.glimpse, visit.store, key, SMALL)):
            raise _unknown(key)
        (status, call), left_s = found, deadline - time.monotonic()
        if status != Status.RUNNING or left_s <= 0 or visit.store.hub.is_closed:
            break
        await waiter.wait(min(left_s, responses.KEEP_ALIVE_S))

    def shown() -> bytes:
        return orjson.dumps((call or _get(visit, visit.store, key)).to_json() | more)

    return shown() if call else await visit.offload(shown)


def _get(visit: Visit, reader: Reader, key: str) -> Call:
    if not (call := calls.find(visit.store, reader, key)):
        raise _unknown(key)
    return call


def _unknown(key: str) -> RequestError:
    return RequestError("unknown_call", f"there is no call {id_of(key)}")
