"""Taking back a run, and deciding on a suggestion. Both read the stored changes."""

from collections.abc import Sequence

from plugbay.desk import rebasing
from plugbay.desk.shelf import Shelf
from plugbay.desk.space import Space
from plugbay.desk.wording import SUGGESTIONS, for_the_person
from plugbay.journal.edits import Change, Edit, Put, Resource, edit_from_json
from plugbay_abi import ToolError


def is_revertible(own: Sequence[Change]) -> bool:
    """Whether a run's changes are all there, and something is left of them."""
    if not own or not own[0].begins or own[-1].reverts:
        return False
    return own[-1].action != "dismiss" or has_content(own)


def revert(space: Space, resource_id: str, run: str) -> Resource:
    """All of it in one change, or none of it."""
    space.settings.check()
    shelf = space.shelf
    with space.lease(resource_id):
        while True:
            own, now = shelf.stored.of_run(run), shelf.current(resource_id)
            if not is_revertible(own):
                message = "that call changed nothing, or was reverted or pruned"
                raise ToolError(message, code="not_revertible")
            if space.unsaved(resource_id) == "dirty":
                hint = "Finish or cancel that edit first."
                raise ToolError("it has unsaved edits", code="unsaved_work", hint=hint)
            edits = undoing(shelf, now, [change.revision for change in own])
            waiting = (name for name, each in now.table(SUGGESTIONS).items() if each["run"] == run)
            edits += [now.put(name, None, SUGGESTIONS) for name in waiting]
            if saved := shelf.save(now, Change("user", "revert", tuple(edits), run, True)):
                status = "reverted" if has_content(own) else "dismissed"
                show_outcome(space, resource_id, run, status)
                return saved


def show_outcome(space: Space, resource_id: str, run: str, status: str) -> None:
    """On the window's strip, if that still tells of this run."""
    window = space.windows.get(resource_id)
    if window and window.presence and run.split(":", 2)[-1] == window.presence["run"]:
        revertible = is_revertible(space.shelf.stored.of_run(run))
        space.show(resource_id, window.presence | {"status": status, "revertible": revertible})


def suggestion_state(own: Sequence[Change]) -> str | None:
    """What has become of the suggestion that a run made, if it made one."""
    for change in reversed(own):
        for edit in change.edits:
            if isinstance(edit, Put) and edit.table == SUGGESTIONS:
                decided = "accepted" if change.action == "accept" else "dismissed"
                return "waiting" if edit.new else decided
    return None


def has_content(own: Sequence[Change]) -> bool:
    return any(map(_is_content, rebasing.edits_of(own)))


def _why(problem: rebasing.Conflict | ToolError, now: Resource) -> str:
    if isinstance(problem, ToolError):
        return problem.message
    return f"{for_the_person(problem, now)} has changed since"


def _is_content(edit: Edit) -> bool:
    return not (isinstance(edit, Put) and edit.table == SUGGESTIONS)


def undoing(shelf: Shelf, now: Resource, revisions: Sequence[int]) -> list[Edit]:
    """The edits that take back these changes, unless that would overwrite a later one."""
    changes = shelf.since(now, revisions[0] - 1)
    if not changes:
        raise ToolError("that part of its history is pruned", code="not_revertible")
    own = set(revisions)
    history = [
        (edit, change.revision in own)
        for change in changes
        for edit in change.edits
        if _is_content(edit)
    ]
    try:
        edits = rebasing.undo(history, now)
        shelf.check(now, now.edited(edits), Change("user", "", tuple(edits)))
    except (rebasing.Conflict, ToolError) as problem:
        hint = "Nothing was taken back, so that the later edit stays."
        raise ToolError(_why(problem, now), code="revert_conflict", hint=hint) from None
    return edits


def accepting(shelf: Shelf, now: Resource, name: str) -> tuple[list[Edit], str]:
    """A suggestion's edits as they apply now, and the run that they belong to."""
    if not (suggestion := now.table(SUGGESTIONS).get(name)):
        raise ToolError("that suggestion no longer waits", code="not_found")
    since = shelf.since(now, suggestion["revision"])
    try:
        if since is None:
            raise rebasing.Conflict("what it replaces")
        edits = rebasing.rebased(list(map(edit_from_json, suggestion["edits"])), since, now)
        shelf.check(now, now.edited(edits), Change("user", "", tuple(edits)))
    except (rebasing.Conflict, ToolError) as problem:
        why = _why(problem, now)
        hint = "Dismiss the suggestion, and ask for a new one."
        raise ToolError(f"it is out of date: {why}", code="revision_conflict", hint=hint) from None
    return [*edits, now.put(name, None, SUGGESTIONS)], suggestion["run"]
