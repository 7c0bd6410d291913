"""What the apps that hold items have in common."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from plugbay import Action, Cue, Edit, Operation, Resource, Writer
from plugbay_abi import ToolError
from plugbay_abi.shapes import closed

Item = dict[str, Any]

ID = {"type": "string", "pattern": "^[A-Za-z0-9_-]{1,40}$"}
LINE = {"type": "string", "maxLength": 2000, "pattern": r"\S"}
PROSE = {"type": "string", "maxLength": 10_000}


def several(schema: dict[str, Any], most: int = 500) -> dict[str, Any]:
    return {"type": "array", "items": schema, "minItems": 1, "maxItems": most}


def brief(text: str) -> str:
    line = " ".join(text[:200].split())
    return f"“{line if len(line) <= 50 else line[:49] + '…'}”"


def new_id() -> str:
    return os.urandom(4).hex()


def find(resource: Resource, item_id: str) -> Item:
    if item_id not in resource.items:
        hint = f"{resource.app}/read shows what there is."
        raise ToolError(f"{resource.id} has no item {item_id!r}", code="not_found", hint=hint)
    return resource.items[item_id]


def ordered(resource: Resource) -> list[Item]:
    """Each item with its `id`, and without its `order`."""
    pairs = sorted(resource.items.items(), key=lambda pair: (pair[1]["order"], pair[0]))
    return [{"id": item_id} | without(item, "order") for item_id, item in pairs]


def next_order(items: Iterable[Item]) -> float:
    return float(max((item["order"] for item in items), default=0) + 1)


def without(item: Item, *names: str) -> Item:
    return {name: value for name, value in item.items() if name not in names}


def change(resource: Resource, given: Item) -> list[Edit]:
    return [resource.put(given["id"], find(resource, given["id"]) | without(given, "id"))]


def state(resource: Resource, name: str) -> Item:
    """What an app keeps beside its items, such as a review under way."""
    return resource.table("state").get(name, {})


def put_state(resource: Resource, name: str, value: Item | None) -> Edit:
    return resource.put(name, value, "state")


def focusing(argument: str) -> Action:
    def focus(resource: Resource, given: Item) -> list[Cue]:
        find(resource, given[argument])
        return [Cue({"focus": given[argument]})]

    return Action(closed({argument: ID}), focus)


@dataclass(frozen=True)
class Collection:
    """An ordered list of items, with the tools and actions that add, change and remove them.

    `defaults` fills a new item, and `beside` gives further edits for an item that comes or goes.
    """

    noun: str
    required: dict[str, Any]
    optional: dict[str, Any]
    defaults: Item
    beside: Callable[[Resource, str, bool], list[Edit]] = lambda resource, item_id, comes: []

    def writers(self) -> dict[str, Writer]:
        adding = closed({"items": several(closed(self.required, **self.optional))})
        updating = closed({"items": several(self._changes())})
        removing = closed({"ids": several(ID) | {"uniqueItems": True}})
        return {
            "add": Writer(f"Add {self.noun}s at the end.", adding, self._adding),
            "update": Writer(f"Change fields of {self.noun}s.", updating, self._updating, True),
            "delete": Writer(f"Delete {self.noun}s.", removing, self._removing, True),
        }

    def actions(self) -> dict[str, Action]:
        return {
            "add": Action(closed(self.required, **self.optional), self.add),
            "edit": Action(self._changes(), change),
            "remove": Action(closed({"id": ID}), lambda now, given: self.remove(now, given["id"])),
            "move": Action(closed({"id": ID, "by": {"enum": [-1, 1]}}), _move),
        }

    def add(self, resource: Resource, fields: Item) -> list[Edit]:
        item = self.defaults | fields | {"order": next_order(resource.items.values())}
        item_id = new_id()
        return [resource.put(item_id, item), *self.beside(resource, item_id, True)]

    def remove(self, resource: Resource, item_id: str) -> list[Edit]:
        find(resource, item_id)
        return [resource.put(item_id, None), *self.beside(resource, item_id, False)]

    def _changes(self) -> dict[str, Any]:
        return closed({"id": ID}, **self.required, **self.optional) | {"minProperties": 2}

    def _adding(self, given: Item) -> list[Operation]:
        named = next(iter(self.required))
        return [
            Operation(f"Add the {self.noun} {brief(each[named])}", partial(self.add, fields=each))
            for each in given["items"]
        ]

    def _updating(self, given: Item) -> list[Operation]:
        return [
            Operation(f"Change the {self.noun} #{each['id']}", partial(change, given=each), True)
            for each in given["items"]
        ]

    def _removing(self, given: Item) -> list[Operation]:
        return [
            Operation(f"Delete the {self.noun} #{each}", partial(self.remove, item_id=each), True)
            for each in given["ids"]
        ]


def swap(resource: Resource, ids: list[str], item_id: str, by: int) -> list[Edit]:
    """Exchange an item's place with its neighbour's among `ids`."""
    item, to = find(resource, item_id), ids.index(item_id) + by
    if not 0 <= to < len(ids):
        return []
    other = resource.items[ids[to]]
    nudge = by / 2 if other["order"] == item["order"] else 0  # A revert can bring back a tie.
    return [
        resource.put(item_id, item | {"order": other["order"] + nudge}),
        resource.put(ids[to], other | {"order": item["order"]}),
    ]


def _move(resource: Resource, given: Item) -> list[Edit]:
    ids = [item["id"] for item in ordered(resource)]
    return swap(resource, ids, given["id"], int(given["by"]))
