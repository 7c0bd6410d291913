"""A change to a text as replaced spans. The new text and the diff are both made from those."""

import bisect
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from plugbay_abi import ToolError
from plugbay_abi.limits import MIB
from plugbay_plugins.files import comparing, texts
from plugbay_plugins.files.comparing import Block
from plugbay_plugins.files.places import MAX_BYTES

MOST_SHOWN = 8 * MIB

_MOST_PLACES = 100_000
_CONTEXT = 3


class Splice(NamedTuple):
    start: int
    stop: int
    text: str


def applied(text: str, splices: list[Splice], start: int = 0, stop: int | None = None) -> str:
    """The splices are in order, and do not overlap."""
    pieces: list[str] = []
    for splice in splices:
        pieces += text[start : splice.start], splice.text
        start = splice.stop
    return "".join(pieces) + text[start:stop]


def for_edit(text: str, old: str, new: str, everywhere: bool) -> list[Splice]:
    """Line ends in `old` match the file's, and those in `new` become the file's."""
    end = texts.line_end(text)
    for wanted in dict.fromkeys((re.sub(r"\r\n?|\n", end, old), old)):
        if count := text.count(wanted):
            break
    else:
        raise ToolError("the file does not hold `old`", code="no_match", hint="Read it again.")
    first = text.find(wanted)
    if not everywhere and text.find(wanted, first + 1) >= 0:
        hint = 'Give more of the text around it, or "all": true.'
        raise ToolError("`old` occurs more than once", code="ambiguous_match", hint=hint)
    if not re.search("\r(?!\n)", new) and "\r" not in old:
        new = re.sub(r"\r?\n", end, new)
    if len(text) + count * (len(new) - len(wanted)) > MAX_BYTES:
        raise ToolError("the file would be over 32 MiB", code="too_large")
    if count > _MOST_PLACES:
        raise too_large_to_show()
    splices, at = [], first
    while at >= 0:
        splices.append(Splice(at, at + len(wanted), new))
        at = text.find(wanted, at + len(wanted))
    return splices


def too_large_to_show() -> ToolError:
    message = f"a person cannot review a diff of over 8 MiB, or {_MOST_PLACES:,} places"
    return ToolError(message, code="too_large", hint="Make the change in parts, or with a script.")


def for_rewrite(old: str, new: str) -> list[Splice]:
    before = texts.lines(old)
    starts, splices = _starts(before), list[Splice]()
    for start, stop, lines in comparing.blocks(before, texts.lines(new)):
        if stop - start == len(lines) > comparing.MOST_COMPARED:  # They may still pair up.
            changed = ((n, line) for n, line in enumerate(lines, start) if line != before[n])
            splices += (Splice(starts[n], starts[n + 1], line) for n, line in changed)
        else:
            splices.append(Splice(starts[start], starts[stop], "".join(lines)))
    return splices


def diff(text: str, splices: list[Splice], name: str, is_new: bool) -> str:
    lines = texts.lines(text)
    shown = [f"--- {'/dev/null' if is_new else name}\n+++ {name}\n"]
    shift = 0
    for hunk in _hunks(list(_changes(text, lines, splices))):
        first, last = max(0, hunk[0].start - _CONTEXT), min(len(lines), hunk[-1].stop + _CONTEXT)
        body: list[str] = []
        at = first
        for start, stop, added in hunk:
            body += _marked(" ", lines[at:start]), _marked("-", lines[start:stop])
            body.append(_marked("+", added))
            at = stop
        size = last - first
        grown = size + sum(len(added) - (stop - start) for start, stop, added in hunk)
        heading = f"@@ -{first + bool(size)},{size} +{first + shift + bool(grown)},{grown} @@\n"
        shown += heading, *body, _marked(" ", lines[at:last])
        shift += grown - size
    return "".join(shown)


def _changes(text: str, lines: list[str], splices: list[Splice]) -> Iterator[Block]:
    starts = _starts(lines)
    groups: list[tuple[int, int, list[Splice]]] = []
    for splice in splices:
        # With a line on each side, since a change to a line's end can join it to its neighbour.
        first = max(0, bisect.bisect_left(starts, splice.start) - 1)
        last = min(len(lines), bisect.bisect_right(starts, splice.stop))
        if groups and first < groups[-1][1]:
            first, _, members = groups.pop()
        else:
            members = []
        members.append(splice)
        groups.append((first, last, members))
    for first, last, members in groups:
        old = lines[first:last]
        new = texts.lines(applied(text, members, starts[first], starts[last]))
        if old != new:
            start, stop, added = comparing.middle(old, new)
            yield Block(first + start, first + stop, added)


def _hunks(changes: list[Block]) -> list[list[Block]]:
    hunks: list[list[Block]] = []
    for change in changes:
        if not hunks or change.start - hunks[-1][-1].stop > 2 * _CONTEXT:
            hunks.append([])
        hunks[-1].append(change)
    return hunks


def _marked(mark: str, lines: list[str]) -> str:
    note = "\n\\ No newline at end of line\n"
    return "".join(mark + line + ("" if line.endswith("\n") else note) for line in lines)


def _starts(lines: list[str]) -> list[int]:
    return [0, *itertools.accumulate(map(len, lines))]
