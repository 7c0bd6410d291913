"""A call's row: the statements that write it, and how to read it back.

A sealed request or receipt is one line of JSON, then its parts end to end: three, and after them a
script's streams. Large parts go to a spool, and the JSON says where. The plain columns are part of
each seal, so none can be changed.
"""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import orjson

from plugbay import calls, flow
from plugbay.calls import (
    CallError,
    Document,
    Ended,
    Progress,
    Receipt,
    Request,
    Status,
    Stored,
    View,
)
from plugbay.flow import Write
from plugbay.home.database import Mergeable
from plugbay.home.schema import UNCOMMON
from plugbay.journal.scopes import Scope, check_name
from plugbay.journal.spool import Blob, Spool

PRUNED = "pruned"
COLUMNS = "seq, key, account, tool, at, status, owner, request, receipt"

_INLINE_BYTES = 32 * 1024
_NOTHING_YET = b"[{},[0,0,0],null,null]\n"
_JSON_OPTIONS = orjson.OPT_PASSTHROUGH_DATACLASS | orjson.OPT_APPEND_NEWLINE
_INSERTING = """INSERT INTO calls (key, account, tool, at, status, owner, request, receipt)
    VALUES {rows} ON CONFLICT DO NOTHING"""
_INSERT = Mergeable(_INSERTING.format(rows="(?, ?, ?, ?, ?, ?, ?, ?)"), _INSERTING)
_UPDATE = Mergeable(
    "UPDATE calls SET status = ?, owner = ?, receipt = ? WHERE key = ? AND status = ?",
    """UPDATE calls SET status = column1, owner = column2, receipt = column3
    FROM (VALUES {rows}) WHERE key = column4 AND status = column5""",
)
# A call can be pending many times, so the step is known by its sealed receipt.
_UPDATE_STEP = "UPDATE calls SET status = ?, owner = ?, receipt = ? WHERE key = ? AND receipt = ?"
# A request's JSON is these fields, by position. New ones go at the end.
_KEPT = (
    *("conversation", "epoch", "stops", "version", "package", "digest", "risk"),
    *("outside_effects", "timeout", "documents", "script", "grants", "by_model", "relay"),
)
_STREAMS = ("stdout", "stderr")
_kept = operator.attrgetter(*_KEPT)
# What each step of a call hands on to the next.
_CARRIED = ("approved", "connected", "step", "answers")
_NAMES = {status: status.value for status in Status}


class Outcome:
    """A receipt in the making. Only what differs from a receipt's defaults is stored."""

    status = Status.COMPLETED
    value: Any = None
    frozen_value = b""
    frozen_records = b""
    spool: Spool | None = None
    store_writes: Write = ()
    private: dict[str, Any] | None = None  # Sealed with the receipt, but no part of it.

    def __init__(self) -> None:
        self.details: dict[str, Any] = {}  # by the name of the receipt's field
        self.records: list[dict[str, Any]] = []

    @classmethod
    def of(cls, status: Status, error: CallError | None = None, **details: Any) -> "Outcome":
        outcome = cls()
        outcome.status, outcome.details = status, details | {"error": error}
        return outcome

    @classmethod
    def ended_by(cls, ended: Ended, **details: Any) -> "Outcome":
        return cls.of(ended.status, ended.error, **details)

    def after(self, earlier: "Unsealed | None") -> "Outcome":
        """Add what the call's earlier steps hand on. A failure after a connection is `unknown`."""
        if earlier:
            self.details = {k: v for k, v in earlier.head.items() if k in _CARRIED} | self.details
            self.private = (self.private or {}) | {"spools": earlier.spools()}
        if self.details.get("connected") and self.status in (Status.FAILED, Status.CANCELLED):
            self.status = Status.UNKNOWN
        return self

    def add_records_before(self, records: list[dict[str, Any]], earlier: "Unsealed") -> None:
        """Those in a spool stay there, or each step would write them all again."""
        self.records = records + self.records
        spooled, last = [*(earlier.private or {}).get("records", ())], earlier.parts[1]
        if isinstance(last, bytes):
            self.frozen_records = b"\n".join(filter(None, (last, self.frozen_records)))
        else:
            spooled.append(last)
        self.private = (self.private or {}) | {"records": spooled}

    def receipt(self, request: Request) -> Receipt:
        return Receipt(request, self.status, self.value, records=self.records, **self.details)


