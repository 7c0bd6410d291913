"""Files to and from the page, a chunk at a time."""

import asyncio
import secrets
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response, StreamingResponse

from plugbay import Document, PlugbayError
from plugbay_abi import limits
from plugbay_abi.names import document_name_problem

_TICKET_S = 60
_NEVER_RENDERED = {"Content-Security-Policy": "sandbox", "Cache-Control": "no-store"}


class _OnDisk(NamedTuple):
    path: Path

    def chunks(self) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            yield from iter(partial(file.read, limits.CHUNK_BYTES), b"")


class Uploads:
    """Each waits, in the clear as in a workspace, until one request has used it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._waiting: dict[str, Path] = {}

    async def receive(self, request: Request) -> Response:
        name, key = request.query_params.get("name", ""), secrets.token_hex(16)
        try:
            if problem := document_name_problem(name) or ("/" in name and "a name has no /"):
                raise PlugbayError("invalid_document", problem, "Rename it.")
            await _save(request, path := self._folder / key / name)
        except BaseException as error:
            shutil.rmtree(self._folder / key, ignore_errors=True)
            if isinstance(error, OSError | ClientDisconnect):
                error = PlugbayError("invalid_document", f"{name} was not stored: {error!r}")
            if not isinstance(error, PlugbayError):
                raise
            return JSONResponse(vars(error), 413 if error.code == "too_large" else 400)
        self._waiting[key] = path
        return JSONResponse({"upload": key})

    def path(self, key: str) -> Path:
        if key not in self._waiting:
            raise PlugbayError("invalid_document", "the upload is gone", "Choose the file again.")
        return self._waiting[key]

    def document(self, key: str) -> Document:
        path = self.path(key)
        return Document(path.name, "", path.stat().st_size, "", _OnDisk(path))

    def discard(self, keys: Iterable[str]) -> None:
        for path in filter(None, [self._waiting.pop(key, None) for key in keys]):
            shutil.rmtree(path.parent, ignore_errors=True)

    def close(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)


async def _save(request: Request, path: Path) -> None:
    _check_size(int(request.headers.get("content-length", 0)))
    path.parent.mkdir(0o700, parents=True)
    with path.open("xb") as file:
        async for chunk in request.stream():
            _check_size(file.tell() + len(chunk))
            await asyncio.to_thread(file.write, chunk)


def _check_size(size: int) -> None:
    if size > limits.DOCUMENTS_BYTES:
        raise PlugbayError("too_large", "a call's documents are at most 4 GiB")


class _Ticket(NamedTuple):
    name: str
    size: int | None
    chunks: Callable[[], Iterable[bytes]]
    ends: float


class Downloads:
    """A link cannot carry a header, so it has a ticket: for one file, once, within a minute."""

    def __init__(self) -> None:
        self._tickets: dict[str, _Ticket] = {}

    def offer(self, name: str, size: int | None, chunks: Callable[[], Iterable[bytes]]) -> str:
        now, key = time.monotonic(), secrets.token_urlsafe(32)
        for old, ticket in list(self._tickets.items()):
            if ticket.ends < now:
                self._tickets.pop(old, None)
        self._tickets[key] = _Ticket(name.rpartition("/")[2], size, chunks, now + _TICKET_S)
        return f"/download/{key}"

    async def send(self, request: Request) -> Response:
        ticket = self._tickets.pop(request.path_params["ticket"], None)
        if ticket is None or ticket.ends < time.monotonic():
            return PlainTextResponse("This link has been used, or is too old.", 404)
        headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(ticket.name, '')}"}
        if ticket.size is not None:
            headers["Content-Length"] = str(ticket.size)
        # Whatever a package says that it is, no browser may run it on this origin.
        return StreamingResponse(
            ticket.chunks(), 200, headers | _NEVER_RENDERED, "application/octet-stream"
        )
