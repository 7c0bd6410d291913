"""Runs, their conversations' entries and their inboxes, as they are stored."""

from dataclasses import astuple, dataclass
from typing import Any, NamedTuple

from plugbay.errors import JournalError
from plugbay.journal.transcripts import Entry
from plugbay.server.engine import Reader, Transaction
from plugbay.server.keys import Keyed, id_of
from plugbay.server.refusals import RequestError
from plugbay.server.store import Store, ordered_id

_COLUMNS = """key, conversation, uid, created, status, stopping, wakes, rested, began, waited,
    ended, sealed"""
_MOST_POSTED = 100


class Options(NamedTuple):
    model: str
    device: str | None
    system: str
    only: list[str] | None
    max_turns: int
    token: str  # The id of the one that began it.
    digest: str  # Of the request that began it, to know a repeat by.


@dataclass(frozen=True)
class Run(Keyed):
    key: str
    conversation: str
    uid: str
    created: str
    status: str
    stopping: bool
    wakes: int
    rested: int
    began: int
    waited: int
    ended: int | None
    options: Options


class Posted(NamedTuple):
    id: str
    text: str
    steers: bool


def find(store: Store, reader: Reader, key: str) -> Run | None:
    for *row, sealed in reader.query(f"SELECT {_COLUMNS} FROM runs WHERE key = ?", key):
        row.append(Options(*store.open("run", key, sealed, *row[1:3])))
        return Run(*row)
    return None


def get(store: Store, reader: Reader, key: str) -> Run:
    if not (run := find(store, reader, key)):
        raise RequestError("unknown_run", f"there is no run {id_of(key)}")
    return run


def insert(store: Store, tx: Transaction, run: Run) -> None:
    sealed = store.seal("run", run.key, list(run.options), run.conversation, run.uid)
    sql = f"INSERT INTO runs (account, {_COLUMNS}) VALUES ({', '.join('?' * 13)})"
    tx.write(sql, run.account, *astuple(run)[:-1], sealed)
    wake(tx, run.key)


def wake(tx: Transaction, key: str) -> None:
    """A run has at most one job: while it has one, that job sees that it must look again."""
    sql = """UPDATE runs SET wakes = wakes + 1, status = 'running' WHERE key = ? AND ended IS NULL
        RETURNING wakes - rested"""
    if tx.query(sql, key) == [(1,)]:
        tx.enqueue(key)


def rest(tx: Transaction, run: Run) -> bool:
    """False if it has been woken since it was read."""
    sql = "UPDATE runs SET rested = wakes WHERE key = ? AND uid = ? AND wakes = ? RETURNING 1"
    return bool(tx.query(sql, run.key, run.uid, run.wakes))


def entries(store: Store, reader: Reader, run: Run, start: int, most: int = 2**62) -> list[Entry]:
    sql = "SELECT seq, sealed FROM entries WHERE uid = ? AND seq >= ? ORDER BY seq LIMIT ?"
    found = []
    for expected, (seq, sealed) in enumerate(reader.query(sql, run.uid, start, most), start):
        if seq != expected:
            raise JournalError("journal_damaged", f"an entry of {run.conversation} is missing")
        found.append(store.open("entry", run.conversation, sealed, run.uid, seq))
    return found


def count_entries(reader: Reader, uid: str) -> int:
    rows = reader.query("SELECT seq FROM entries WHERE uid = ? ORDER BY seq DESC LIMIT 1", uid)
    return int(rows[0][0]) + 1 if rows else 0


def append(store: Store, tx: Transaction, run: Run, start: int, added: list[Entry]) -> bool:
    """False if another process has written there first."""
    sql = "INSERT INTO entries VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING RETURNING 1"
    for seq, entry in enumerate(added, start):
        sealed = store.seal("entry", run.conversation, entry, run.uid, seq)
        if not tx.query(sql, run.account, run.uid, seq, sealed):
            return False
    tx.notify(f"run {run.key}")
    return True


def post(store: Store, tx: Transaction, run: Run, text: str, steers: bool) -> None:
    if tx.query("SELECT COUNT(*) FROM inbox WHERE run = ?", run.key)[0][0] >= _MOST_POSTED:
        raise RequestError("too_many", f"a run has at most {_MOST_POSTED} messages unread")
    sealed = store.seal("message", run.key, [text, steers], id_ := ordered_id())
    tx.write("INSERT INTO inbox VALUES (?, ?, ?, ?)", run.account, run.key, id_, sealed)
    tx.notify(f"control {run.key}")


def posted(store: Store, reader: Reader, key: str) -> list[Posted]:
    rows: list[Any] = reader.query("SELECT id, sealed FROM inbox WHERE run = ? ORDER BY id", key)
    return [Posted(id_, *store.open("message", key, sealed, id_)) for id_, sealed in rows]