async def insert(
    scope: Scope,
    request: Request,
    spool: Spool | None,
    outcome: Outcome | None = None,
    claims: list[bytes] | None = None,
) -> bool:
    """Commit a new call: as running, or with the `outcome` that it has without running.

    False if its key is taken. `claims` gets the sealed receipt first, to know the row by.
    """
    parts: Any = request.frozen_arguments, request.frozen_raw, request.frozen_records
    if request.frozen_stdin or request.frozen_plan:
        parts += request.frozen_stdin, request.frozen_plan
    payload, spool = _pack(scope, _kept(request), parts, spool)
    sealed = scope.sealer.seal(payload, _place("request", request))
    if outcome:
        status, owner = _NAMES[outcome.status], None
        receipt, _ = _seal(scope, request, outcome)
    else:
        status, owner = "running", scope.owner
        receipt = scope.sealer.seal(_NOTHING_YET, _place("receipt", request, status))
    if claims is not None:
        claims.append(receipt)
    row = request.key, scope.account, request.tool, request.at, status, owner, sealed, receipt
    if spool:
        return await _commit_with(spool, scope, [(_INSERT, row)])
    return await flow.commit(scope.database, [(_INSERT, row)])


async def advance(
    scope: Scope,
    request: Request,
    was: "Row | None",
    outcome: Outcome,
    claims: list[bytes] | None = None,
) -> bool:
    """Commit a call's next status, with all that goes with it.

    False unless the call still is as it `was` or, with None, is running.
    """
    sealed, spool = _seal(scope, request, outcome)
    if claims is not None:
        claims.append(sealed)
    status = _NAMES[outcome.status]
    change = status, scope.owner if status == "running" else None, sealed, request.key
    update = (
        (_UPDATE_STEP, (*change, was.sealed_receipt)) if was else (_UPDATE, (*change, "running"))
    )
    write = [update, *outcome.store_writes]
    if spool:
        return await _commit_with(spool, scope, write)
    return await flow.commit(scope.database, write)


async def _commit_with(spool: Spool, scope: Scope, write: Write) -> bool:
    await flow.offload(spool.sync)
    if not (done := await flow.commit(scope.database, [*write, spool.adoption()])):
        spool.discard()
    return done


def _seal(scope: Scope, request: Request, outcome: Outcome) -> tuple[bytes, Spool | None]:
    head, logs = outcome.details, b""
    if "logs" in head:
        head, logs = head | {"logs": None}, head["logs"].encode()
    parts: tuple[bytes, ...] = outcome.frozen_value, outcome.frozen_records, logs
    if "stdout" in head:
        head, parts = head | dict.fromkeys(_STREAMS), (*parts, head["stdout"], head["stderr"])
    payload, spool = _pack(scope, head, parts, outcome.spool, outcome.private)
    return scope.sealer.seal(payload, _place("receipt", request, _NAMES[outcome.status])), spool


def _pack(
    scope: Scope, head: object, parts: Sequence[bytes], spool: Spool | None, private: object = None
) -> tuple[bytes, Spool | None]:
    layout: list[Any] = [*map(len, parts)]
    if sum(layout) > _INLINE_BYTES:
        spool = spool or Spool(scope)
        layout, parts = [spool.append(part) if part else 0 for part in parts], ()
    line = orjson.dumps((head, layout, spool and spool.id, private), _to_json, _JSON_OPTIONS)
    return b"".join((line, *parts)), spool


def _to_json(value: object) -> object:
    return (value.spool, value.start, value.stop) if isinstance(value, Blob) else vars(value)


def _place(kind: str, call: "Request | Row", status: str = "") -> str:
    return f"{kind} of\n{call.key}\n{call.tool}\n{call.at}\n{status}"


class Unsealed(NamedTuple):
    head: dict[str, Any]
    parts: Sequence[bytes | Stored] = (b"", b"", b"")
    spool: str | None = None
    private: dict[str, Any] | None = None

    def spools(self) -> list[str]:
        """Its own, and those of the call's earlier steps."""
        return [*(self.private or {}).get("spools", ()), *filter(None, [self.spool])]


