"""Both APIs want a plain object at the top of a tool's schema. The host validates the real one."""

from collections.abc import Iterator
from typing import Any

from plugbay import ModelTool
from plugbay_plugins.models import _json

_BRANCHES = "oneOf", "anyOf", "allOf"
_REFUSED = (*_BRANCHES, "$ref", "not", "enum", "const", "if", "then", "else")


def plain(tool: ModelTool) -> ModelTool:
    """Lifts the branches' properties to the top, and moves their rules to the description."""
    schema: dict[str, Any] = {"properties": {}} | tool.schema | {"type": "object"}
    rules = {key: schema.pop(key) for key in _REFUSED if key in schema}
    if not rules:
        return tool._replace(schema=schema)
    choices: dict[str, list[Any]] = {}
    for part in _parts(tool.schema, tool.schema, set()):
        for name, choice in part.get("properties", {}).items():
            if choice not in choices.setdefault(name, []):
                choices[name].append(choice)
    lifted = {
        name: each[0] if len(each) == 1 else {"anyOf": each} for name, each in choices.items()
    }
    schema["properties"] = lifted | tool.schema.get("properties", {})
    note = f"The arguments must also match this JSON Schema: {_json.encode(rules).decode()}"
    return ModelTool(tool.name, f"{tool.description}\n\n{note}".lstrip(), schema)


def _parts(part: Any, root: dict[str, Any], seen: set[int]) -> Iterator[dict[str, Any]]:
    if not isinstance(part, dict) or id(part) in seen:
        return
    seen.add(id(part))
    yield part
    branches = [branch for key in _BRANCHES for branch in part.get(key, ())]
    for branch in *branches, part.get("then"), part.get("else"), _target(part, root):
        yield from _parts(branch, root, seen)


def _target(part: dict[str, Any], root: dict[str, Any]) -> Any:
    start, *steps = part.get("$ref", "").split("/")
    found: Any = root if start == "#" else None
    for step in steps:
        name = step.replace("~1", "/").replace("~0", "~")
        found = found.get(name) if isinstance(found, dict) else None
    return found
