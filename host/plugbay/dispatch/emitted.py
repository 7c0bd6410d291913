"""The records and documents that a call hands back, checked as they arrive."""

import bisect
from typing import Any

import orjson

from plugbay.calls import Document, Ended
from plugbay.dispatch import inputs
from plugbay.journal.rows import Outcome
from plugbay.journal.scopes import Scope
from plugbay.journal.spool import DocumentWriter, Spool
from plugbay.pool import frames
from plugbay.redaction import Redactor
from plugbay_abi import values
from plugbay_abi.names import document_name_problem
from plugbay_abi.wire import Head


class Emitted:
    def __init__(self, scope: Scope, redactor: Redactor | None) -> None:
        self._redactor = redactor
        self.spool = Spool(scope)
        self._records: list[dict[str, Any]] = []
        self._lines: list[bytes] = []
        self._records_size = 0
        self._documents: list[Document] = []
        self._writer: DocumentWriter | None = None
        self._names: list[str] = []  # Sorted with a / after each, so a clash is with a neighbour.
        self._documents_size = 0

    def add_records(self, text: bytes) -> None:
        batch = parse(text)
        if not isinstance(batch, list) or set(map(type, batch)) != {dict}:
            raise frames.protocol_error("records that are not objects")
        self._records += batch
        self._lines.append(orjson.dumps(batch))
        self._records_size += len(text)
        inputs.check_record_limits(len(self._records), self._records_size)

    def begin_document(self, head: Head) -> None:
        self._finish_document()
        name: str = head["name"]
        if problem := document_name_problem(name):
            raise Ended("invalid_result", problem)
        at = bisect.bisect(self._names, path := f"{name}/")
        neighbours = self._names[max(at - 1, 0) : at + 1]
        if any(path.startswith(other) or other.startswith(path) for other in neighbours):
            message = f"the document {name!r} would overwrite another of this call's"
            raise Ended("invalid_result", message, "Give each document its own name.")
        self._names.insert(at, path)
        inputs.check_document_limits(len(self._names), 0)
        self._writer = DocumentWriter(self.spool, name, head["media_type"], self._redactor)

    def add_chunk(self, chunk: bytes) -> None:
        if self._writer is None:
            raise frames.protocol_error("a chunk of no document")
        self._documents_size += len(chunk)
        inputs.check_document_limits(0, self._documents_size)
        self._writer.write(chunk)

    def add_to(self, outcome: Outcome) -> None:
        self._finish_document()
        outcome.records = self._records
        outcome.frozen_records = b"\n".join(self._lines)
        if self._documents:
            outcome.details["documents"] = self._documents
            outcome.spool = self.spool

    def _finish_document(self) -> None:
        if self._writer:
            self._documents.append(self._writer.finish())
            self._writer = None


def parse(text: bytes) -> Any:
    try:
        return values.parse(text)
    except values.InexactValue as error:
        raise frames.protocol_error(f"a value that is not strict JSON ({error})") from None
