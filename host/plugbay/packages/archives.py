"""Unpacking a zip or tar archive that nobody vouches for."""

import gzip
import lzma
import os
import posixpath
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import IO, Any, NamedTuple, Self

from plugbay.errors import PackageError
from plugbay.packages.tree import MAX_DEPTH, MAX_FILES
from plugbay_abi.limits import MIB

MAX_BYTES = 1024 * MIB

_MAX_HEADER_BYTES = 64 * 1024
_MAX_HEADER_FIELDS = 64
_MAX_ALL_HEADERS_BYTES = 2048 * MAX_FILES
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, ValueError)
_PAX = tarfile.XHDTYPE, tarfile.SOLARIS_XHDTYPE, tarfile.XGLTYPE
_HEADERS = *_PAX, tarfile.GNUTYPE_LONGNAME, tarfile.GNUTYPE_LONGLINK


class _Entry(NamedTuple):
    name: str
    mode: int  # with its type, as in stat
    size: int
    open: Callable[[], IO[bytes] | None]
    target: str = ""


def unpack(archive: Path, target: Path) -> None:
    if archive.stat().st_size > MAX_BYTES:
        raise too_large()
    try:
        with archive.open("rb") as file:
            is_zip = file.read(2) == b"PK" and zipfile.is_zipfile(file)
            file.seek(0)
            if is_zip:
                _unpack_zip(file, target)
            else:
                unpack_tar(file, "r:*", target)
    # RuntimeError is zipfile's word for a password or a rare method.
    except (*_DAMAGE, gzip.BadGzipFile, RuntimeError) as error:
        message = f"{archive.name} is not a folder, or a zip or tar archive that can be read"
        raise PackageError(
            "invalid_package", message, str(error).partition("\n")[0].rstrip(":")
        ) from None


def unpack_tar(file: IO[bytes], mode: Any, target: Path) -> None:
    with _Tar.open(fileobj=file, mode=mode, tarinfo=_BoundedTarInfo) as tar:
        _write(_tar_entries(tar), target)


def _unpack_zip(file: IO[bytes], target: Path) -> None:
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        if len(members) > MAX_FILES or sum(member.file_size for member in members) > MAX_BYTES:
            raise too_large()
        _write((_zip_entry(archive, member) for member in members), target)


