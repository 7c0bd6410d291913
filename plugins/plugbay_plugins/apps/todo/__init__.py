"""To-do lists."""

from datetime import date
from functools import partial
from pathlib import Path

from plugbay import Action, App, Operation, Resource, Writer
from plugbay_abi import ToolError
from plugbay_abi.shapes import FLAG, closed
from plugbay_plugins.apps import items
from plugbay_plugins.apps.items import ID, LINE, Item, several

_DUE = {"type": ["string", "null"], "pattern": r"^[0-9]{4}-[0-9]{2}-[0-9]{2}$"}
_TASKS = items.Collection(
    "task", {"text": LINE}, {"due": _DUE, "done": FLAG}, {"due": None, "done": False}
)


def _complete(given: Item) -> list[Operation]:
    done = given.get("done", True)
    return [
        Operation(
            f"{'Complete' if done else 'Reopen'} the task #{task}",
            partial(items.change, given={"id": task, "done": done}),
        )
        for task in given["ids"]
    ]


def _check(before: Resource, after: Resource) -> None:
    for due in filter(None, (task["due"] for task in after.items.values())):
        try:
            date.fromisoformat(due)
        except ValueError:
            raise ToolError(f"{due} is not a date", code="invalid_arguments") from None


def _summary(tasks: Resource) -> Item:
    return {"tasks": len(tasks.items), "open": sum(not t["done"] for t in tasks.items.values())}


APP = App(
    "todo",
    "To-do",
    "to-do list",
    Path(__file__).with_name("view"),
    read=Action(closed(), lambda tasks, given: {"items": items.ordered(tasks)}),
    writers=_TASKS.writers()
    | {
        "complete": Writer(
            "Mark tasks as done or, with `done` false, as open.",
            closed({"ids": several(ID)}, done=FLAG),
            _complete,
        )
    },
    actions=_TASKS.actions(),
    commands={
        "showList": Action(closed(), lambda tasks, given: []),
        "focusItem": items.focusing("item"),
    },
    summary=_summary,
    check=_check,
)
