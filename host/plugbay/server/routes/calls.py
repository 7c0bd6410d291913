"""Calls that a client has relayed to a device, with no model."""

import time

import orjson

from plugbay.calls import CallError, Status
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
    if _repeats(visit, store, key, frozen):
        return False
    if not (device := devices.choose(store, visit.owner, asked.get("device"))):
        raise RequestError("unknown_device", "the account has no device", "Run `plugbay connect`.")
    visit.count_storage(asked.get("conversation"))
    origin = Origin(key, _conversation(visit), None, visit.token_id)
    wanted = visit.services.relay.prepare(origin, device, frozen, timeout=asked.get("timeout"))
    with store.transaction(visit.owner) as tx:
        if _repeats(visit, tx, key, frozen, replacing=True):
            return False
        visit.services.relay.begin(tx, wanted)
    return True


def _conversation(visit: Visit) -> str | None:
    return f"{visit.owner}/{visit.body['conversation']}" if "conversation" in visit.body else None


def _frozen(visit: Visit) -> Json:
    asked = visit.body
    entries = uploads.described(
        visit.store, visit.owner, asked.get("documents", []), _conversation(visit)
    )
    if "script" not in asked:
        return inputs.of(
            Order(asked["tool"], asked.get("arguments", {}), (), asked.get("records")), entries
        )
    stdin = (
        None if asked.get("stdin", "") is None else uploads.decoded(asked.get("stdin", ""), "stdin")
    )
    script = asked["script"], stdin, asked.get("by_model", False)
    return inputs.of(Order(asked["skill"], asked.get("args", []), (), None, None, *script), entries)


def _repeats(visit: Visit, reader: Reader, key: str, frozen: Json, replacing: bool = False) -> bool:
    if not (first := calls.find(visit.store, reader, key)):
        return False
    if first.was_refused:
        if replacing:
            calls.erase(visit.store, reader, "key = ?", key)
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
    while True:
        if not is_new or not wait_s:
            status, size = await visit.glance(_status, visit, key)
            if (
                status != Status.RUNNING
                or time.monotonic() >= deadline
                or visit.store.hub.is_closed
            ):
                break
        is_new, left_s = False, min(deadline - time.monotonic(), responses.KEEP_ALIVE_S)
        await waiter.wait(left_s)

    def shown() -> bytes:
        return orjson.dumps(_get(visit, visit.store, key).to_json() | more)

    return await (visit.glance(shown) if size <= SMALL else visit.offload(shown))


def _status(visit: Visit, key: str) -> tuple[str, int]:
    sql = "SELECT status, LENGTH(sealed) FROM calls WHERE key = ?"
    for status, size in visit.store.query(sql, key):
        return status, size
    raise _unknown(key)


def _get(visit: Visit, reader: Reader, key: str) -> Call:
    if not (call := calls.find(visit.store, reader, key)):
        raise _unknown(key)
    return call


def _unknown(key: str) -> RequestError:
    return RequestError("unknown_call", f"there is no call {id_of(key)}")
