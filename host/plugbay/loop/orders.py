"""A call that is wanted, and how the host that is to run it admits it."""

import tempfile
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from plugbay.calls import Document
from plugbay.dispatch.call import Call
from plugbay.dispatch.documents import DocumentSource
from plugbay.errors import PlugbayError
from plugbay.host import Host
from plugbay.journal.scopes import Scope

IN_DOUBT = "the same call may already have taken effect"


class Order(NamedTuple):
    """With a `script`, `tool` names its skill and `arguments` is a list."""

    tool: str
    arguments: Any
    documents: Sequence[DocumentSource] = ()
    records: Iterable[dict[str, Any]] | None = None
    records_file: Document | None = None
    script: str | None = None
    stdin: bytes | None = b""
    by_model: bool = False
    timeout: float | None = None


def admit(host: Host, scope: Scope, order: Order, call_id: str, conversation: str | None) -> Call:
    """Raises `PlugbayError` if its records file cannot be read."""
    admission, where = host._core.admission, (call_id, conversation, order.timeout)
    if order.script is not None:
        command = order.script, order.arguments, order.documents, order.stdin
        return admission.admit_run(scope, order.tool, *command, *where, order.by_model)
    records = (
        _records(host, order.records_file, order.tool) if order.records_file else order.records
    )
    return admission.admit(scope, order.tool, order.arguments, records, order.documents, *where)


def _records(host: Host, table: Document, tool: str) -> list[dict[str, Any]]:
    from plugbay.records import read_records

    declared = host.tool(tool)
    with tempfile.TemporaryDirectory(dir=host._core.home.scratch) as folder:
        try:
            return read_records(table.save(folder), declared.records if declared else None).records
        except PlugbayError as error:
            message = error.message.replace(f"{folder}/", "")
            raise PlugbayError(error.code, message, error.hint) from None
