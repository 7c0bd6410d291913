"""Filling a script's working directory, and reading back what the script changed.

What is found there is untrusted. Each step goes by descriptor, no link is followed, and only a
regular file is opened.
"""

import hashlib
import os
import stat
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from plugbay.calls import Document
from plugbay.dispatch.inputs import check_document_limits
from plugbay.journal.spool import DocumentWriter, Spool
from plugbay.pool.worker import Watch
from plugbay.redaction import Redactor
from plugbay_abi.entries import Entry, held
from plugbay_abi.limits import CHUNK_BYTES
from plugbay_abi.names import document_name_problem
from plugbay_abi.values import encodable

FOLDER_MODE = 0o755

_MAX_DEPTH = 128


def fill(work: Path, documents: Sequence[Document], staging: Path, watch: Watch) -> None:
    """They are written where the sandbox cannot interfere, and then moved in."""
    for document in documents:
        path = staging / document.name
        (path if document.kind == "folder" else path.parent).mkdir(parents=True, exist_ok=True)
        if document.kind == "folder":
            path.chmod((document.mode or 0) | 0o700)
        elif document.kind == "link":
            os.symlink(document.read_bytes(), path)
        elif document.kind == "file":
            with path.open("xb") as file:
                for chunk in document.chunks():
                    watch()
                    file.write(chunk)
            path.chmod(document.mode or 0)
            if document.modified_ns is not None:
                os.utime(path, ns=(document.modified_ns, document.modified_ns))
    for name in os.listdir(staging):
        os.rename(staging / name, work / name)
    staging.rmdir()


class Changes:
    """How a working directory differs from the documents that it was filled with."""

    def __init__(
        self, given: Sequence[Document], spool: Spool, watch: Watch, redactor: Redactor | None
    ) -> None:
        self._redactor = redactor
        self._unseen = {document.name: document for document in given}
        self._old_folders = {str(up) for name in self._unseen for up in Path(name).parents}
        self._spool = spool
        self._watch = watch
        self._documents: list[Document] = []
        self._folders: dict[str, int] = {}
        self._skipped: list[str] = []
        self._size = 0

    def find(self, work: Path) -> dict[str, Any]:
        """The fields of a receipt."""
        with held(work, None) as entry:
            self._folder(entry, "")
        found = {"documents": self._documents, "folders": self._folders, "skipped": self._skipped}
        return {
            name: items for name, items in (found | {"deleted": [*self._unseen]}).items() if items
        }

    def _folder(self, entry: Entry, prefix: str) -> bool:
        """Whether it holds anything."""
        entry.permit(0o500)
        fd = entry.open()
        try:
            names = sorted(os.listdir(fd))
            for name in names:
                self._watch()
                count = len(self._documents) + len(self._folders) + len(self._skipped)
                check_document_limits(count, 0)
                with held(name, fd) as inner:
                    self._entry(inner, prefix + name)
        finally:
            os.close(fd)
        return bool(names)

    def _entry(self, entry: Entry, name: str) -> None:
        info = entry.info
        old = self._unseen.get(name)
        if self._redactor and not old and self._redactor.text(name) != name:
            self._skipped.append(encodable(self._redactor.text(name)))
        elif document_name_problem(name) or name.count("/") > _MAX_DEPTH:
            self._skipped.append(encodable(name))
        elif stat.S_ISREG(info.st_mode):
            self._unseen.pop(name, None)
            self._file(entry, name, old)
        elif stat.S_ISDIR(info.st_mode):
            was_there = name in self._old_folders or (old and old.kind == "folder")
            if was_there:
                self._unseen.pop(name, None)
            mode, is_empty = info.st_mode & 0o777, not self._folder(entry, f"{name}/")
            if not was_there and (is_empty or mode != FOLDER_MODE):
                self._folders[name] = mode
        elif old and old.kind == "link" and _target(entry) == old.read_bytes():
            del self._unseen[name]
        else:
            self._skipped.append(name)

    def _file(self, entry: Entry, name: str, old: Document | None) -> None:
        info, mode = entry.info, entry.info.st_mode & 0o777
        entry.permit(0o400)
        with open(entry.open(), "rb", buffering=0) as file:
            if old and (old.kind, old.size, old.mode) == ("file", info.st_size, mode):
                if hashlib.file_digest(file, "sha256").hexdigest() == old.sha256:
                    return
                file.seek(0)
            check_document_limits(len(self._documents) + 1, self._size + info.st_size)
            writer = DocumentWriter(self._spool, name, None, self._redactor)
            while chunk := file.read(min(CHUNK_BYTES, info.st_size + 1)):
                self._size += len(chunk)
                check_document_limits(0, self._size)
                self._watch()
                writer.write(chunk)
        self._documents.append(writer.finish(mode=mode, modified_ns=_clamped(info.st_mtime_ns)))


def _target(entry: Entry) -> bytes | None:
    return entry.link_target() if stat.S_ISLNK(entry.info.st_mode) else None


def _clamped(nanoseconds: int) -> int:
    """A script can set a time that JSON cannot hold."""
    return max(-(2**63), min(nanoseconds, 2**63 - 1))
