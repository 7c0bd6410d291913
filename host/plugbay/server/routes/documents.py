"""Documents, streamed each way, for people and for their devices."""

import asyncio

from plugbay.relay.documents import Json
from plugbay.server import uploads
from plugbay.server.endpoints import Visit, endpoint
from plugbay.server.refusals import RequestError
from plugbay.server.responses import Stream
from plugbay_abi.limits import CHUNK_BYTES

_BYTES = "application/octet-stream"
_OWNER = {"conversation": "The conversation that it is erased with."}
_SILENCE_S = 120


@endpoint("POST /v1/documents", "Upload", takes=_BYTES, query=_OWNER)
@endpoint("POST /v1/device/documents", "Upload", takes=_BYTES, query=_OWNER, who="device")
async def upload_document(visit: Visit) -> Json:
    """Store a document, to name it in a call, a message or a receipt."""
    has_owner = "conversation" in visit.request.query_params
    where = visit.store, visit.owner, visit.name("conversation") if has_owner else None
    writer = await visit.offload(uploads.Writer, *where, visit.services.limits.storage_mb)
    try:
        await _copy(visit, writer)
        return await visit.offload(writer.finish)
    except BaseException:
        await visit.offload(writer.discard)
        raise


@endpoint("GET /v1/documents/{id}", _BYTES)
@endpoint("GET /v1/device/documents/{id}", _BYTES, who="device")
async def download_document(visit: Visit) -> Stream:
    """The bytes of a document's `upload`."""
    which = visit.store, visit.owner, visit.name("id")
    facts = await visit.glance(uploads.facts, *which)
    return Stream(_BYTES, visit.streamed(uploads.chunks(*which)), facts["size"])


async def _copy(visit: Visit, writer: uploads.Writer) -> None:
    unwritten, stream = bytearray(), visit.request.stream()
    while True:
        try:
            async with asyncio.timeout(_SILENCE_S):
                chunk = await anext(stream, None)
        except TimeoutError:
            raise RequestError("request_timeout", f"nothing came for {_SILENCE_S} s") from None
        unwritten += chunk or b""
        if len(unwritten) >= CHUNK_BYTES or (chunk is None and unwritten):
            await visit.offload(writer.write, bytes(unwritten))
            unwritten.clear()
        if chunk is None:
            return
