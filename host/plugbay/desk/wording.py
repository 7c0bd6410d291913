"""Edits in words, for a model and for a person who approves."""

from collections.abc import Iterable, Sequence

import orjson

from plugbay.desk import rebasing
from plugbay.journal.edits import Change, Edit, Item, Put, Resource, Splice

TEXT = "text"  # Stands for a resource's text among the ids of its items.
SUGGESTIONS = "suggestions"

_MOST_TOLD = 20
_NAMING = "text", "front", "prompt", "title"


def quoted(text: str, most: int = 60) -> str:
    return orjson.dumps(text if len(text) <= most else f"{text[: most - 1]}…").decode()


def entities(edits: Iterable[Edit]) -> list[str]:
    names = (TEXT if isinstance(e, Splice) else e.id if e.table == "items" else "" for e in edits)
    return list(dict.fromkeys(filter(None, names)))


def user_patch(changes: Iterable[Change]) -> str | None:
    """What the person did in these changes."""
    theirs = rebasing.edits_of(change for change in changes if change.source == "user")
    edits = [edit for edit, _ in rebasing.joined([(edit, False) for edit in theirs])]
    told = [_told(edit) for edit in edits if isinstance(edit, Splice) or edit.table == "items"]
    more = [f"and {len(told) - _MOST_TOLD} more edits"] * (len(told) > _MOST_TOLD)
    return "; ".join(told[:_MOST_TOLD] + more) or None


def diff(title: str, edits: Sequence[Edit]) -> str:
    lines = [f"--- {quoted(title)}", f"+++ {quoted(title)}"]
    for edit in edits:
        if isinstance(edit, Splice):
            lines.append(f"@@ character {edit.at} @@")
            old, new = edit.old, edit.new
        else:
            lines.append(f"@@ {edit.id} @@")
            was, will = edit.old, edit.new
            if not (was and will):
                was, will = _content(was), _content(will)
            old, new = _fields(was, will), _fields(will, was)
        lines += [f"-{line}" for line in old.split("\n") if old]
        lines += [f"+{line}" for line in new.split("\n") if new]
    return "\n".join(lines) + "\n"


def for_the_person(conflict: rebasing.Conflict, now: Resource) -> str:
    """An item by its words, since the person never sees its id."""
    if not isinstance(conflict, rebasing.ItemConflict):
        return str(conflict)
    put = conflict.put
    item = now.items.get(put.id) or put.new or put.old or {}
    name = next((item[key] for key in _NAMING if isinstance(item.get(key), str)), None)
    return f"“{name[:50]}”" if name else "one of its items"


def _content(item: Item | None) -> Item:
    """Without its place, and what was never filled in."""
    filled = ((name, value) for name, value in (item or {}).items() if value not in (None, "", []))
    return {name: value for name, value in filled if name != "order"}


def _told(edit: Splice | Put) -> str:
    if isinstance(edit, Splice):
        parts = (("deleted", edit.old), ("typed", edit.new))
        return " and ".join(f"{verb} {quoted(text, 200)}" for verb, text in parts if text)
    if edit.new is None:
        return f"removed {edit.id}"
    fields = _fields(edit.new, edit.old).replace("\n", ", ")
    return f"{'changed' if edit.old else 'added'} {edit.id} ({fields[:200]})"


def _fields(item: Item | None, other: Item | None) -> str:
    return "\n".join(
        f"{name}: {orjson.dumps(value).decode()}"
        for name, value in (item or {}).items()
        if value != (other or {}).get(name, ...)
    )
