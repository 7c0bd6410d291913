"""Where two outcomes differ, with what does not matter left out."""

import contextlib
import hashlib
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import orjson

from plugbay_abi.limits import MIB
from plugbay_abi.values import pointer

ANYTHING = object()

_ABSENT = object()
_UNPACKED_BYTES = 256 * MIB
_TIMESTAMP = re.compile(
    rb"(?<=>)[\dT:.+Z-]+(?=</(?:dcterms:created|dcterms:modified|cp:lastPrinted)>)"
    rb'|(?<= w:date=")[\dT:.+Z-]+|(?<= dT=")[\dT:.+Z-]+'
)


class Difference(NamedTuple):
    path: str
    first: Any
    second: Any

    @property
    def is_one_sided(self) -> bool:
        return self.first is _ABSENT or self.second is _ABSENT

    def describe(self, first: str, second: str) -> str:
        a, b = map(_shown, self[1:])
        same = next(
            (i for i, pair in enumerate(zip(a, b, strict=False)) if len({*pair}) > 1),
            min(len(a), len(b)),
        )
        return f"{self.path}: {first} {_excerpt(a, same)}, {second} {_excerpt(b, same)}"


def differences(first: Any, second: Any, path: tuple[str | int, ...] = ()) -> Iterator[Difference]:
    """As JSON values: 1 is 1.0, and is not true."""
    if isinstance(first, list) and isinstance(second, list):
        first, second = dict(enumerate(first)), dict(enumerate(second))
    elif not isinstance(first, dict) or not isinstance(second, dict):
        is_same = first == second and isinstance(first, bool) == isinstance(second, bool)
        if not is_same and (first is not ANYTHING or second is _ABSENT):
            yield Difference(pointer(list(path)), first, second)
        return
    for key in first | second:
        yield from differences(first.get(key, _ABSENT), second.get(key, _ABSENT), (*path, key))


def essence(data: bytes) -> Any:
    """A document as a JSON value. That of a zip, such as an xlsx or DOCX, has no timestamps."""
    return _essence(data, [_UNPACKED_BYTES], 3)


def _essence(data: bytes, room: list[int], depth: int) -> Any:
    if data.startswith(b"PK\3\4") and depth:
        with (
            contextlib.suppress(zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, ValueError),
            zipfile.ZipFile(io.BytesIO(data)) as archive,
        ):
            members, names = archive.infolist(), set(archive.namelist())
            room[0] -= sum(member.file_size for member in members)
            is_plain = all(
                m.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members
            )
            if room[0] >= 0 and is_plain and len(names) == len(members):
                is_office = "[Content_Types].xml" in names
                return {
                    m.filename: _essence(_member(archive, m, is_office), room, depth - 1)
                    for m in members
                }
    if len(data) <= MIB:
        with contextlib.suppress(UnicodeError):
            return data.decode()
    return [f"{len(data):,} bytes with SHA-256 {hashlib.sha256(data).hexdigest()}"]


def _member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, is_office: bool) -> bytes:
    with archive.open(member) as file:
        content = file.read(member.file_size)
    return (
        _TIMESTAMP.sub(b"", content) if is_office and member.filename.endswith(".xml") else content
    )


def _shown(value: Any) -> str:
    if value is _ABSENT or value is ANYTHING:
        return "nothing" if value is _ABSENT else "something"
    return orjson.dumps(value, default=lambda _: "…").decode()


def _excerpt(text: str, at: int) -> str:
    start = max(at - 30, 0) if len(text) > 100 else 0
    return "…" * bool(start) + text[start : start + 100] + "…" * (len(text) > start + 100)
