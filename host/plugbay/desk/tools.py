"""The tools that a desk gives its host."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from plugbay.calls import Control, Plan, Request, Settled
from plugbay.desk import commands
from plugbay.desk.apps import App, Writer
from plugbay.desk.messages import COUNT, NAME, TITLE
from plugbay.desk.planning import Write
from plugbay.desk.run import Run
from plugbay.desk.space import Space
from plugbay.packages.model import ProviderTool, Tool
from plugbay_abi.shapes import FLAG, closed

Spaces = Callable[[str], Space]

_REVISION = COUNT | {"description": "The revision that you last read or were given."}
_SUGGESTED = " If the person has unsaved work there, it becomes a suggestion for them."


def offer(apps: Mapping[str, App], spaces: Spaces) -> Iterator[ProviderTool]:
    for function, risk, description, schema in _workbench(apps):
        yield _plain(spaces, f"workbench/{function.__name__}", function, risk, description, schema)
    for app in apps.values():
        yield from _shelf_tools(app, spaces)
        for name, writer in app.writers.items():
            yield _writing(app, name, writer, spaces)


def _workbench(apps: Mapping[str, App]) -> list[tuple[Any, str, str, dict[str, Any]]]:
    which = {"app": {"enum": list(apps)}}
    actions = "; ".join(commands.describe(app) for app in apps.values() if app.commands)
    return [
        (
            commands.list_windows,
            "low",
            "List the person's open windows, with the focus and unsaved work. The workbench tools "
            "only look and steer: to read or change data, use the app's own tools.",
            closed(),
        ),
        (
            commands.open_app,
            "low",
            "Show the person a resource in a window.",
            closed(which, id=NAME, focus=FLAG),
        ),
        (
            commands.app_command,
            "medium",
            f"Give a window one instruction. The actions and payloads are, for {actions}",
            closed(which | {"action": NAME}, id=NAME, payload={"type": "object"}),
        ),
        (
            commands.close_window,
            "high",
            "Close a window, unless it has unsaved edits.",
            closed({"id": NAME}),
        ),
        (
            commands.query_state,
            "low",
            "Summarise a window or, with no id, the one that has the focus.",
            closed(id=NAME),
        ),
    ]


def _shelf_tools(app: App, spaces: Spaces) -> Iterator[ProviderTool]:
    if app.read:
        text = f"Read a {app.noun} and its revision." + " With no id, list them." * (not app.single)
        schema = _with(app.read.input, {} if app.single else {"id": NAME}, required=False)
        yield _plain(spaces, f"{app.name}/read", partial(_read, app), "low", text, schema)
    if not app.single:
        text, schema = f"Make a new {app.noun}.", closed({"title": TITLE})
        yield _plain(spaces, f"{app.name}/create", partial(_create, app), "medium", text, schema)


def _plain(
    spaces: Spaces,
    name: str,
    function: Callable[[Space, Request], Any],
    risk: str,
    description: str,
    schema: dict[str, Any],
) -> ProviderTool:
    tool = Tool(name, description=description, risk=risk, input=schema)
    return ProviderTool(tool, lambda r: function(spaces(r.account), r), risk != "low")


def _writing(app: App, name: str, writer: Writer, spaces: Spaces) -> ProviderTool:
    def plan(request: Request) -> Plan:
        return Write.of(spaces(request.account), app, writer, request).plan()

    def apply_ops(request: Request, control: Control) -> Settled:
        write = Write.of(spaces(request.account), app, writer, request)
        with write.space.lease(write.id) as lease:
            return Run(write, request, control, lease).apply()

    where = {"revision": _REVISION} if app.single else {"id": NAME, "revision": _REVISION}
    tool = Tool(
        f"{app.name}/{name}",
        description=writer.description + _SUGGESTED * writer.destructive,
        risk="high" if writer.destructive else "medium",
        input=_with(writer.input, where, required=True),
    )
    return ProviderTool(tool, apply_ops, plan=plan, stoppable=True)


def _read(app: App, space: Space, request: Request) -> dict[str, Any]:
    given = request.arguments
    if "id" not in given and not app.single:
        labels = (label for label in space.shelf.stored.labels() if label.app == app.name)
        return {"resources": [{"id": label.id, "title": label.title} for label in labels]}
    return _content(app, space, given)


def _content(app: App, space: Space, given: dict[str, Any]) -> dict[str, Any]:
    label = space.shelf.label(given.get("id", app.name), app.name)
    now = space.shelf.current(label.id)
    head = {"id": label.id, "title": label.title, "revision": now.revision}
    return head | (dict(app.read.run(now, given)) if app.read else {})


def _create(app: App, space: Space, request: Request) -> dict[str, Any]:
    resource_id = space.shelf.create(app, request.arguments["title"]).id
    space.follow(resource_id)
    space.draw()
    return _content(app, space, {"id": resource_id})


def _with(schema: dict[str, Any], fields: dict[str, Any], required: bool) -> dict[str, Any]:
    return schema | {
        "properties": fields | schema.get("properties", {}),
        "required": [*(fields if required else ()), *schema.get("required", ())],
    }
