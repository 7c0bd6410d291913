"""Notes, in Markdown."""

import itertools
from functools import partial
from pathlib import Path

from plugbay import Action, App, Cue, Edit, Operation, Resource, Writer
from plugbay_abi import ToolError
from plugbay_abi.shapes import FLAG, closed
from plugbay_plugins.apps import libraries
from plugbay_plugins.apps.items import LINE, Item, brief
from plugbay_plugins.apps.note.headings import headings, section
from plugbay_plugins.files import comparing

_TEXT = {"type": "string", "maxLength": 1_000_000}
_SOME_TEXT = _TEXT | {"minLength": 1}
_HEADING = LINE | {"description": "A heading's text, or its anchor from note/read."}
_OFFSET = {"type": "integer", "minimum": 0}
_MOST_MATCHES, _MOST_LISTED = 1000, 200


def _read(note: Resource, given: Item) -> Item:
    if "heading" not in given:
        return _summary(note) | {"text": note.text}
    heading, end = section(note.text, given["heading"])
    return {"offset": heading.start, "text": note.text[heading.start : end]}


def _summary(note: Resource) -> Item:
    listed = itertools.islice(headings(note.text), _MOST_LISTED)
    outline = [{"level": each.level, "text": each.text, "anchor": each.anchor} for each in listed]
    return {"characters": len(note.text), "headings": outline}


def _append(given: Item) -> list[Operation]:
    where = f" under {brief(given['heading'])}" if "heading" in given else ""
    return [Operation(f"Append {brief(given['text'])}{where}", partial(_appending, given))]


def _appending(given: Item, note: Resource) -> list[Edit]:
    """It starts on a line of its own, and leaves what follows it on one."""
    text, new = note.text, given["text"]
    at = len(text)
    if "heading" in given:
        heading, end = section(text, given["heading"])
        is_first = given.get("position") == "after_heading"
        last = heading.end if is_first else max(len(text[:end].rstrip()), heading.end)
        at = text.find("\n", last) + 1 or len(text)
    before = "\n" * (at > 0 and text[at - 1] != "\n" and not new.startswith("\n"))
    after = "\n" * (at < len(text) and not new.endswith("\n"))
    return [note.splice(at, at, before + new + after)]


def _insert(given: Item) -> list[Operation]:
    def edits(note: Resource) -> list[Edit]:
        if (at := int(given["offset"])) > len(note.text):
            raise ToolError(f"the note has only {len(note.text)} characters", code="anchor_lost")
        return [note.splice(at, at, given["text"])]

    return [Operation(f"Insert {brief(given['text'])}", edits, as_read=True)]


def _replace(given: Item) -> list[Operation]:
    label = f"Replace {brief(given['old'])} with {brief(given['new'])}"
    return [Operation(label, partial(_replacing, given), destructive=True, as_read=True)]


def _replacing(given: Item, note: Resource) -> list[Edit]:
    old, text = given["old"], note.text
    start, end = 0, len(text)
    if "heading" in given:
        heading, end = section(text, given["heading"])
        start = heading.start
    if (first := text.find(old, start, end)) < 0:
        raise ToolError(f"{brief(old)} is not there", code="no_match", hint="Use note/read.")
    if not given.get("all") and text.find(old, first + 1, end) >= 0:
        hint = "Quote more of it, name a heading, or set all."
        raise ToolError(f"{brief(old)} occurs more than once", code="ambiguous_match", hint=hint)
    if text.count(old, start, end) > _MOST_MATCHES:
        raise ToolError(f"{brief(old)} occurs over {_MOST_MATCHES} times", code="too_large")
    edits: list[Edit] = []
    while (at := text.find(old, start, end)) >= 0:
        edits.append(note.splice(at, start := at + len(old), given["new"]))
    return edits[::-1]


def _set(given: Item) -> list[Operation]:
    edits = partial(_rewriting, given["text"])
    return [Operation("Rewrite the note", edits, destructive=True, as_read=True)]


def _rewriting(text: str, note: Resource) -> list[Edit]:
    """Only the lines that differ, so that it meets few of the person's edits."""
    old, new = note.text.splitlines(keepends=True), text.splitlines(keepends=True)
    starts = list(itertools.accumulate(map(len, old), initial=0))
    return [
        note.splice(starts[start], starts[stop], "".join(lines))
        for start, stop, lines in reversed(comparing.blocks(old, new))
    ]


def _scroll(note: Resource, given: Item) -> list[Cue]:
    heading, _ = section(note.text, given["heading"])
    return [Cue({"line": note.text.count("\n", 0, heading.start) + 1})]


def _outline(note: Resource, given: Item) -> list[Item]:
    listed = itertools.islice(headings(note.text), _MOST_LISTED)
    return [
        {"level": each.level, "text": each.text, "line": note.text.count("\n", 0, each.start) + 1}
        for each in listed
    ]


APP = App(
    "note",
    "Notes",
    "note",
    Path(__file__).with_name("view"),
    read=Action(closed(heading=_HEADING), _read),
    writers={
        "append": Writer(
            "Add Markdown on a new line: at the end of the note, or of a heading's section.",
            closed(
                {"text": _SOME_TEXT}, heading=_HEADING, position={"enum": ["end", "after_heading"]}
            ),
            _append,
        ),
        "insert": Writer(
            "Insert text `offset` characters into the note, as it was at `revision`.",
            closed({"text": _SOME_TEXT, "offset": _OFFSET}),
            _insert,
        ),
        "replace": Writer(
            "Replace `old`, which must occur once unless `all` is set, with `new`.",
            closed({"old": _SOME_TEXT, "new": _TEXT}, heading=_HEADING, all=FLAG),
            _replace,
            destructive=True,
        ),
        "set": Writer("Replace all of a note.", closed({"text": _TEXT}), _set, destructive=True),
    },
    commands={"scrollToHeading": Action(closed({"heading": _HEADING}), _scroll)},
    requests={"outline": Action(closed(), _outline)},
    summary=_summary,
    has_text=True,
    libraries={"codemirror": libraries.find("elements/codemirror/dist")},
)
