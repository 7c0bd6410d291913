"""Bulk bytes, kept as sealed chunks so that memory does not grow with their size.

A spool belongs to one request or one receipt. Its last chunks commit with that row. Any written
before then are marked loose, and recovery removes them if their host dies first.
"""

import hashlib
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from plugbay import flow
from plugbay.calls import Document
from plugbay.flow.waits import Write
from plugbay.journal.scopes import Scope
from plugbay_abi.limits import CHUNK_BYTES

_HELD_BYTES = 4 * CHUNK_BYTES
_INSERT = "INSERT INTO chunks VALUES (?, ?, ?)"
_ADOPT = "DELETE FROM loose_spools WHERE spool = ?"


@dataclass(frozen=True)
class Blob:
    """A run of chunks in a spool."""

    scope: Scope
    spool: str
    start: int
    stop: int

    def chunks(self) -> Iterator[bytes]:
        for n in range(self.start, self.stop):
            sql = "SELECT sealed FROM chunks WHERE spool = ? AND n = ?"
            rows = self.scope.database.query(sql, self.spool, n)
            yield self.scope.sealer.open(rows[0][0] if rows else b"", _place(self.spool, n))


class Spool:
    def __init__(self, scope: Scope) -> None:
        self.id = f"{time.time_ns():x}{os.urandom(6).hex()}"
        self._scope = scope
        self.count = 0
        self._held: list[tuple[str, tuple[Any, ...]]] = []
        self._held_bytes = 0
        self._loose = False

    async def append(self, data: bytes) -> Blob:
        start, view = self.count, memoryview(data)
        for offset in range(0, len(data), CHUNK_BYTES):
            chunk = view[offset : offset + CHUNK_BYTES]
            sealed = self._scope.sealer.seal(chunk, _place(self.id, self.count))
            self._held.append((_INSERT, (self.id, self.count, sealed)))
            self._held_bytes += len(sealed)
            self.count += 1
            if self._held_bytes > _HELD_BYTES:
                await self.flush()
        return self.since(start)

    def since(self, start: int) -> Blob:
        return Blob(self._scope, self.id, start, self.count)

    async def flush(self) -> None:
        mark = "INSERT OR REPLACE INTO loose_spools VALUES (?, ?)", (self.id, self._scope.owner)
        write, self._held, self._held_bytes, self._loose = [mark, *self._held], [], 0, True
        await flow.commit(self._scope.database, write)

    def attachment(self) -> Write:
        """The statements to commit with the row that names this spool."""
        return [*self._held, (_ADOPT, (self.id,))] if self._loose else self._held

    async def discard(self) -> None:
        """Remove it, unless a row has adopted it."""
        if self._loose:
            await flow.commit(self._scope.database, removal_if_loose(self.id))


class DocumentWriter:
    def __init__(self, spool: Spool, name: str, media_type: str | None) -> None:
        self._spool = spool
        self._name = name
        self._media_type = media_type or _guess_media_type(name)
        self._start = spool.count
        self._size = 0
        self._hash = hashlib.sha256()

    async def write(self, chunk: bytes) -> None:
        self._size += len(chunk)
        self._hash.update(chunk)
        await self._spool.append(chunk)

    def finish(self) -> Document:
        content = self._spool.since(self._start)
        return Document(self._name, self._media_type, self._size, self._hash.hexdigest(), content)


def removal(spool: str) -> tuple[str, tuple[str]]:
    return "DELETE FROM chunks WHERE spool = ?", (spool,)


def removal_if_loose(spool: str) -> Write:
    return [(_ADOPT, (spool,)), removal(spool)]


def _place(spool: str, n: int) -> str:
    return f"chunk {n} of spool\n{spool}"


def _guess_media_type(name: str) -> str:
    import mimetypes

    office = "application/vnd.openxmlformats-officedocument."
    # Python's own table knows these only from 3.14 on.
    known = {
        ".docx": office + "wordprocessingml.document",
        ".xlsx": office + "spreadsheetml.sheet",
        ".pptx": office + "presentationml.presentation",
        ".md": "text/markdown",
    }
    suffix = os.path.splitext(name)[1].lower()
    return known.get(suffix) or mimetypes.types_map.get(suffix, "application/octet-stream")
