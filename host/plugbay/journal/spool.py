"""Bulk bytes, kept beside the database in files of sealed chunks.

A spool belongs to one request or one receipt. It is durable before the row that names it commits,
and that commit adds it to the `spools` table. A file that the table lacks is left over.
"""

import contextlib
import hashlib
import itertools
import os
import struct
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from plugbay.calls import Document
from plugbay.home import keys
from plugbay.home.home import Home
from plugbay.journal.scopes import Scope
from plugbay.redaction import Redactor, Stream
from plugbay_abi import syncing

_CHUNK_BYTES = 128 * 1024
_LENGTH = struct.Struct("<I")
_numbers = itertools.count()


@dataclass(frozen=True)
class Blob:
    """The chunks between two offsets of a spool."""

    scope: Scope
    spool: str
    start: int
    stop: int

    def chunks(self) -> Iterator[bytes]:
        offset = self.start
        while offset < self.stop:
            sealed = self._read(offset)
            yield self.scope.sealer.open(sealed, _place(self.spool, offset))
            offset += _LENGTH.size + len(sealed)

    def _read(self, offset: int) -> bytes:
        """Nothing if it is missing, which then fails to open like any other damage."""
        try:
            with open(self.scope.spools / self.spool, "rb", buffering=0) as file:
                (length,) = _LENGTH.unpack(os.pread(file.fileno(), _LENGTH.size, offset))
                return os.pread(file.fileno(), min(length, 2 * _CHUNK_BYTES), offset + _LENGTH.size)
        except (FileNotFoundError, struct.error):
            return b""


class Spool:
    def __init__(self, scope: Scope) -> None:
        self.id = f"{scope.owner}/{next(_numbers)}"
        self.size = 0
        self.has_documents = False
        self._scope = scope
        self._path = scope.spools / self.id

    def append(self, data: bytes) -> Blob:
        start, view = self.size, memoryview(data)
        with self._scope.database.fuse.guarding():
            if not start and not self._path.parent.exists():
                self._path.parent.mkdir(exist_ok=True)
                keys.sync(self._scope.spools)
            with open(self._path, "ab") as file:
                for at in range(0, len(data), _CHUNK_BYTES):
                    chunk = view[at : at + _CHUNK_BYTES]
                    sealed = self._scope.sealer.seal(chunk, _place(self.id, self.size))
                    self.size += file.write(_LENGTH.pack(len(sealed))) + file.write(sealed)
        return self.since(start)

    def since(self, start: int) -> Blob:
        return Blob(self._scope, self.id, start, self.size)

    def sync(self) -> None:
        if not self.size:
            return
        with self._scope.database.fuse.guarding(), open(self._path, "rb", buffering=0) as file:
            syncing.sync(file.fileno(), data_only=True)
            keys.sync(self._path.parent)
            # It is seldom read again, and its pages serve the next.
            if sys.platform == "linux" and not self.has_documents:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def adoption(self) -> tuple[str, tuple[str]]:
        return "INSERT INTO spools VALUES (?)", (self.id,)

    def discard(self) -> None:
        """Remove it unless a row has it. After a failed commit that is for recovery to say."""
        database = self._scope.database
        if not database.fuse.cause and not database.query(
            "SELECT 1 FROM spools WHERE id = ?", self.id
        ):
            self._path.unlink(missing_ok=True)


class DocumentWriter:
    def __init__(
        self, spool: Spool, name: str, media_type: str | None, redactor: Redactor | None = None
    ) -> None:
        self._redacting = Stream(redactor) if redactor else None
        spool.has_documents = True
        self._spool = spool
        self._name = name
        self._media_type = media_type or guess_media_type(name)
        self._start = spool.size
        self._size = 0
        self._hash = hashlib.sha256()

    def write(self, chunk: bytes) -> None:
        self._append(self._redacting.feed(chunk) if self._redacting else chunk)

    def _append(self, chunk: bytes) -> None:
        self._size += len(chunk)
        self._hash.update(chunk)
        self._spool.append(chunk)

    def finish(self, **traits: Any) -> Document:
        if self._redacting:
            self._append(self._redacting.finish())
        content, digest = self._spool.since(self._start), self._hash.hexdigest()
        return Document(self._name, self._media_type, self._size, digest, content, **traits)


def remove_leftovers(home: Home, owner: int) -> None:
    """Remove the spools of `owner`, which must be writing no more, that no row has."""
    for track, database in home.tracks.items():
        folder = home.spools(track) / str(owner)
        with contextlib.suppress(OSError):
            names = {f"{owner}/{name}" for name in os.listdir(folder)}
            sql = "SELECT id FROM spools WHERE id BETWEEN ?1 || '/' AND ?1 || '/~'"
            for name in names - {kept for (kept,) in database.query(sql, str(owner))}:
                (folder.parent / name).unlink(missing_ok=True)
            folder.rmdir()


def _place(spool: str, offset: int) -> str:
    return f"spool\n{spool}\n{offset}"


def guess_media_type(name: str) -> str:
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
