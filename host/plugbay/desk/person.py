"""The person's edits. They need no lease, and are saved once however often they are sent."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import orjson

from plugbay.desk import ledger, rebasing
from plugbay.desk.apps import Action, Cue
from plugbay.desk.shelf import Shelf
from plugbay.desk.space import Space
from plugbay.desk.windows import Message, Viewer
from plugbay.desk.wording import SUGGESTIONS, quoted
from plugbay.journal.edits import Change, Edit, Put, Resource, Splice
from plugbay.validation import Validator
from plugbay_abi import ToolError
from plugbay_abi.shapes import INTEGER, TEXT, closed

_OWN_ACTIONS = {  # Those that every app has, with their arguments.
    "accept": closed({"suggestion": TEXT}),
    "dismiss": closed({"suggestion": TEXT}),
    "undo": closed({"revision": INTEGER | {"minimum": 1}}),
}


def edit_text(space: Space, viewer: Viewer, message: Message) -> Message:
    """Text edits count from `base`. If that is not the last revision, the page moves them on."""
    now = space.shelf.current(message["id"])
    if now.seen.get(viewer.id, 0) >= message["seq"]:
        return {}
    if not space.apps[now.app].has_text:
        raise ToolError(f"{now.id} has no text", code="invalid_arguments")
    if now.revision != message["base"]:
        return {"retry": True}
    try:
        edits = [
            Splice(int(start), now.between(int(start), int(end)), new)
            for start, end, new in reversed(message["splices"])
        ]
        change = Change("user", "type", tuple(edits), page=viewer.id, seq=message["seq"])
        return {} if space.shelf.save(now, change) else {"retry": True}
    except ValueError as error:
        raise ToolError(str(error), code="invalid_arguments") from None


def act(space: Space, viewer: Viewer, message: Message) -> Message:
    """An action names what it changes, so it applies to the last revision, whatever that is."""
    while (now := space.shelf.current(message["id"])).seen.get(viewer.id, 0) < message["seq"]:
        results, run = _results(space.shelf, now, viewer, message)
        edits, cues = edits_and_cues(results)
        if message["action"] not in _OWN_ACTIONS:
            _check_other_tabs(space.shelf, now, viewer, int(message["base"]), edits)
        change = Change("user", message["action"], edits, run, page=viewer.id, seq=message["seq"])
        if space.shelf.save(now, change):
            if run:
                ledger.show_outcome(space, now.id, run, f"{change.action}ed")
            for cue in cues:
                viewer.send({"type": "cue", "id": now.id, "data": cue.data})
    return {}


def run_action(actions: Mapping[str, Action], name: str, now: Resource, arguments: Any) -> Any:
    if name not in actions:
        hint = f"It has: {', '.join(actions) or 'none'}."
        raise ToolError(f"{now.app} has no {name[:80]!r}", code="unsupported_action", hint=hint)
    check(actions[name].input, arguments)
    return actions[name].run(now, arguments)


def edits_and_cues(results: Sequence[Edit | Cue]) -> tuple[tuple[Edit, ...], list[Cue]]:
    """Without the edits that change nothing."""
    edits = tuple(each for each in results if not isinstance(each, Cue) and each.old != each.new)
    return edits, [each for each in results if isinstance(each, Cue)]


def check(schema: dict[str, Any], value: Any) -> None:
    if violation := _validator(orjson.dumps(schema)).violation(value):
        raise ToolError(str(violation), code="invalid_arguments", hint=violation.hint)


@functools.lru_cache(maxsize=512)
def _validator(schema: bytes) -> Validator:
    return Validator(orjson.loads(schema))


def _results(
    shelf: Shelf, now: Resource, viewer: Viewer, message: Message
) -> tuple[list[Any], str | None]:
    name, arguments = message["action"], message["arguments"]
    if name in _OWN_ACTIONS:
        check(_OWN_ACTIONS[name], arguments)
    if name == "accept":
        return ledger.accepting(shelf, now, arguments["suggestion"])
    if name == "dismiss":
        put = now.put(arguments["suggestion"], None, SUGGESTIONS)
        return [put], (put.old or {}).get("run")
    if name == "undo":
        return _undoing(shelf, now, viewer, int(arguments["revision"])), None
    actions = shelf.apps[now.app].actions
    try:
        return list(run_action(actions, name, now, arguments)), None
    except ToolError as error:
        if error.code != "not_found" or not (back := _removed(shelf, now, viewer, message)):
            raise
    return [*back, *run_action(actions, name, now.edited(back), arguments)], None


def _check_other_tabs(
    shelf: Shelf, now: Resource, viewer: Viewer, base: int, edits: Sequence[Edit]
) -> None:
    """The person wins over a model, but not unawares over what they typed in another tab."""
    puts = [e for e in edits if isinstance(e, Put) and e.table == "items" and e.old and e.new]
    if not puts or base >= now.revision:
        return
    others = (c for c in shelf.since(now, base) or () if c.page and c.page != viewer.id)
    theirs = [edit for edit in rebasing.edits_of(others) if isinstance(edit, Put)]
    for put, other in itertools.product(puts, theirs):
        if (put.table, put.id) != (other.table, other.id):
            continue
        for name in rebasing.fields_of(put) & rebasing.fields_of(other):
            if name != "parent" and isinstance(saved := now.items[put.id].get(name), str | list):
                message = f"another tab saved {quoted(_words(saved), 200)} here meanwhile"
                hint = "Press Enter in your text to replace that, or Escape to keep it."
                raise ToolError(message, code="edit_conflict", hint=hint)


def _words(value: str | list[Any]) -> str:
    return value if isinstance(value, str) else "; ".join(map(str, value))


def _undoing(shelf: Shelf, now: Resource, viewer: Viewer, revision: int) -> list[Edit]:
    changes = shelf.since(now, revision - 1)
    if not changes or changes[0].page != viewer.id or changes[0].run:
        raise ToolError("that is no edit of yours", code="not_revertible")
    return ledger.undoing(shelf, now, [revision])


def _removed(shelf: Shelf, now: Resource, viewer: Viewer, message: Message) -> list[Edit]:
    """The person wins: an item that others removed meanwhile comes back, with those it names."""
    others = (c for c in shelf.since(now, int(message["base"])) or () if c.page != viewer.id)
    gone: dict[str, dict[str, Put]] = {}
    for edit in rebasing.edits_of(others):
        if isinstance(edit, Put) and not edit.new and edit.id not in now.table(edit.table):
            gone.setdefault(edit.id, {})[edit.table] = edit.inverse()
    back: list[Edit] = []
    named = list(message["arguments"].values())
    while named:
        if isinstance(name := named.pop(), str):
            for put in gone.pop(name, {}).values():
                back.append(put)
                named += (put.new or {}).values()
    return back
