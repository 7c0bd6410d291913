"""Reading one call for the page: its outline, a page of its records, or a download."""

import functools
import hashlib
from collections.abc import Iterator
from typing import Any

import orjson

from plugbay import Desk, Host, PlugbayError, Receipt
from plugbay.journal.journal import call_or_refusal
from plugbay.journal.rows import Row
from plugbay.journal.scopes import Scope
from plugbay.workbench import showing
from plugbay.workbench.transfers import Downloads

_BATCH = 10_000


class Receipts:
    """A call is named by `track`, `call_id` and, since refusals can share an id, any `seq`."""

    def __init__(self, host: Host, desk: Desk, downloads: Downloads) -> None:
        self._host = host
        self._desk = desk
        self._downloads = downloads
        # So that turning a page does not read a million records again.
        self._records = functools.lru_cache(1)(_records)

    def outline(self, receipt: Receipt) -> dict[str, Any]:
        shown = showing.call(receipt) | {"can_revert": self._desk.can_revert(receipt)}
        if state := self._desk.suggestion(receipt):
            window = receipt.request.arguments.get("id") or receipt.tool.partition("/")[0]
            shown["suggestion"] = {"state": state, "window": window}
            shown["can_revert"] &= state != "waiting" or bool((receipt.value or {}).get("changed"))
        return shown

    def show(self, unless: str | None = None, **call: Any) -> dict[str, Any] | None:
        """None while the call still has the `mark` that is given as `unless`."""
        scope, row = self._row(**call)
        if (mark := hashlib.sha256(row.sealed_receipt).hexdigest()) == unless:
            return None
        return self.outline(row.receipt(scope)) | {"seq": row.seq, "mark": mark}

    def find(self, **call: Any) -> Receipt:
        scope, row = self._row(**call)
        return row.receipt(scope)

    def records(self, side: str, start: int, **call: Any) -> dict[str, Any]:
        return showing.table(self._records(*self._row(**call), side), int(start))

    def download(self, what: str, index: int = 0, **call: Any) -> str:
        """The address to fetch it from."""
        offer, (scope, row) = self._downloads.offer, self._row(**call)
        if what in ("records", "input_records"):
            return offer(f"{what}.jsonl", None, lambda: _lines(self._records(scope, row, what)))
        if what in showing.PARTS:
            name = f"{what}.{'json' if what in ('arguments', 'value') else 'txt'}"
            return offer(name, None, lambda: [showing.PARTS[what](row.receipt(scope))])
        documents = (row.receipt(scope) if what == "documents" else row.request(scope)).documents
        if index >= len(documents):
            raise PlugbayError("unknown_call", f"the call has no document number {index}")
        document = documents[int(index)]
        return offer(document.name, document.size, document.chunks)

    def revert(self, **call: Any) -> None:
        request = self.find(**call).request
        self._desk.revert(
            request.id,
            track=request.track,
            account=request.account,
            conversation=request.conversation,
        )

    def _row(self, track: str, call_id: str, seq: int | None = None) -> tuple[Scope, Row]:
        self._host._core.check_open()
        scope = self._host._core.scope(track, "default")
        if not (row := call_or_refusal(scope, call_id, seq)):
            raise PlugbayError("unknown_call", f"the {track} track has no call {call_id[:80]!r}")
        return scope, row


def _records(scope: Scope, row: Row, side: str) -> list[dict[str, Any]]:
    if side == "input_records":
        return row.request(scope).records
    receipt = row.receipt(scope)
    return receipt.view.rows if side == "view" and receipt.view else receipt.records


def _lines(records: list[dict[str, Any]]) -> Iterator[bytes]:
    for start in range(0, len(records), _BATCH):
        yield b"\n".join(map(orjson.dumps, records[start : start + _BATCH])) + b"\n"
