"""An organisation's audit: sealed entries, each of which names the one before it."""

from collections.abc import Iterator
from typing import Any

import orjson

from plugbay.errors import JournalError
from plugbay.relay.audit import BROKEN
from plugbay.server.engine import Transaction
from plugbay.server.store import Store, ordered_id

_PAGE = 500
_EXTEND = """UPDATE organisations SET audited = audited + 1, previous = latest, latest = ?
    WHERE name = {} RETURNING name, audited, previous"""
_BY_NAME = _EXTEND.format("?")
_BY_MEMBER = _EXTEND.format("(SELECT organisation FROM accounts WHERE name = ?)")


def record(store: Store, tx: Transaction, account: str, action: str, /, **details: Any) -> None:
    """Colleagues' entries then wait for this commit, so write anything large first."""
    _append(store, tx, _BY_MEMBER, account, {"action": action, "account": account, **details})


def record_for_all(
    store: Store, tx: Transaction, organisation: str, action: str, /, **details: Any
) -> None:
    _append(store, tx, _BY_NAME, organisation, {"action": action, **details})


def pages(store: Store, organisation: str, since: str = "") -> Iterator[bytes]:
    """JSON lines, oldest first. The entry before `since` is read too, to check the first link."""
    sql = """SELECT audited, latest,
        (SELECT MIN(seq) FROM audit WHERE organisation = name AND id > ?)
        FROM organisations WHERE name = ?"""
    [(count, latest, first)] = store.query(sql, since, organisation)
    after = (first or count + 1) - 2 if since else -1
    last: str | None = None if after >= 0 else ""  # The id that the next entry must name, if known.
    sql = f"""SELECT seq, id, sealed FROM audit WHERE organisation = ? AND seq > ? AND seq <= ?
        ORDER BY seq LIMIT {_PAGE}"""
    expected = max(after + 1, 1)
    while rows := store.query(sql, organisation, after, count):
        lines = []
        for after, id_, sealed in rows:
            line = _opened(store, organisation, after, id_, sealed)
            if not line or after != expected or last not in (None, orjson.loads(line)["previous"]):
                lines.append(BROKEN)
            if line and id_ > since:
                lines.append(line + b"\n")
            last, expected = id_, after + 1
        yield b"".join(lines)
    if (last or "") != latest or (first or 0) > count:
        yield BROKEN


def _append(store: Store, tx: Transaction, extend: str, name: str, entry: dict[str, Any]) -> None:
    [(organisation, seq, previous)] = tx.query(extend, id_ := ordered_id(), name)
    link = {"id": id_, "previous": previous, "time": id_.rpartition("-")[0]}
    sealed = store.seal("audit entry", organisation, link | entry, seq, id_)
    tx.write("INSERT INTO audit VALUES (?, ?, ?, ?)", organisation, seq, id_, sealed)


def _opened(store: Store, organisation: str, seq: int, id_: str, sealed: bytes) -> bytes | None:
    try:
        return store.open_bytes("audit entry", organisation, sealed, seq, id_)
    except JournalError:
        return None
