"""The five workbench tools. They look at windows and steer them: apps' tools change the data."""

from typing import Any

from plugbay.calls import Request
from plugbay.desk import person, wording
from plugbay.desk.apps import Action, App
from plugbay.desk.space import Space
from plugbay.journal.edits import Change
from plugbay_abi import ToolError


def list_windows(space: Space, request: Request) -> dict[str, Any]:
    space.settings.check(only_looks=True)
    with space.lock:
        return {"windows": [_summary(space, id) for id in space.windows], "focused": space.focused}


def query_state(space: Space, request: Request) -> dict[str, Any]:
    space.settings.check(only_looks=True)
    with space.lock:
        resource_id = _window(space, request.arguments.get("id", space.focused))
        summary, now = _summary(space, resource_id), space.shelf.current(resource_id)
    waiting = [each["labels"] for each in now.table(wording.SUGGESTIONS).values()]
    state = space.apps[now.app].summary(now)
    return summary | {"revision": now.revision, "suggestions": waiting, "state": state}


def open_app(space: Space, request: Request) -> dict[str, Any]:
    space.settings.check()
    given = request.arguments
    resource_id = _resource(space, given)
    focus = given.get("focus", True) and space.settings.follows
    return {"id": resource_id, "created": space.open(resource_id, focus)}


def app_command(space: Space, request: Request) -> dict[str, Any]:
    space.settings.check()
    given = request.arguments
    resource_id, name = _resource(space, given), given["action"]
    space.apps[given["app"]].permit(request)
    with space.lease(resource_id):
        while True:
            now = space.shelf.current(resource_id)
            app = space.apps[now.app]
            results = person.run_action(app.commands, name, now, given.get("payload", {}))
            _give_way(space, resource_id, name, app.commands[name])
            edits, cues = person.edits_and_cues(results)
            space.open(resource_id, focus=space.settings.follows)
            change = Change("agent", name, edits, request.key, begins=True)
            if saved := space.shelf.save(now, change) if edits else now:
                break
    for cue in cues:
        space.cue(resource_id, cue)
    return {"handled": True, "id": resource_id, "changed": bool(edits), "state": app.summary(saved)}


def close_window(space: Space, request: Request) -> dict[str, Any]:
    space.settings.check()
    resource_id = _window(space, request.arguments["id"])
    with space.lease(resource_id), space.lock:
        if space.unsaved(resource_id):
            hint = "Leave it open, or ask the person to finish."
            raise ToolError(f"{resource_id} has unsaved edits", code="unsaved_work", hint=hint)
        space.close(resource_id)
    return {"closed": True}


def describe(app: App) -> str:
    return f"{app.name}: {', '.join(_signature(*each) for each in app.commands.items())}"


def _give_way(space: Space, resource_id: str, name: str, command: Action) -> None:
    if command.yields_to != "nothing" and space.is_typed_in(resource_id):
        why = "is typing"
    elif command.yields_to == "unsaved_work" and space.unsaved(resource_id):
        why = "has unsaved edits"
    else:
        return
    message = f"{name} was not done, since the person {why} in that window"
    raise ToolError(message, code="unsaved_work", hint="Try again once they have finished.")


def _signature(name: str, action: Action) -> str:
    fields = []
    for field, schema in action.input.get("properties", {}).items():
        choices = f": {'|'.join(map(str, schema['enum']))}" if "enum" in schema else ""
        fields.append(field + "?" * (field not in action.input.get("required", ())) + choices)
    return f"{name} {{{', '.join(fields)}}}"


def _resource(space: Space, given: dict[str, Any]) -> str:
    app = space.apps[given["app"]]
    if "id" in given or app.single:
        return space.shelf.label(given.get("id", app.name), app.name).id
    hint = f"{app.name}/read lists them, and {app.name}/create makes one."
    raise ToolError(f"give the id of a {app.noun}", code="invalid_arguments", hint=hint)


def _window(space: Space, resource_id: str | None) -> str:
    if resource_id is None or resource_id not in space.windows:
        message = (
            f"there is no window {resource_id!r}" if resource_id else "no window has the focus"
        )
        raise ToolError(message, code="not_found", hint="workbench/list_windows lists them.")
    return resource_id


def _summary(space: Space, resource_id: str) -> dict[str, Any]:
    label = space.shelf.stored.label(resource_id)
    hot = {name for viewer in space.viewers for name in viewer.hot.get(resource_id, ())}
    return {
        "id": resource_id,
        "app": space.windows[resource_id].app,
        "title": label.title if label else "",
        "probe": space.probe(resource_id, hot),
        "focused": space.focused == resource_id,
        "dirty": bool(space.unsaved(resource_id)),
    }
