"""Reaching a file inside a grant. Each step opens one name and follows no link."""

import contextlib
import os
import stat
import sys
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from plugbay import FileGrant, Host, Request
from plugbay_abi import ToolError, entries
from plugbay_abi.limits import MIB
from plugbay_abi.names import document_name_problem

MAX_BYTES = 32 * MIB

_DATA_VOLUME = "/system/volumes/data"  # A second way to every file on a Mac, and not a link.
_NOT_TEXT = (".pdf", ".png", ".jpg", ".jpeg", ".gif", ".docx", ".xlsx", ".xls", ".pptx", ".zip")


class Place:
    """A path that a grant covers. Links are resolved once, here, and must stay inside it."""

    def __init__(self, grant: FileGrant, path: str, hidden: tuple[Path, ...]) -> None:
        self.grant = grant
        self._hidden = tuple(f"{_spelling(each)}/" for each in hidden)
        top = Path(grant.path)
        if "\0" in path:
            raise ToolError("a path cannot hold a NUL", code="invalid_arguments")
        if grant.is_folder:
            self.path = Path(os.path.realpath(top / path))
        else:
            self.path = top if path in ("", ".", top.name, grant.path) else Path("/")
        if not self.path.is_relative_to(top) or self.hides(self.path):
            hint = "It needs a file grant of its own: `plugbay files allow PATH`."
            message = f"{path!r} leads out of the grant {grant.handle}"
            raise ToolError(message, code="permission_denied", hint=hint)
        self.name = self.path.relative_to(top if grant.is_folder else top.parent).as_posix()

    @classmethod
    def of(cls, host: Host, request: Request, changing: bool = False) -> "Place":
        handle, path = request.arguments["handle"], request.arguments.get("path", "")
        grant = next((each for each in usable(host, request) if each.handle == handle), None)
        if grant is None or (changing and not grant.writable):
            why = "read-only" if grant else "no file grant of this conversation"
            hint = "files/list shows the grants. A person gives one with `plugbay files allow`."
            raise ToolError(f"{handle!r} is {why}", code="permission_denied", hint=hint)
        return cls(grant, path, host.files.hidden())

    def hides(self, path: str | Path) -> bool:
        return f"{_spelling(path)}/".startswith(self._hidden)

    @contextlib.contextmanager
    def folder(self, create: bool = False) -> Iterator[int]:
        """The folder that holds it."""
        fd, reached = os.open("/", entries.PASSAGE), Path("/")
        try:
            for name in self.path.parts[1:-1]:
                if create and reached.is_relative_to(self.grant.path):
                    with contextlib.suppress(FileExistsError):
                        os.mkdir(name, dir_fd=fd)
                fd, outer, reached = os.open(name, entries.PASSAGE, dir_fd=fd), fd, reached / name
                os.close(outer)
            yield fd
        finally:
            os.close(fd)

    def read(self) -> bytes:
        with self.folder() as folder:
            return self.read_in(folder, self.path.name)

    def read_in(self, folder: int, name: str) -> bytes:
        with entries.held(name, folder) as entry:
            self._check(entry.info)
            with open(entry.open(), "rb") as file:
                return file.read(MAX_BYTES + 1)

    def check_new_name(self, given: str) -> None:
        if given.endswith("/") or self.path.suffix.lower() in _NOT_TEXT:
            message = f"{given} does not name a text file, and only those can be written"
            raise ToolError(message, code="not_supported")
        if problem := document_name_problem(self.name):
            raise ToolError(problem.replace("document", "file"), code="invalid_arguments")

    def _check(self, info: os.stat_result) -> None:
        if not stat.S_ISREG(info.st_mode):
            kind = "a folder" if stat.S_ISDIR(info.st_mode) else "not a regular file"
            raise ToolError(f"{self.name} is {kind}", code="not_supported")
        if info.st_nlink > 1 and self.grant.is_folder:
            message = f"{self.name} is a hard link, and its other name may lie outside the grant"
            raise ToolError(message, code="permission_denied", hint="Grant the file itself.")
        if info.st_size > MAX_BYTES:
            raise ToolError(f"{self.name} is over {MAX_BYTES // MIB} MiB", code="too_large")


def _spelling(path: str | Path) -> str:
    """A Mac's disk takes a name in any case, and in any of Unicode's forms."""
    if sys.platform == "darwin":
        return unicodedata.normalize("NFD", str(path)).casefold().removeprefix(_DATA_VOLUME)
    return str(path)


def usable(host: Host, request: Request) -> list[FileGrant]:
    scope = {"track": request.track, "account": request.account}
    return host.files.usable(conversation=request.conversation, **scope)


@contextlib.contextmanager
def naming_errors(place: Place) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise ToolError(f"there is no {place.name}", code="not_found") from None
    except OSError as error:
        raise ToolError(f"{place.name}: {error.strerror}", code="file_failed") from None
