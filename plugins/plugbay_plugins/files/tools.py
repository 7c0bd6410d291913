"""What each file tool does. A change is planned at admission, and applied after its approval."""

import hashlib
from typing import Any, NamedTuple

from plugbay import Host, Plan, Request, visible
from plugbay_abi import ToolError
from plugbay_abi.limits import MIB
from plugbay_plugins.files import browsing, places, replacing, splices, texts
from plugbay_plugins.files.places import Place
from plugbay_plugins.files.sheets import Sheet

_DEFAULT_LIMIT = 2000
_RETURNED_CHARS = MIB


class _Change(NamedTuple):
    old: bytes | None
    new: bytes
    text: str
    splices: list[splices.Splice]


def listing(host: Host, request: Request) -> dict[str, Any]:
    given = request.arguments
    if "handle" not in given:
        parts = "handle", "path", "is_folder", "writable"
        return {"grants": [{p: getattr(g, p) for p in parts} for g in places.usable(host, request)]}
    with places.naming_errors(place := Place.of(host, request)):
        return browsing.listing(place, given.get("recursive", False), int(given.get("start", 1)))


def search(host: Host, request: Request) -> dict[str, Any]:
    given = request.arguments
    how = given.get("glob", "*"), given.get("match_case", False), given.get("encoding", "utf-8")
    with places.naming_errors(place := Place.of(host, request)):
        return browsing.search(place, given["text"], *how)


def read(host: Host, request: Request) -> dict[str, Any]:
    return _lines(_text(host, request), *_window(request.arguments))


def read_csv(host: Host, request: Request) -> dict[str, Any]:
    return _rows(_sheet(_text(host, request), request.arguments), *_window(request.arguments))


def plan(host: Host, request: Request) -> Plan:
    place = Place.of(host, request, changing=True)
    with places.naming_errors(place):
        change = _change(place, request, _content(place, request))
    if change.new == change.old:
        raise ToolError(f"that would leave {place.name} as it is", code="no_change")
    name = visible(str(place.path), keep="")
    shown = splices.diff(change.text, change.splices, name, change.old is None)
    if len(shown) > splices.MOST_SHOWN:
        raise splices.too_large_to_show()
    return Plan(shown, [str(place.path), _digest(change.old), _digest(change.new)])


def apply(host: Host, request: Request) -> dict[str, Any]:
    place = Place.of(host, request, changing=True)
    path, before, after = request.plan.state
    try:
        old = _content(place, request)
    except (OSError, ToolError):
        raise replacing.changed(place) from None
    if (str(place.path), _digest(old)) != (path, before):
        raise replacing.changed(place)
    new = _change(place, request, old).new
    assert _digest(new) == after
    with places.naming_errors(place):
        replacing.replace(place, old, new)
    return {"path": place.name, "bytes": len(new), "sha256": after, "created": old is None}


def _text(host: Host, request: Request) -> str:
    with places.naming_errors(place := Place.of(host, request)):
        return texts.decode(place.read(), request.arguments.get("encoding", "utf-8"), place.name)


def _window(given: dict[str, Any]) -> tuple[int, int]:
    return int(given.get("start", 1)), int(given.get("limit", _DEFAULT_LIMIT))


def _content(place: Place, request: Request) -> bytes | None:
    try:
        return place.read()
    except FileNotFoundError:
        if request.tool != "files/write":
            raise
    place.check_new_name(request.arguments.get("path", ""))
    return None


def _change(place: Place, request: Request, old: bytes | None) -> _Change:
    given = request.arguments
    encoding = given.get("encoding", "utf-8")
    text = texts.decode(old or b"", encoding, place.name)
    if old and texts.encode(text, encoding) != old:
        hint = "Name its exact encoding: utf-8 with or without a BOM, utf-16-le or utf-16-be."
        message = f"{encoding} would not write the rest of {place.name} back as it is"
        raise ToolError(message, code="not_supported", hint=hint)
    if request.tool == "files/write":
        # Reading hides a BOM, and a spreadsheet needs it.
        bom = texts.BOM * (text.startswith(texts.BOM) and not given["text"].startswith(texts.BOM))
        spans = splices.for_rewrite(text, bom + given["text"])
    elif request.tool == "files/edit":
        spans = splices.for_edit(text, given["old"], given["new"], given.get("all", False))
    else:
        spans = _sheet(text, given).splices(given)
    new = texts.encode(splices.applied(text, spans), encoding)
    if len(new) > places.MAX_BYTES:
        raise ToolError(f"{place.name} would be over 32 MiB", code="too_large")
    return _Change(old, new, text, spans)


def _sheet(text: str, given: dict[str, Any]) -> Sheet:
    return Sheet(text, given.get("separator"), int(given.get("header_row", 0)))


def _lines(text: str, start: int, limit: int) -> dict[str, Any]:
    lines, size = texts.lines(text.removeprefix(texts.BOM)), 0
    taken: list[str] = []
    for line in lines[start - 1 : start - 1 + limit]:
        if (size := size + len(line)) > _RETURNED_CHARS and taken:
            break
        taken.append(line)
    following = start + len(taken)
    text, more = "".join(taken), {"lines": len(lines), "next": _next(following, len(lines))}
    if len(text) > _RETURNED_CHARS:  # One line is that long.
        text, more["characters_left_out"] = text[:_RETURNED_CHARS], len(text) - _RETURNED_CHARS
    return {"text": text} | more


def _rows(sheet: Sheet, start: int, limit: int) -> dict[str, Any]:
    rows: list[dict[str, Any]] = []
    number, size = max(start, sheet.header_row + 1), 0
    while number <= len(sheet) and len(rows) < limit and size <= _RETURNED_CHARS:
        if "".join(values := sheet.values(number)).strip():
            while len(values) > len(sheet.columns) and not values[-1].strip():
                values.pop()
            beyond = (f"#{n}" for n in range(len(sheet.columns) + 1, len(values) + 1))
            rows.append(
                {"row": number, "cells": dict(zip((*sheet.columns, *beyond), values, strict=False))}
            )
            size += sum(map(len, (*values, *sheet.columns)))
        number += 1
    layout = {"separator": sheet.separator, "header_row": sheet.header_row}
    return {"columns": sheet.columns, "rows": rows, "next": _next(number, len(sheet))} | layout


def _next(number: int, last: int) -> int | None:
    return number if number <= last else None


def _digest(content: bytes | None) -> str | None:
    return None if content is None else hashlib.sha256(content).hexdigest()
