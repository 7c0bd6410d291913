"""A receipt as an MCP result, and its documents as resources."""

import base64
from typing import Any
from urllib.parse import quote, unquote

import mcp_types as types
import orjson
from mcp_types.version import is_version_at_least

from plugbay import Document, Receipt, Status
from plugbay.mcp_server.catalog import RECEIPT, Offer

CALLS, SKILLS = "plugbay://calls/", "plugbay://skills/"

_SHOWN_BYTES = 256 * 1024
_RECORDS_SHOWN = 200
_FIRST_WITH_LINKS = "2025-06-18"


def result(receipt: Receipt, offer: Offer | None, version: str) -> types.CallToolResult:
    is_good = receipt.status is Status.COMPLETED and not receipt.exit_code
    texts, structured = [], None
    if receipt.request.script:
        texts = _streams(receipt)
    elif is_good:
        value = receipt.value
        texts = [value if isinstance(value, str) else orjson.dumps(value).decode()]
        structured = {"result": value} if offer and offer.is_wrapped else value
    if receipt.error:
        texts.append(_problem(receipt))
    elif receipt.status is Status.RUNNING:
        texts.append(f'It is still running. Call {RECEIPT} later with {{"id": "{receipt.id}"}}.')
    if receipt.records:
        texts.append(_records(receipt))
    links = [_link(receipt, document) for document in receipt.documents]
    if links and not is_version_at_least(version, _FIRST_WITH_LINKS):
        texts += [f"{link.name} is at {link.uri}" for link in links]
        links = []
    content: list[Any] = [types.TextContent(type="text", text=text) for text in texts]
    content += links
    return types.CallToolResult(
        content=content,
        is_error=not is_good,
        structured_content=structured if isinstance(structured, dict) else None,
        _meta={"dev.plugbay/receipt": {"id": receipt.id, "status": receipt.status.value}},
    )


def refusal(text: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(type="text", text=text)], is_error=True)


def uri(call_id: str, name: str = "") -> str:
    return CALLS + quote(call_id, safe="") + (f"/{quote(name)}" if name else "")


def split(address: str, prefix: str) -> tuple[str, str]:
    first, _, rest = address.removeprefix(prefix).partition("/")
    return unquote(first), unquote(rest)


def contents(address: str, data: bytes, media_type: str | None) -> types.ReadResourceResult:
    try:
        part: Any = types.TextResourceContents(
            uri=address, mime_type=media_type, text=data.decode()
        )
    except UnicodeError:
        blob = base64.b64encode(data).decode()
        part = types.BlobResourceContents(uri=address, mime_type=media_type, blob=blob)
    return types.ReadResourceResult(contents=[part])


def _link(receipt: Receipt, document: Document) -> types.ResourceLink:
    name, address = document.name, uri(receipt.id, document.name)
    return types.ResourceLink(
        type="resource_link",
        name=name,
        uri=address,
        mime_type=document.media_type,
        size=document.size,
    )


def _records(receipt: Receipt) -> str:
    count = min(len(receipt.records), _RECORDS_SHOWN)
    while len(shown := orjson.dumps(receipt.records[:count])) > _SHOWN_BYTES:
        count //= 2
    where = f"{count} of {len(receipt.records):,} records. All are at {uri(receipt.id)}"
    return f"{where}\n{shown.decode()}"


def _streams(receipt: Receipt) -> list[str]:
    def text(data: bytes) -> str:
        more = f"\n[cut; all of it is at {uri(receipt.id)}]" if len(data) > _SHOWN_BYTES else ""
        return data[:_SHOWN_BYTES].decode(errors="replace") + more

    texts = [text(receipt.stdout)] if receipt.stdout or receipt.exit_code == 0 else []
    texts += [f"stderr:\n{text(receipt.stderr)}"] if receipt.stderr else []
    texts += [f"deleted: {orjson.dumps(receipt.deleted).decode()}"] if receipt.deleted else []
    return texts + ([f"exit code {receipt.exit_code}"] if receipt.exit_code else [])


def _problem(receipt: Receipt) -> str:
    if receipt.status is Status.PENDING:
        command = f"plugbay {'answer' if receipt.view else 'approve'} {receipt.id}"
        return (
            f"This call waits for a person. Ask them to run `{command}`, "
            f'then call {RECEIPT} with {{"id": "{receipt.id}"}}. Do not repeat it.'
        )
    if receipt.status is Status.UNKNOWN:
        return f"{receipt.error}\nIt may have taken effect. Check before you call it again."
    if receipt.status is Status.PARTIAL:
        return f"{receipt.error}\nDone: {receipt.done}. Not done: {receipt.undone}."
    return str(receipt.error)
