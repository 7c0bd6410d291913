"""Markdown headings, as anchors that still hold after the text around them has changed."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from plugbay_abi import ToolError

_MARKED = re.compile(r"^ {0,3}(?:(`{3,}|~{3,})|(#{1,6})(?![^ \t\r\n]))(.*)", re.M)


class Heading(NamedTuple):
    level: int
    text: str
    anchor: str
    start: int
    end: int  # of its line


def headings(text: str) -> Iterator[Heading]:
    """Those written with #, outside code fences. A repeated one's anchor gets -1, -2 and so on."""
    fence, counts = "", dict[str, int]()
    for found in _MARKED.finditer(text):
        marks, hashes, rest = found.groups()
        if marks and not fence:
            fence = "" if marks[0] == "`" and "`" in rest else marks
        elif marks and marks.startswith(fence) and not rest.strip():
            fence = ""
        elif hashes and not fence:
            title = _title(rest)
            slug = re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-")
            counts[slug] = (earlier := counts.get(slug, 0)) + 1
            anchor = f"#{slug}-{earlier}" if earlier else f"#{slug}"
            yield Heading(len(hashes), title, anchor, *found.span())


def section(text: str, name: str) -> tuple[Heading, int]:
    """The heading with this text or anchor, and where its section ends."""
    every = list(headings(text))
    found = [each for each in every if each.anchor == name]
    found = found or [each for each in every if each.text == name.lstrip("#").strip()]
    if len(found) != 1:
        hint = f"Use one of: {', '.join(each.anchor for each in (found or every)[:30]) or 'none'}."
        if found:
            raise ToolError(f"{name!r} names several headings", code="ambiguous_match", hint=hint)
        raise ToolError(f"there is no heading {name!r}", code="anchor_lost", hint=hint)
    [heading] = found
    later = (h.start for h in every if h.start > heading.start and h.level <= heading.level)
    return heading, next(later, len(text))


def _title(rest: str) -> str:
    bare = rest.strip().rstrip("#")
    return bare.strip() if not bare or bare[-1] in " \t" else rest.strip()
