"""Listing and searching a granted folder."""

import contextlib
import fnmatch
import itertools
import os
import stat
from collections.abc import Generator, Iterator
from typing import Any, NamedTuple

from plugbay_abi import ToolError
from plugbay_abi.limits import MIB
from plugbay_abi.values import encodable
from plugbay_plugins.files import texts
from plugbay_plugins.files.places import Place

_LISTED, _MATCHES, _SKIPS_NAMED = 5000, 500, 20
_SEARCHED_FILES, _SEARCHED_BYTES = 100_000, 1024 * MIB
_MAX_DEPTH = 64
_AROUND = 200  # characters of a long line
_KINDS = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}


class _Entry(NamedTuple):
    folder: int
    name: str
    path: str
    info: os.stat_result


def listing(place: Place, recursive: bool, start: int) -> dict[str, Any]:
    with contextlib.closing(_walk(place, recursive)) as entries:
        found = [
            {
                "path": encodable(entry.path),
                "kind": _KINDS.get(stat.S_IFMT(entry.info.st_mode), "other"),
                "bytes": entry.info.st_size * stat.S_ISREG(entry.info.st_mode),
            }
            for entry in itertools.islice(entries, start - 1, start + _LISTED)
        ]
    return {"entries": found[:_LISTED], "next": start + _LISTED if len(found) > _LISTED else None}


def search(place: Place, text: str, glob: str, match_case: bool, encoding: str) -> dict[str, Any]:
    matches: list[dict[str, Any]] = []
    skipped, size, more = [], 0, False
    texts.encode("", encoding)
    with contextlib.closing(_walk(place, True)) as entries:
        for count, entry in enumerate(entries):
            if more := len(matches) > _MATCHES or count > _SEARCHED_FILES or size > _SEARCHED_BYTES:
                break
            if not stat.S_ISREG(entry.info.st_mode) or not _is_chosen(entry, glob):
                continue
            try:
                size += len(data := place.read_in(entry.folder, entry.name))
                content = texts.decode(data, encoding, entry.path)
            except (OSError, ToolError):
                skipped.append(encodable(entry.path))
            else:
                lines = _matching(content.removeprefix(texts.BOM), text, match_case)
                found = ({"path": encodable(entry.path), **line} for line in lines)
                matches += itertools.islice(found, _MATCHES + 1)
    unread = {"not_searched": len(skipped), "not_searched_paths": skipped[:_SKIPS_NAMED]}
    return {"matches": matches[:_MATCHES], "more": more or len(matches) > _MATCHES} | unread


def _is_chosen(entry: _Entry, glob: str) -> bool:
    patterns = glob.lower(), glob.lower().removeprefix("**/")
    return any(
        fnmatch.fnmatchcase(n.lower(), p) for n in (entry.path, entry.name) for p in patterns
    )


def _matching(content: str, text: str, match_case: bool) -> Iterator[dict[str, Any]]:
    fold = str if match_case else str.casefold
    if (wanted := fold(text)) not in fold(content):
        return
    for number, line in enumerate(texts.lines(content), 1):
        if (at := fold(line).find(wanted)) >= 0:
            shown = line[max(0, at - _AROUND) : at + _AROUND]
            yield {"line": number, "text": shown.rstrip("\r\n")}


def _walk(place: Place, recursive: bool) -> Generator[_Entry, None, None]:
    def inside(parent: int, name: str, real: str, prefix: str) -> Iterator[_Entry]:
        fd = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
        try:
            for each in (n for n in sorted(os.listdir(fd)) if not place.hides(f"{real}/{n}")):
                with contextlib.suppress(FileNotFoundError, PermissionError, NotADirectoryError):
                    yield (entry := _Entry(fd, each, prefix + each, os.lstat(each, dir_fd=fd)))
                    deeper = recursive and each != ".git" and prefix.count("/") < _MAX_DEPTH
                    if deeper and stat.S_ISDIR(entry.info.st_mode):
                        yield from inside(fd, each, f"{real}/{each}", f"{entry.path}/")
        finally:
            os.close(fd)

    with place.folder() as parent:
        info = os.lstat(place.path.name, dir_fd=parent)
        if stat.S_ISDIR(info.st_mode) and place.grant.is_folder:
            prefix = "" if place.name == "." else f"{place.name}/"
            yield from inside(parent, place.path.name, str(place.path), prefix)
        else:
            yield _Entry(parent, place.path.name, place.name, info)