class Row(NamedTuple):
    seq: int
    key: str
    account: str
    tool: str
    at: int
    status: str
    owner: int | None
    sealed_request: bytes
    sealed_receipt: bytes

    @property
    def id(self) -> str:
        # A refused call's key ends in a tab and a nonce, so it does not use up the id.
        return self.key.split(":", 2)[-1].partition("\t")[0]

    def open_request(self, scope: Scope) -> Unsealed:
        if self.status == PRUNED:
            return Unsealed({"conversation": None, "epoch": 0, "stops": 0})
        return _unpack(scope, scope.sealer.open(self.sealed_request, _place("request", self)))

    def open_receipt(self, scope: Scope) -> Unsealed:
        payload = scope.sealer.open(self.sealed_receipt, _place("receipt", self, self.status))
        if self.status != PRUNED:
            return _unpack(scope, payload)
        message = f"this call ended as {payload.decode()}, and its receipt has since been pruned"
        hint = "It never runs again. A new call needs a new id."
        return Unsealed({"error": CallError("call_pruned", message, hint)})

    def request(self, scope: Scope) -> Request:
        head, (arguments, raw, records, *more), *_ = self.open_request(scope)
        stdin, plan = more or (b"", b"")
        head.update({name: tuple(head.get(name, ())) for name in ("documents", "grants")})
        return Request(
            id=self.id,
            track=scope.track,
            account=scope.account,
            key=self.key,
            tool=self.tool,
            at=self.at,
            frozen_arguments=arguments,
            frozen_raw=raw,
            frozen_records=records,
            frozen_stdin=stdin,
            frozen_plan=plan,
            **head,
        )

    def receipt(self, scope: Scope, *, replayed: bool = False) -> Receipt:
        head, parts, _, private = self.open_receipt(scope)
        value, records, logs, *streams = map(calls.load, parts)
        spooled = [calls.load(Blob(scope, *place)) for place in (private or {}).get("records", ())]
        records = b"\n".join(filter(None, (*spooled, records)))
        head.update(zip(_STREAMS, streams, strict=False), logs=logs.decode())
        return Receipt(
            self.request(scope),
            Status.UNKNOWN if self.status == PRUNED else Status(self.status),
            orjson.loads(value) if value else None,
            records=calls.parse_records(records),
            replayed=replayed,
            **head,
        )

    def pruning(self, scope: Scope) -> Write:
        """Keeps the key, so the id stays used, and the status that the call ended with."""
        sealed = scope.sealer.seal(self.status.encode(), _place("receipt", self, PRUNED))
        # Not an UPDATE: SQLite gives pages back only when rows are deleted.
        return [
            ("DELETE FROM calls WHERE seq = ? AND status = ?", (self.seq, self.status)),
            (
                "INSERT INTO calls VALUES (?, ?, ?, ?, ?, ?, NULL, NULL, ?)",
                (*self[:5], PRUNED, sealed),
            ),
        ]


def _unpack(scope: Scope, payload: bytes) -> Unsealed:
    line, _, rest = payload.partition(b"\n")
    head, layout, spool, private = orjson.loads(line)
    if isinstance(head, list):
        head = dict(zip(_KEPT, head, strict=False))
    parts: list[bytes | Stored] = []
    for entry in layout:
        if isinstance(entry, int):
            parts.append(rest[:entry])
            rest = rest[entry:]
        else:
            parts.append(Blob(scope, *entry))
    if head.get("error"):
        head["error"] = CallError(**head["error"])
    if "view" in head:
        head["view"] = View(**head["view"])
    if "progress" in head:
        head["progress"] = [Progress(**report) for report in head["progress"]]
    if "documents" in head:
        head["documents"] = [
            Document(**entry | {"content": Blob(scope, *entry["content"])})
            for entry in head["documents"]
        ]
    return Unsealed(head, parts, spool, private)


def find(scope: Scope, key: str) -> Row | None:
    found = scope.database.query(f"SELECT {COLUMNS} FROM calls WHERE key = ?", key)
    return Row(*found[0]) if found else None


def find_in(scope: Scope, call_id: str, conversation: str | None) -> Row | None:
    """The call with this id, unless a conversation is named and the call is not part of it."""
    check_name("call_id", call_id)
    row = find(scope, scope.prefix + call_id)
    if row and conversation and row.status != PRUNED:
        return row if row.request(scope).conversation == conversation else None
    return row


def pending(scope: Scope, of_every_account: bool = False) -> list[Row]:
    sql = f"""SELECT {COLUMNS} FROM calls WHERE {UNCOMMON} AND status = 'pending'
        AND (account = ? OR ?) ORDER BY seq"""
    return [Row(*values) for values in scope.database.query(sql, scope.account, of_every_account)]


def pending_ids(scope: Scope) -> set[str]:
    sql = f"SELECT key FROM calls WHERE {UNCOMMON} AND status = 'pending' AND account = ?"
    return {key.removeprefix(scope.prefix) for (key,) in scope.database.query(sql, scope.account)}
