"""Beginning, stopping, showing and erasing a server's conversations and their runs."""

import contextlib
import functools
import hashlib
import os
from datetime import datetime, timedelta

from plugbay.calls import CallError
from plugbay.dispatch.inputs import canonical
from plugbay.journal.transcripts import Entry
from plugbay.loop import messages
from plugbay.loop.history import History
from plugbay.loop.ids import new_conversation_id, new_id
from plugbay.relay import documents
from plugbay.relay.documents import Json
from plugbay.server import accounts, audit, calls, credits, devices, runs, uploads
from plugbay.server.calls import Origin
from plugbay.server.engine import Reader, Transaction
from plugbay.server.keys import account_of, id_of
from plugbay.server.refusals import RequestError
from plugbay.server.runs import Options, Run
from plugbay.server.schema import OPEN
from plugbay.server.services import Services
from plugbay.server.store import Store, now, stamp


def begin(services: Services, account: str, token_id: str, asked: Json) -> tuple[Run, bool]:
    """The new run or, with False, one that was waiting for a person and must end first."""
    store, key = services.store, f"{account}/{asked.get('id') or new_id('run')}"
    digest = hashlib.sha256(canonical(asked)).hexdigest()
    if repeated := _repeated(store, store, key, digest):
        return repeated, True
    conversation = f"{account}/{asked.get('conversation') or new_conversation_id()}"
    options, entry, attached = _prepare(services, conversation, token_id, digest, asked)
    with store.transaction(account) as tx:
        if repeated := _repeated(store, tx, key, digest):
            return repeated, True
        if (last := last_run(store, tx, conversation)) and last.ended is None:
            _make_way(services, tx, last, bool(entry))
            return last, False
        if not last and not entry:
            raise _unknown(conversation)
        _check_open_runs(services, tx, account)
        uid = last.uid if last else os.urandom(12).hex()
        seq = runs.count_entries(tx, uid)
        run = Run(key, conversation, uid, now(), "running", False, 0, 0, seq, seq, None, options)
        sql = """INSERT INTO conversations VALUES (?, ?, ?, ?, ?, ?)
            ON CONFLICT (key) DO UPDATE SET updated = excluded.updated, run = excluded.run"""
        tx.write(sql, conversation, account, uid, run.created, run.created, key)
        runs.insert(store, tx, run)
        if entry:
            runs.append(store, tx, run, seq, [entry])
        if entry and attached:
            kept = f"{account}/{entry['documents'][0][1]}"
            services.relay.keep(tx, Origin(kept, conversation, None, token_id), attached)
        accounts.check_room(tx, account, services.limits.storage_mb)
        audit.record(
            store, tx, account, "run.began", run=run.id, model=options.model, device=options.device
        )
    return run, True


def stop(services: Services, tx: Transaction, run: Run, why: str = "the run was stopped") -> None:
    tx.write("UPDATE runs SET stopping = ? WHERE key = ?", True, run.key)
    where = f"conversation = ? AND {OPEN} AND run = ?"
    for call in calls.select(services.store, tx, where, run.conversation, run.key):
        services.relay.cancel(tx, call, CallError("stopped", why))
    runs.wake(tx, run.key)
    tx.notify(f"control {run.key}")


def last_run(store: Store, reader: Reader, conversation: str) -> Run | None:
    rows = reader.query("SELECT run FROM conversations WHERE key = ?", conversation)
    return runs.find(store, reader, rows[0][0]) if rows else None


def get(store: Store, reader: Reader, conversation: str) -> Run:
    if not (run := last_run(store, reader, conversation)):
        raise _unknown(conversation)
    return run


def listed(store: Store, account: str, limit: int) -> list[Json]:
    sql = """SELECT key, run, updated FROM conversations WHERE account = ?
        ORDER BY created DESC LIMIT ?"""
    return [
        {"id": id_of(key), "title": entry["message"]["text"][:80], "time": updated}
        for key, last, updated in store.query(sql, account, limit)
        if (run := runs.find(store, store, last))
        for entry in runs.entries(store, store, run, 0, 1)
    ]


def shown(store: Store, conversation: str) -> Json:
    """With the latest document of each name that its calls made."""
    run = get(store, store, conversation)
    history = History(runs.entries(store, store, run, 0))
    made = [
        document
        for call_id, names in history.outputs().items()
        if (call := calls.find(store, store, f"{run.account}/{call_id}"))
        for document in call.to_json()["documents"]
        if document["name"] in names
    ]
    said = [message.to_json() for message in history.messages]
    return {"id": id_of(conversation), "messages": said, "documents": made}


