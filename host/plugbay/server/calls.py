"""Relayed calls as they are stored."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from plugbay.calls import Status
from plugbay.loop.catalogue import OWN, Version
from plugbay.relay.documents import Json
from plugbay.server.engine import Reader, Transaction
from plugbay.server.keys import Keyed, id_of
from plugbay.server.store import Store, now

_COLUMNS = "key, conversation, run, token, device, created, status, position, sent, deadline"
_NO_PACKAGE = Version(OWN, None, "")


class Origin(NamedTuple):
    """Keys, and the id of the token that asked."""

    key: str
    conversation: str | None
    run: str | None
    token: str


@dataclass
class Call(Keyed):
    key: str
    conversation: str | None
    run: str | None
    token: str
    device: str
    created: str = field(default_factory=now)
    status: str = Status.RUNNING.value
    position: int | None = None
    sent: bool = False
    deadline: str | None = None
    # The rest is sealed.
    tool: str = ""
    package: Version = _NO_PACKAGE
    digest: str = ""  # of its frozen input
    documents: list[Json] = field(default_factory=list)
    request: Json | None = None  # What its device has yet to answer, without the input.
    receipt: Json | None = None
    claim: str | None = None  # Its device's mark, from when it said that it acts on the request.
    claimed_at: int | None = None  # How far the call had got at its last claim.

    @property
    def is_open(self) -> bool:
        return self.status in (Status.RUNNING, Status.PENDING)

    @property
    def asks(self) -> str | None:
        """The kind of its request: "call", "answer" or "cancel"."""
        return self.request["kind"] if self.request else None

    @property
    def was_refused(self) -> bool:
        """Its id can then be used again, as on the local track."""
        is_ours = self.position is None and not self.run
        return is_ours and self.status == Status.FAILED and not (self.receipt or {}).get("admitted")

    @property
    def needs_approval(self) -> bool:
        return self.status == Status.PENDING and not (self.receipt or {}).get("view")

    def to_json(self) -> Json:
        receipt = self.receipt if self.receipt and self.status != Status.RUNNING else {}
        conversation, run = (key and id_of(key) for key in (self.conversation, self.run))
        return {
            "tool": self.tool,
            "version": self.package.version,
            "package": self.package.digest,
            "value": None,
            "error": None,
            "view": None,
            "step": 0,
            "documents": [],
            **receipt,
            "id": self.id,
            "account": self.account,
            "device": self.device,
            "time": self.created,
            "conversation": conversation,
            "run": run,
            "status": self.status,
            "input_digest": self.digest,
            "input_documents": self.documents,
        }


def find(store: Store, reader: Reader, key: str) -> Call | None:
    return next(iter(select(store, reader, "key = ?", key)), None)


def select(store: Store, reader: Reader, where: str, *values: Any) -> list[Call]:
    rows = reader.query(f"SELECT {_COLUMNS}, sealed FROM calls WHERE {where}", *values)
    return [_opened(store, *row) for row in rows]


def glimpse(store: Store, key: str, most: int) -> tuple[str, Call | None] | None:
    """Its status and, in the same read, the call if that is at most `most` bytes."""
    sql = f"""SELECT status, {_COLUMNS}, CASE WHEN LENGTH(sealed) <= ? THEN sealed END
        FROM calls WHERE key = ?"""
    for status, *row in store.query(sql, most, key):
        return status, row[-1] and _opened(store, *row)
    return None


def insert(store: Store, tx: Transaction, call: Call, frozen: Json | None) -> None:
    marks = ", ".join("?" * 13)
    tx.write(
        f"INSERT INTO calls (account, needs_approval, {_COLUMNS}, sealed) VALUES ({marks})",
        *(call.account, call.needs_approval),
        *_plain(call),
        *(call.sent, call.deadline, _sealed(store, call)),
    )
    if frozen:
        sealed = store.seal("input", call.key, frozen)
        tx.write("INSERT INTO inputs VALUES (?, ?, ?)", call.account, call.key, sealed)


def update(store: Store, tx: Transaction, call: Call) -> None:
    sql = """UPDATE calls SET status = ?, position = ?, sent = ?, deadline = ?, needs_approval = ?,
        sealed = ? WHERE key = ?"""
    plain = call.status, call.position, call.sent, call.deadline, call.needs_approval
    tx.write(sql, *plain, _sealed(store, call), call.key)


def frozen_input(store: Store, key: str) -> bytes | None:
    """Its JSON."""
    rows = store.query("SELECT sealed FROM inputs WHERE call = ?", key)
    return store.open_bytes("input", key, rows[0][0]) if rows else None


def light_requests(
    store: Store, device: str, after: int, count: int, most: int
) -> list[tuple[Call, bytes | None] | None] | None:
    """A device's next requests with their inputs, in one read. None once it has been removed.

    One that is over `most` bytes, or is not yet marked as sent, is None.
    """
    columns = ", ".join(f"calls.{name}" for name in _COLUMNS.split(", "))
    is_light = f"sent AND COALESCE(LENGTH(inputs.sealed), 0) + LENGTH(calls.sealed) <= {most:d}"
    sql = f"""SELECT {columns}, CASE WHEN {is_light} THEN calls.sealed END,
            CASE WHEN {is_light} THEN inputs.sealed END
        FROM devices LEFT JOIN calls ON device = id AND calls.position > ?
            LEFT JOIN inputs ON call = key
        WHERE id = ? AND removed IS NULL ORDER BY calls.position LIMIT ?"""
    if not (rows := store.query(sql, after, device, count)):
        return None
    return [
        row[-1] and (_opened(store, *row), frozen and store.open_bytes("input", row[0], frozen))
        for *row, frozen in rows
        if row[0]
    ]


def erase(store: Store, tx: Transaction, where: str, *values: Any) -> None:
    """A call that its device must still be told to cancel keeps only that request."""
    tx.write(f"DELETE FROM inputs WHERE call IN (SELECT key FROM calls WHERE {where})", *values)
    gone = "device IN (SELECT id FROM devices WHERE removed IS NOT NULL)"
    tx.write(f"DELETE FROM calls WHERE {where} AND (position IS NULL OR {gone})", *values)
    for call in select(store, tx, where, *values):
        update(store, tx, replace(call, documents=[], receipt={"admitted": True, "erased": True}))


def _opened(store: Store, *row: Any) -> Call:
    *plain, sealed = row
    tool, package, *rest = store.open("call", plain[0], sealed, *plain[1:8])
    return Call(*plain, tool, Version(*package), *rest)  # type: ignore[call-arg]


def _plain(call: Call) -> tuple[Any, ...]:
    origin = call.key, call.conversation, call.run, call.token
    return *origin, call.device, call.created, call.status, call.position


def _sealed(store: Store, call: Call) -> bytes:
    rest = call.tool, list(call.package), call.digest, call.documents, call.request, call.receipt
    return store.seal("call", call.key, (*rest, call.claim, call.claimed_at), *_plain(call)[1:])