def _zip_entry(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> _Entry:
    name, mode = member.filename.replace("\\", "/"), member.external_attr >> 16
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        # zipfile unpacks the other methods with no bound on memory.
        raise _refusal(name, "is compressed with a method other than deflate")
    if member.header_offset < 0:
        raise _refusal(name, "lies before the start of the file")
    opener = partial(archive.open, member)
    if stat.S_ISLNK(mode):
        with opener() as link:
            return _Entry(name, mode, 0, opener, os.fsdecode(link.read(4096)))
    kind = stat.S_IFDIR if name.endswith("/") else stat.S_IFREG
    return _Entry(name, kind | mode & 0o777, member.file_size, opener)


class _Tar(tarfile.TarFile):
    header_bytes = 0


class _BoundedTarInfo(tarfile.TarInfo):
    """tarfile reads a header or a sparse file's map whole, however large it says it is."""

    @classmethod
    def fromtarfile(cls, tar: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(tar)
        except (tarfile.InvalidHeaderError, tarfile.TruncatedHeaderError) as error:  # type: ignore[attr-defined]
            raise tarfile.ReadError(error) from None  # tarfile would take it for the end.

    def _proc_member(self, tar: _Tar) -> Any:
        if self.size < 0:  # It would be taken off the total, and lead back to an earlier entry.
            raise tarfile.TarError("an entry's size is negative")
        if self.type == tarfile.GNUTYPE_SPARSE:
            raise tarfile.TarError("it holds a sparse file")
        extension = self.size if self.type in _HEADERS else 0
        tar.header_bytes += tarfile.BLOCKSIZE + extension
        if extension > _MAX_HEADER_BYTES or tar.header_bytes > _MAX_ALL_HEADERS_BYTES:
            raise tarfile.TarError("a header is too large, or there are too many")
        return super()._proc_member(tar)  # type: ignore[misc]

    def _proc_pax(self, tar: _Tar) -> Self:
        """Before Python 3.11.10, tarfile's own parser takes quadratic time and memory."""
        fields = _pax_fields(tar.fileobj.read(self.size))
        tar.fileobj.read(-self.size % tarfile.BLOCKSIZE)
        member = self.fromtarfile(tar)
        if any(key.startswith("GNU.sparse.") for key in fields):
            raise tarfile.TarError("it holds a sparse file")
        if self.type != tarfile.XGLTYPE:
            if int(fields.get("size", member.size)) != member.size:  # As they do from 8 GiB on.
                raise too_large()
            member.name = fields.get("path", member.name)
            member.linkname = fields.get("linkpath", member.linkname)
        return member


def _pax_fields(header: bytes) -> dict[str, str]:
    """Each field is `LENGTH KEY=VALUE` and a newline, where LENGTH counts all of that."""
    fields: dict[str, str] = {}
    for _ in range(_MAX_HEADER_FIELDS):
        if not header:
            return fields
        digits = header[:8].partition(b" ")[0]
        length = int(digits) if digits.isdigit() else 0
        key, equals, value = os.fsdecode(header[len(digits) + 1 : length]).partition("=")
        if not equals or not value.endswith("\n"):
            raise tarfile.TarError("an entry's header is malformed")
        fields[key], header = value[:-1], header[length:]
    raise tarfile.TarError("an entry's header has too many fields")


def _tar_entries(tar: tarfile.TarFile) -> Iterator[_Entry]:
    for member in tar:
        kind = stat.S_IFREG if member.isreg() else stat.S_IFDIR if member.isdir() else 0
        target = member.linkname
        if member.islnk() and not target.startswith("/"):  # Its target counts from the top.
            target = "../" * posixpath.normpath(member.name).count("/") + target
        if member.issym() or member.islnk():
            kind = stat.S_IFLNK
        mode = kind | member.mode & 0o777
        yield _Entry(member.name, mode, member.size, partial(tar.extractfile, member), target)


def _write(entries: Iterable[_Entry], root: Path) -> None:
    """Links come last, so nothing is written through one. The copy checks where each leads."""
    links, size = [], 0
    folders = {root, root.parent}  # One entry can imply dozens.
    for count, entry in enumerate(entries, 1):
        size += entry.size
        path = root / _checked(entry.name)
        folders.update(takewhile(lambda folder: folder not in folders, path.parents))
        if max(count, len(folders) - 2) > MAX_FILES or size > MAX_BYTES:
            raise too_large()
        if "__MACOSX" in path.relative_to(root).parts:
            continue
        try:
            (path if stat.S_ISDIR(entry.mode) else path.parent).mkdir(parents=True, exist_ok=True)
            if stat.S_ISLNK(entry.mode):
                links.append((path, entry))
            elif not stat.S_ISDIR(entry.mode):
                _write_file(entry, path)
        except (FileExistsError, NotADirectoryError):
            raise _refusal(entry.name, "collides with another") from None
    for path, entry in links:
        if os.path.lexists(path):
            raise _refusal(entry.name, "is a link, and other entries would be written through it")
        if not entry.target:
            raise _refusal(entry.name, "is a link to nothing")
        path.symlink_to(entry.target)


def _write_file(entry: _Entry, path: Path) -> None:
    content = entry.open() if stat.S_ISREG(entry.mode) else None
    if content is None:
        raise _refusal(entry.name, "is neither a file nor a folder")
    with content, path.open("xb") as file:
        shutil.copyfileobj(content, file)
    path.chmod(0o755 if entry.mode & 0o100 else 0o644)


def _checked(name: str) -> str:
    parts = name.split("/")
    if name.startswith("/") or ".." in parts:
        raise _refusal(name, "leads out of the package")
    if len(parts) > MAX_DEPTH:
        raise _refusal(name, f"is over {MAX_DEPTH} folders deep")
    return name


def _refusal(name: str, problem: str) -> PackageError:
    return PackageError("invalid_package", f"the archive's entry {name[:200]!r} {problem}")


def too_large() -> PackageError:
    message = f"the archive unpacks to over {MAX_FILES:,} files or {MAX_BYTES // MIB:,} MiB"
    return PackageError("too_large", message, "Leave out what the package does not need.")
