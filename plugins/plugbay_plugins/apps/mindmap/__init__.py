"""Mind maps: a tree of nodes, each with its `text`, `parent` and `order`."""

from collections import defaultdict
from functools import partial
from pathlib import Path

from plugbay import Action, App, Cue, Edit, Operation, Resource, Validator, Writer
from plugbay_abi import ToolError
from plugbay_abi.shapes import closed
from plugbay_plugins.apps import items, libraries
from plugbay_plugins.apps.items import ID, LINE, Item, brief, find, several

ROOT = "root"

_DEEPEST = 50
_INDEX = {"type": "integer", "minimum": 0, "description": "Its place among its siblings."}
_NEW_ID = ID | {"description": "An id of your choice, for later nodes to name as their parent."}
_SHAPES = {
    "add_node": closed({"parent": ID, "text": LINE}, id=_NEW_ID, index=_INDEX),
    "update_node": closed({"id": ID, "text": LINE}),
    "move_node": closed({"id": ID, "parent": ID}, index=_INDEX),
    "delete_node": closed({"id": ID}),
}
_VALIDATORS = {kind: Validator(schema) for kind, schema in _SHAPES.items()}


def _children(tree: Resource) -> dict[str | None, list[str]]:
    children = defaultdict(list)
    for _, node_id, parent in sorted((n["order"], i, n["parent"]) for i, n in tree.items.items()):
        children[parent].append(node_id)
    return children


def _walk(tree: Resource, top: str) -> list[tuple[str, int]]:
    """The nodes from `top` down, in reading order, with their depths."""
    children, found, waiting = _children(tree), [], [(top, 0)]
    while waiting:
        found.append(visited := waiting.pop())
        waiting += [(child, visited[1] + 1) for child in reversed(children[visited[0]])]
    return found


def _place(tree: Resource, given: Item) -> Item:
    find(tree, parent := given["parent"])
    others = (n for i, n in tree.items.items() if n["parent"] == parent and i != given.get("id"))
    orders = sorted(node["order"] for node in others)
    index = min(int(given.get("index", len(orders))), len(orders))
    bounds = [orders[0] - 2, *orders, orders[-1] + 2] if orders else [0, 2]
    return {"parent": parent, "order": (bounds[index] + bounds[index + 1]) / 2}


def _add(tree: Resource, given: Item) -> list[Edit]:
    if (node_id := given.get("id") or items.new_id()) in tree.items:
        raise ToolError(f"there is already a node {node_id!r}", code="invalid_arguments")
    return [tree.put(node_id, {"text": given["text"]} | _place(tree, given))]


def _move(tree: Resource, given: Item) -> list[Edit]:
    node = _branch(tree, given["id"])
    if given["parent"] in dict(_walk(tree, given["id"])):
        raise ToolError("a node cannot move under itself", code="invalid_tree")
    return [tree.put(given["id"], node | _place(tree, given))]


def _delete(tree: Resource, given: Item) -> list[Edit]:
    _branch(tree, given["id"])
    return [tree.put(node_id, None) for node_id, _ in reversed(_walk(tree, given["id"]))]


def _shift(tree: Resource, given: Item) -> list[Edit]:
    siblings = _children(tree)[find(tree, given["id"])["parent"]]
    return items.swap(tree, siblings, given["id"], int(given["by"]))


def _branch(tree: Resource, node_id: str) -> Item:
    if node_id == ROOT:
        raise ToolError("the root cannot be moved or deleted", code="invalid_tree")
    return find(tree, node_id)


def _check(before: Resource, after: Resource) -> None:
    depths = dict(_walk(after, ROOT))
    if stray := after.items.keys() - depths.keys():
        text = brief(after.items[min(stray)]["text"])
        raise ToolError(f"the node {text} would be cut off from the root", code="invalid_tree")
    if max(depths.values()) > _DEEPEST:
        raise ToolError(f"a map is at most {_DEEPEST} levels deep", code="too_large")


_EDITS = {"add_node": _add, "update_node": items.change, "move_node": _move, "delete_node": _delete}
_LABELS = {
    "add_node": "Add the node {text}",
    "update_node": "Rename the node #{id} to {text}",
    "move_node": "Move the node #{id} under #{parent}",
    "delete_node": "Delete the node #{id} and its branch",
}


def _operation(kind: str, given: Item) -> Operation:
    label = _LABELS[kind].format_map(given | {"text": brief(given.get("text", ""))})
    return Operation(label, partial(_EDITS[kind], given=given), destructive=kind != "add_node")


def _read(tree: Resource, given: Item) -> Item:
    find(tree, top := given.get("node", ROOT))
    nodes = ({"id": i} | items.without(tree.items[i], "order") for i, _ in _walk(tree, top))
    return {"nodes": list(nodes)}


def _editing(given: Item) -> list[Operation]:
    """Each kind is checked here, since a schema of alternatives cannot say what is missing."""
    operations = []
    for index, each in enumerate(given["operations"]):
        fields = items.without(each, "kind")
        if problem := _VALIDATORS[each["kind"]].violation(fields, ("operations", index)):
            raise ToolError(str(problem), code="invalid_arguments", hint=problem.hint)
        operations.append(_operation(each["kind"], fields))
    return operations


_ANY_KIND = closed({"kind": {"enum": list(_SHAPES)}}, id=ID, parent=ID, text=LINE, index=_INDEX)

APP = App(
    "mindmap",
    "Mind maps",
    "mind map",
    Path(__file__).with_name("view"),
    read=Action(closed(node=ID | {"description": "Read only this node's branch."}), _read),
    writers={
        "add_nodes": Writer(
            f'Add nodes to a mind map, in order. The root\'s id is "{ROOT}".',
            closed({"nodes": several(_SHAPES["add_node"])}),
            lambda given: [_operation("add_node", each) for each in given["nodes"]],
        ),
        "edit_nodes": Writer(
            "Change a mind map, in order: add_node {parent, text, id?, index?}, "
            "update_node {id, text}, move_node {id, parent, index?}, delete_node {id}. "
            "To only add, use mindmap/add_nodes.",
            closed({"operations": several(_ANY_KIND)}),
            _editing,
            destructive=True,
        ),
    },
    actions={kind: Action(_SHAPES[kind], edits) for kind, edits in _EDITS.items()}
    | {"shift": Action(closed({"id": ID, "by": {"enum": [-1, 1]}}), _shift)},
    commands={
        "focusNode": items.focusing("node"),
        "setView": Action(
            closed({"view": {"enum": ["map", "outline"]}}), lambda tree, given: [Cue(given)]
        ),
    },
    summary=lambda tree: {"nodes": len(tree.items), "root": tree.items[ROOT]["text"]},
    start=lambda tree, title: [tree.put(ROOT, {"text": title, "parent": None, "order": 0})],
    check=_check,
    step_s=0.3,
    libraries={"cytoscape.js": libraries.find("elements/mermaid/dist/cytoscape.esm-*.js")},
)
