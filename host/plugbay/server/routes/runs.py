"""Runs and conversations."""

import time
from collections.abc import AsyncIterator

from plugbay.journal.transcripts import Entry
from plugbay.loop import messages
from plugbay.relay.documents import Json
from plugbay.server import accounts, conversations, runs
from plugbay.server.endpoints import Visit, endpoint
from plugbay.server.hub import Waiter
from plugbay.server.refusals import RequestError
from plugbay.server.responses import EVENTS, KEEP_ALIVE, KEEP_ALIVE_S, Stream, event
from plugbay.server.runs import Run

_PAGE = 200
_MAKING_WAY_S = 30


@endpoint("POST /v1/runs", "Run", takes="NewRun")
async def begin_run(visit: Visit) -> Json:
    """Send a message, and begin a run. A run that waited for a person is stopped first.

    With no `text`, the model is asked again. The same id again gives the same run.
    """
    deadline = time.monotonic() + _MAKING_WAY_S
    given = visit.services, visit.owner, visit.token_id, visit.body
    while time.monotonic() < deadline:
        run, is_it = await visit.offload(conversations.begin, *given)
        if is_it:
            return await visit.offload(conversations.shown_run, visit.store, run)
        with visit.store.hub.listening(f"run {run.key}", waiter := Waiter()):
            last = await visit.glance(runs.find, visit.store, visit.store, run.key)
            if last and last.ended is None:
                await waiter.wait(deadline - time.monotonic())
    raise RequestError("conversation_busy", "its last run is still stopping", "Try again.")


@endpoint("GET /v1/runs/{id}", "Run")
def get_run(visit: Visit) -> Json:
    """A run as it stands, with what it has cost."""
    return conversations.shown_run(visit.store, runs.get(visit.store, visit.store, visit.key()))


@endpoint("GET /v1/runs/{id}/events", EVENTS, query={"from": "The id of the first event to send."})
async def watch_run(visit: Visit) -> Stream:
    """Watch a run from its start, from `from`, or from after `Last-Event-ID`, until it ends.

    Each event is an Event. All but `text` and `progress` are stored, and have ids.
    """
    run = await visit.glance(runs.get, visit.store, visit.store, visit.key())
    last = visit.request.headers.get("last-event-id")
    start = visit.number("from", 0, 2**53, last) + bool(last)
    return Stream(EVENTS, _events(visit, run, max(start, run.began)))


@endpoint("POST /v1/runs/{id}/stop", "Outcome")
def stop_run(visit: Visit) -> Json:
    """Stop a run, and cancel its call. `done` is false if it had already ended."""
    with visit.store.transaction(visit.owner) as tx:
        if is_open := (run := runs.get(visit.store, tx, visit.key())).ended is None:
            conversations.stop(visit.services, tx, run)
    return {"done": is_open}


@endpoint("POST /v1/runs/{id}/messages", "Outcome", takes="Posted")
def post_message(visit: Visit) -> Json:
    """Steer a run, or follow it up. `done` is false unless it is running."""
    text = messages.checked(visit.body["text"])
    with visit.store.transaction(visit.owner) as tx:
        run = runs.get(visit.store, tx, visit.key())
        if is_running := run.status == "running" and not run.stopping:
            runs.post(visit.store, tx, run, text, visit.body.get("steers", True))
            visit.check_room(tx)
    return {"done": is_running}


@endpoint("GET /v1/conversations", "Conversations", query={"limit": "Up to 10,000. Default 50."})
def list_conversations(visit: Visit) -> Json:
    """The most recently begun first."""
    limit = visit.number("limit", 50, 10_000)
    return {"conversations": conversations.listed(visit.store, visit.owner, limit)}


@endpoint("GET /v1/conversations/{id}", "Conversation")
def get_conversation(visit: Visit) -> Json:
    """Its messages, and the documents that its calls made."""
    return conversations.shown(visit.store, visit.key())


@endpoint("GET /v1/conversations/{id}/run", "Run")
def get_last_run(visit: Visit) -> Json:
    """Its last run."""
    return conversations.shown_run(
        visit.store, conversations.get(visit.store, visit.store, visit.key())
    )


@endpoint("DELETE /v1/conversations/{id}", "Outcome")
def erase_conversation(visit: Visit) -> Json:
    """Erase its messages, runs, calls and documents. Its run must have ended."""
    conversations.erase(visit.store, visit.key())
    visit.store.engine.compact()
    return {"done": True}


async def _events(visit: Visit, run: Run, seq: int) -> AsyncIterator[bytes]:
    news: list[bytes] = []
    with visit.store.hub.listening(f"run {run.key}", waiter := Waiter()):
        while not visit.store.hub.is_closed:
            text, seq, is_last, has_more = await visit.offload(_page, visit, run, seq, news)
            yield text or KEEP_ALIVE
            if is_last:
                return
            news = [] if has_more else await waiter.wait(KEEP_ALIVE_S)


def _page(visit: Visit, run: Run, seq: int, news: list[bytes]) -> tuple[bytes, int, bool, bool]:
    """What is new, the next entry's number, whether the stream ends, and whether more waits."""
    store = visit.store
    found = runs.entries(store, store, run, seq, _PAGE)
    now = runs.find(store, store, run.key)  # After the entries, so none of a later run gets by.
    if not now or now.uid != run.uid or not accounts.is_valid(store, visit.token_id):
        return b"", seq, True, False
    stored = found if now.ended is None else found[: max(now.ended + 1 - seq, 0)]
    told = [store.open("news", run.key, each) for each in news if each]
    parts = [_passing(each) for each in told if each.get("before", seq) == seq]
    for entry in stored:
        shown, seq = _shown(entry), seq + 1
        parts.append(event(shown["kind"], shown, seq - 1))
        parts += [_passing(each) for each in told if each.get("before") == seq]
    is_last = now.ended is not None and seq > now.ended
    return b"".join(parts), seq, is_last, len(found) == _PAGE


def _passing(news: Json) -> bytes:
    return event(news["kind"], {key: value for key, value in news.items() if key != "before"})


def _shown(entry: Entry) -> Json:
    match entry:
        case {"message": {"role": "tool"} as said}:
            outcome = {"call_id": said["call_id"], "is_error": said["is_error"]}
            return {
                "kind": "result",
                "text": said["text"],
                "call_status": entry.get("status"),
            } | outcome
        case {"message": {"role": "user"} as said}:
            return {"kind": "message", "text": said["text"]}
        case {"message": said}:
            asked = [{key: c[key] for key in ("id", "name", "arguments")} for c in said["calls"]]
            return {"kind": "reply", "text": said["text"], "calls": asked}
        case {"call": call}:
            return {"kind": "call", "text": "", "call": call}
        case {"summary": summary}:
            return {"kind": "compacted", "text": summary}
    return {"kind": "turn", "status": entry["end"]} | conversations.turn(entry)
