"""Both APIs want a plain object at the top of a tool's schema. The host validates the real one."""

import re
from collections.abc import Iterator
from typing import Any

from plugbay import ModelTool
from plugbay_abi.values import steps
from plugbay_plugins.models import _json

_BRANCHES = "oneOf", "anyOf", "allOf"
_REFUSED = (*_BRANCHES, "$ref", "not", "enum", "const", "if", "then", "else")
_WITH_SCHEMAS = {*_BRANCHES, "items", "prefixItems", "additionalProperties", "not", "then", "else"}
_WITH_NAMED_SCHEMAS = {"properties", "patternProperties", "$defs", "definitions"}
_PLAIN_KEY = re.compile(r"[A-Za-z0-9_.-]{1,64}")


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
    return _with_note(tool, schema, rules)


def with_items(schema: Any) -> Any:
    """OpenAI refuses a whole request for one array that does not say what it holds."""
    if isinstance(schema, list):
        return [with_items(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    copy = dict(schema)
    for key, value in schema.items():
        if key in _WITH_SCHEMAS:
            copy[key] = with_items(value)
        elif key in _WITH_NAMED_SCHEMAS and isinstance(value, dict):
            copy[key] = {name: with_items(part) for name, part in value.items()}
    kinds = schema.get("type")
    if kinds == "array" or (isinstance(kinds, list) and "array" in kinds):
        copy.setdefault("items", {})
    return copy


def with_plain_keys(tool: ModelTool) -> ModelTool:
    """Anthropic refuses a whole request for one argument with a name such as `filter[id]`."""
    given = tool.schema["properties"]
    if not isinstance(given, dict) or all(map(_PLAIN_KEY.fullmatch, given)):
        return tool
    odd = {name: part for name, part in given.items() if not _PLAIN_KEY.fullmatch(name)}
    schema = tool.schema | {"properties": {name: given[name] for name in given if name not in odd}}
    schema.pop("additionalProperties", None)
    required = {"required": schema.pop("required")} if "required" in schema else {}
    return _with_note(tool, schema, {"properties": odd} | required)


def _with_note(tool: ModelTool, schema: dict[str, Any], rules: dict[str, Any]) -> ModelTool:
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
    reference = part.get("$ref", "")
    found: Any = root if reference.partition("/")[0] == "#" else None
    for name in steps(reference):
        found = found.get(name) if isinstance(found, dict) else None
    return found