def shown_run(store: Store, run: Run) -> Json:
    at = run.waited if run.status == "waiting" else run.ended
    [last] = [{}] if at is None else runs.entries(store, store, run, at, 1)
    return turn(last) | {
        "id": run.id,
        "conversation": id_of(run.conversation),
        "uid": run.uid,
        "status": run.status,
        "time": run.created,
        "model": run.options.model,
        "device": run.options.device,
        "credits": credits.of_run(store, run.account, run.id, run.created),
        "resume_from": run.waited,
    }


def turn(entry: Entry) -> Json:
    blank: Json = {"text": "", "error": None, "pending": None, "unsent": []}
    return {name: entry.get(name, default) for name, default in blank.items()}


def erase(store: Store, conversation: str) -> None:
    """Its audit entries and its charges stay, and so does what the devices' journals have."""
    with store.transaction(account := account_of(conversation)) as tx:
        run = get(store, tx, conversation)
        sql = f"SELECT 1 FROM calls WHERE conversation = ? AND {OPEN}"
        if run.ended is None or tx.query(sql, conversation):
            raise _busy(run)
        tx.write("DELETE FROM entries WHERE uid = ?", run.uid)
        tx.write("DELETE FROM runs WHERE conversation = ?", conversation)
        tx.write("DELETE FROM conversations WHERE key = ?", conversation)
        uploads.erase(tx, "conversation = ?", conversation)
        calls.erase(store, tx, "conversation = ?", conversation)
        audit.record(store, tx, account, "conversation.erased", conversation=id_of(conversation))


def prune(store: Store, before: str) -> None:
    """Erase the conversations, calls and documents that were last used before a time."""
    old = store.query("SELECT key FROM conversations WHERE updated < ?", before)
    for (key,) in old:
        with contextlib.suppress(RequestError):
            erase(store, key)
    alone = "created < ? AND COALESCE(conversation, '') NOT IN (SELECT key FROM conversations)"
    for (account,) in store.query("SELECT name FROM accounts"):
        with store.transaction(account) as tx:
            calls.erase(store, tx, f"account = ? AND NOT {OPEN} AND {alone}", account, before)
            uploads.erase(tx, f"account = ? AND {alone}", account, _unneeded(tx, account, before))
    store.engine.compact()


def _unneeded(reader: Reader, account: str, before: str) -> str:
    """An upload is dated from the last call that named it, which was a moment before that call."""
    [(oldest,)] = reader.query(
        f"SELECT MIN(created) FROM calls WHERE account = ? AND {OPEN}", account
    )
    return (
        min(before, stamp(datetime.fromisoformat(oldest) - timedelta(hours=1)))
        if oldest
        else before
    )


def _prepare(
    services: Services, conversation: str, token_id: str, digest: str, asked: Json
) -> tuple[Options, Entry | None, list[Json]]:
    store, account = services.store, account_of(conversation)
    name, model = services.model(asked.get("model"))
    credits.check(accounts.find(store, account))
    device = devices.choose(store, account, asked.get("device"))
    chosen = asked.get("system", ""), asked.get("only"), int(asked.get("max_turns", 100))
    options = Options(name, device.id if device else None, *chosen, token_id, digest)
    if "text" not in asked:
        return options, None, []
    attached = uploads.described(store, account, asked.get("documents", []), conversation)
    download = functools.partial(uploads.chunks, store, account)
    files = [documents.from_json(each, download) for each in attached]
    text = messages.fitting(messages.checked(asked["text"]), model)
    return options, messages.entry(text, files, new_id("files")), attached


def _repeated(store: Store, reader: Reader, key: str, digest: str) -> Run | None:
    if (run := runs.find(store, reader, key)) and run.options.digest != digest:
        raise RequestError("run_conflict", f"the run id {run.id} was used for another request")
    return run


def _make_way(services: Services, tx: Transaction, last: Run, is_message: bool) -> None:
    if not last.stopping:
        if last.status != "waiting" or not is_message:
            raise _busy(last)
        stop(services, tx, last, "the person wrote meanwhile")


def _check_open_runs(services: Services, tx: Transaction, account: str) -> None:
    sql = "SELECT COUNT(*) FROM runs WHERE account = ? AND ended IS NULL"
    if tx.query(sql, account)[0][0] >= (most := services.limits.open_runs):
        message = f"the account is limited to {most:,} unfinished runs"
        raise RequestError("too_many", message, "Stop one, or wait for one to end.")


def _busy(run: Run) -> RequestError:
    message = f"the conversation {id_of(run.conversation)!r} has a run going on"
    return RequestError("conversation_busy", message, "Wait for it, or stop it first.")


def _unknown(conversation: str) -> RequestError:
    message = f"there is no conversation {id_of(conversation)!r}"
    return RequestError("unknown_conversation", message)
