"""Relayed calls as they are stored."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import orjson

from plugbay.calls import Status
from plugbay.loop.catalogue import OWN, Version
from plugbay.relay.documents import Json
from plugbay.server.engine import Reader, Transaction
from plugbay.server.keys import Keyed, id_of
from plugbay.server.store import Store, now

_COLUMNS = (
    "key, conversation, run, token, device, created, status, position, sent, deadline, sealed"
)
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

    @property
    def is_open(self) -> bool:
        return self.status in (Status.RUNNING, Status.PENDING)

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
    found = []
    for *row, sealed in reader.query(f"SELECT {_COLUMNS} FROM calls WHERE {where}", *values):
        tool, package, *rest = store.open("call", row[0], sealed, *row[1:8])
        found.append(Call(*row, tool, Version(*package), *rest))  # type: ignore[call-arg]
    return found


def insert(store: Store, tx: Transaction, call: Call, frozen: Json | None) -> None:
    marks = ", ".join("?" * 13)
    tx.query(
        f"INSERT INTO calls (account, needs_approval, {_COLUMNS}) VALUES ({marks})",
        *(call.account, call.needs_approval),
        *_plain(call),
        *(call.sent, call.deadline, _sealed(store, call)),
    )
    if frozen:
        tx.query(
            "INSERT INTO inputs VALUES (?, ?)", call.key, store.seal("input", call.key, frozen)
        )


def update(store: Store, tx: Reader, call: Call) -> None:
    sql = """UPDATE calls SET status = ?, position = ?, sent = ?, deadline = ?, needs_approval = ?,
        sealed = ? WHERE key = ?"""
    plain = call.status, call.position, call.sent, call.deadline, call.needs_approval
    tx.query(sql, *plain, _sealed(store, call), call.key)


def frozen_input(store: Store, key: str) -> orjson.Fragment | None:
    rows = store.query("SELECT sealed FROM inputs WHERE call = ?", key)
    return orjson.Fragment(store.open_bytes("input", key, rows[0][0])) if rows else None


def erase(store: Store, tx: Reader, where: str, *values: Any) -> None:
    """A call that its device must still be told to cancel keeps only that request."""
    tx.query(f"DELETE FROM inputs WHERE call IN (SELECT key FROM calls WHERE {where})", *values)
    gone = "device IN (SELECT id FROM devices WHERE removed IS NOT NULL)"
    tx.query(f"DELETE FROM calls WHERE {where} AND (position IS NULL OR {gone})", *values)
    for call in select(store, tx, where, *values):
        update(store, tx, replace(call, documents=[], receipt={"admitted": True, "erased": True}))


def _plain(call: Call) -> tuple[Any, ...]:
    origin = call.key, call.conversation, call.run, call.token
    return *origin, call.device, call.created, call.status, call.position


def _sealed(store: Store, call: Call) -> bytes:
    rest = call.tool, list(call.package), call.digest, call.documents, call.request, call.receipt
    return store.seal("call", call.key, rest, *_plain(call)[1:])
