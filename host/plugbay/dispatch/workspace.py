"""Filling a script's working directory, and reading back what the script changed.

What is found there is untrusted. Each step goes by descriptor, no link is followed, and only a
regular file is opened.
"""

import contextlib
import hashlib
import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from plugbay.calls import Document
from plugbay.dispatch.inputs import check_document_limits
from plugbay.journal.spool import DocumentWriter, Spool
from plugbay.pool.worker import Watch
from plugbay.redaction import Redactor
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
        with _held(work, None) as (held, info):
            self._folder(held, info, "")
        found = {"documents": self._documents, "folders": self._folders, "skipped": self._skipped}
        return {
            name: items for name, items in (found | {"deleted": [*self._unseen]}).items() if items
        }

    def _folder(self, held: int, info: os.stat_result, prefix: str) -> bool:
        """Whether it holds anything."""
        names = sorted(os.listdir(_readable(held, info, 0o500)))
        for name in names:
            self._watch()
            count = len(self._documents) + len(self._folders) + len(self._skipped)
            check_document_limits(count, 0)
            with _held(name, held) as (inner, inner_info):
                self._entry(inner, inner_info, prefix + name)
        return bool(names)

    def _entry(self, held: int, info: os.stat_result, name: str) -> None:
        old = self._unseen.get(name)
        if self._redactor and not old and self._redactor.text(name) != name:
            self._skipped.append(encodable(self._redactor.text(name)))
        elif document_name_problem(name) or name.count("/") > _MAX_DEPTH:
            self._skipped.append(encodable(name))
        elif stat.S_ISREG(info.st_mode):
            self._unseen.pop(name, None)
            self._file(_readable(held, info, 0o400), info, name, old)
        elif stat.S_ISDIR(info.st_mode):
            was_there = name in self._old_folders or (old and old.kind == "folder")
            if was_there:
                self._unseen.pop(name, None)
            mode, is_empty = info.st_mode & 0o777, not self._folder(held, info, f"{name}/")
            if not was_there and (is_empty or mode != FOLDER_MODE):
                self._folders[name] = mode
        elif old and old.kind == "link" and _target(held, info) == old.read_bytes():
            del self._unseen[name]
        else:
            self._skipped.append(name)

    def _file(self, path: str, info: os.stat_result, name: str, old: Document | None) -> None:
        mode = info.st_mode & 0o777
        with open(path, "rb", buffering=0) as file:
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


@contextlib.contextmanager
def _held(name: str | Path, folder: int | None) -> Iterator[tuple[int, os.stat_result]]:
    held = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=folder)
    try:
        yield held, os.fstat(held)
    finally:
        os.close(held)


def _readable(held: int, info: os.stat_result, needed: int) -> str:
    path = f"/proc/self/fd/{held}"
    if info.st_mode & needed != needed:
        os.chmod(path, info.st_mode | needed)
    return path


def _target(held: int, info: os.stat_result) -> bytes | None:
    return os.readlink(b"", dir_fd=held) if stat.S_ISLNK(info.st_mode) else None


def _clamped(nanoseconds: int) -> int:
    """A script can set a time that JSON cannot hold."""
    return max(-(2**63), min(nanoseconds, 2**63 - 1))
