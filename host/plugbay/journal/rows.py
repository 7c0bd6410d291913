"""A call's row: the statements that write it, and how to read it back.

A sealed request or receipt is one line of JSON, then its parts end to end. Large parts go to a
spool, and the JSON says where. The plain columns are part of each seal, so none can be changed.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import orjson

from plugbay import calls
from plugbay.calls import CallError, Document, Progress, Receipt, Request, Status, Stored
from plugbay.flow.waits import Write
from plugbay.home.database import Mergeable
from plugbay.journal.scopes import Scope, check_name
from plugbay.journal.spool import Blob, Spool

PRUNED = "pruned"
COLUMNS = "seq, key, account, tool, at, status, owner, request, receipt"
_INLINE_BYTES = 16 * 1024
_NOTHING_YET = b"[{},[0,0,0],null]\n"
_INSERTING = """INSERT INTO calls (key, account, tool, at, status, owner, request, receipt)
    VALUES {rows} ON CONFLICT DO NOTHING"""
_INSERT = Mergeable(_INSERTING.format(rows="(?, ?, ?, ?, ?, ?, ?, ?)"), _INSERTING)
_UPDATE = Mergeable(
    "UPDATE calls SET status = ?, owner = ?, receipt = ? WHERE key = ? AND status = ?",
    """UPDATE calls SET status = column1, owner = column2, receipt = column3
    FROM (VALUES {rows}) WHERE key = column4 AND status = column5""",
)
_KEPT = (
    *("conversation", "epoch", "stops", "version", "package", "digest"),
    *("risk", "outside_effects", "timeout", "development"),
)


class Outcome:
    """A receipt in the making. Only what differs from these defaults is stored."""

    status = Status.COMPLETED
    value: Any = None
    frozen_value = b""
    frozen_records = b""
    spool: Spool | None = None
    store_writes: Write = ()

    def __init__(self, **details: Any) -> None:
        self.details = details  # by the name of the receipt's field
        self.records: list[dict[str, Any]] = []

    @classmethod
    def of(cls, status: Status, error: CallError | None = None, **details: Any) -> "Outcome":
        outcome = cls(error=error, **details)
        outcome.status = status
        return outcome

    def receipt(self, request: Request) -> Receipt:
        return Receipt(request, self.status, self.value, records=self.records, **self.details)


async def insertion(
    scope: Scope, request: Request, spool: Spool | None, outcome: Outcome | None = None
) -> Write:
    """Record a new call: as running, or with the `outcome` that it has without running."""
    head = {name: getattr(request, name) for name in _KEPT}
    if request.documents:
        head["documents"] = request.documents
    parts = request.frozen_arguments, request.frozen_raw, request.frozen_records
    payload, spool = await _pack(scope, head, parts, spool)  # type: ignore[arg-type]
    sealed = scope.sealer.seal(payload, _place("request", request))
    if outcome:
        status, owner = outcome.status.value, None
        receipt, _ = await _seal(scope, request, outcome)
    else:
        status, owner = "running", scope.owner
        receipt = scope.sealer.seal(_NOTHING_YET, _place("receipt", request, status))
    row = request.key, scope.account, request.tool, request.at, status, owner, sealed, receipt
    return [(_INSERT, row), *spool.attachment()] if spool else [(_INSERT, row)]


async def transition(scope: Scope, request: Request, was: Status, outcome: Outcome) -> Write:
    """Move a call on from `was`, with all that commits with its receipt."""
    sealed, spool = await _seal(scope, request, outcome)
    owner = scope.owner if outcome.status is Status.RUNNING else None
    change = outcome.status.value, owner, sealed, request.key, was.value
    return [(_UPDATE, change), *outcome.store_writes, *(spool.attachment() if spool else ())]


async def _seal(scope: Scope, request: Request, outcome: Outcome) -> tuple[bytes, Spool | None]:
    parts = outcome.frozen_value, outcome.frozen_records, outcome.details.get("logs", "").encode()
    head = outcome.details | {"logs": None} if parts[2] else outcome.details
    payload, outcome.spool = await _pack(scope, head, parts, outcome.spool)
    return scope.sealer.seal(payload, _place("receipt", request, outcome.status)), outcome.spool


async def _pack(
    scope: Scope, head: dict[str, Any], parts: Sequence[bytes], spool: Spool | None
) -> tuple[bytes, Spool | None]:
    layout: list[Any] = list(map(len, parts))
    if sum(layout) > _INLINE_BYTES:
        spool = spool or Spool(scope)
        layout, parts = [await spool.append(part) for part in parts], ()
    line = orjson.dumps(
        (head, layout, spool and spool.id),
        default=_to_json,
        option=orjson.OPT_PASSTHROUGH_DATACLASS | orjson.OPT_APPEND_NEWLINE,
    )
    return b"".join((line, *parts)), spool


def _to_json(value: object) -> object:
    return (value.start, value.stop) if isinstance(value, Blob) else vars(value)


def _place(kind: str, call: "Request | Row", status: str = "") -> str:
    return f"{kind} of\n{call.key}\n{call.tool}\n{call.at}\n{status}"


class Unsealed(NamedTuple):
    head: dict[str, Any]
    parts: list[bytes | Stored]
    spool: str | None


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
            return Unsealed({"conversation": None, "epoch": 0, "stops": 0}, [b""] * 3, None)
        return _unpack(scope, self.sealed_request, _place("request", self))

    def open_receipt(self, scope: Scope) -> Unsealed:
        return _unpack(scope, self.sealed_receipt, _place("receipt", self, self.status))

    def request(self, scope: Scope) -> Request:
        head, (arguments, raw, records), _ = self.open_request(scope)
        head["documents"] = tuple(head.get("documents", ()))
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
            **head,
        )

    def receipt(self, scope: Scope, *, replayed: bool = False) -> Receipt:
        head, parts, _ = self.open_receipt(scope)
        value, records, logs = map(calls.load, parts)
        head["logs"] = logs.decode()
        return Receipt(
            self.request(scope),
            Status.UNKNOWN if self.status == PRUNED else Status(self.status),
            orjson.loads(value) if value else None,
            records=calls.parse_records(records),
            replayed=replayed,
            **head,
        )

    def pruning(self, scope: Scope) -> tuple[str, tuple[Any, ...]]:
        """Keeps the key, so the id stays used, and a sealed note that says so."""
        message = f"this call ended as {self.status}, and its receipt has since been pruned"
        error = CallError("call_pruned", message, "It never runs again. A new call needs a new id.")
        line = orjson.dumps(({"error": error}, [0, 0, 0], None)) + b"\n"
        sealed = scope.sealer.seal(line, _place("receipt", self, PRUNED))
        sql = (
            "UPDATE calls SET status = ?, request = NULL, receipt = ? WHERE seq = ? AND status = ?"
        )
        return sql, (PRUNED, sealed, self.seq, self.status)


def _unpack(scope: Scope, sealed: bytes, place: str) -> Unsealed:
    line, _, rest = scope.sealer.open(sealed, place).partition(b"\n")
    head, layout, spool = orjson.loads(line)
    parts: list[bytes | Stored] = []
    for entry in layout:
        if isinstance(entry, int):
            parts.append(rest[:entry])
            rest = rest[entry:]
        else:
            parts.append(Blob(scope, spool, *entry))
    if head.get("error"):
        head["error"] = CallError(**head["error"])
    if "progress" in head:
        head["progress"] = [Progress(**report) for report in head["progress"]]
    if "documents" in head:
        head["documents"] = [
            Document(**entry | {"content": Blob(scope, spool, *entry["content"])})
            for entry in head["documents"]
        ]
    return Unsealed(head, parts, spool)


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
