"""Approvals and views as MCP's forms, whose fields can only be flat."""

import contextlib
from typing import Any

import mcp_types as types
import orjson
from mcp_types.version import is_version_at_least

from plugbay import Receipt, View, visible
from plugbay_abi import values

_KEPT = {
    "string": ("minLength", "maxLength"),
    "number": ("minimum", "maximum"),
    "integer": ("minimum", "maximum"),
    "boolean": (),
}
_WHOLE = "answer"
_FIRST_WITH_MULTIPLE_CHOICE = "2025-11-25"
# A field and not an empty form, which a client may accept without asking anyone.
_APPROVAL = {"approved": {"type": "boolean", "title": "Run it"}}


def question(pending: Receipt, version: str, problem: str = "") -> types.ElicitRequestFormParams:
    """`problem` is why the last answer was refused."""
    fields: dict[str, Any]
    if (view := pending.view) is None:
        message = f"Approve this call?\n\n{pending.request.summary}"
        fields, required = _APPROVAL, list(_APPROVAL)
    elif view.kind == "table":
        message, (fields, required) = _titled(pending, view), _table(view, version)
    else:
        message, (fields, required) = _titled(pending, view), _form(view.schema)
    if problem:
        message += f"\n\nThe last answer was refused: {visible(problem)}"
    schema = {"type": "object", "properties": fields, "required": required}
    return types.ElicitRequestFormParams(mode="form", message=message, requested_schema=schema)


def answer(pending: Receipt, reply: types.ElicitResult) -> dict[str, Any] | None:
    """None if the person would not answer a view."""
    view, content = pending.view, dict(reply.content or {})
    if view is None:
        approved = reply.action == "accept" and content.get("approved") is True
        return {"approved": approved, "digest": pending.request.digest}
    if reply.action != "accept":
        return None
    if view.kind == "table":
        rows = _parsed(content.get("rows") or [])
        return content | {"rows": list(map(_parsed, rows)) if isinstance(rows, list) else rows}
    properties = _properties(view.schema)
    if not properties:
        whole = _parsed(content.get(_WHOLE) or "{}")
        return whole if isinstance(whole, dict) else {_WHOLE: whole}
    return {n: v if _flat(properties.get(n)) else _parsed(v) for n, v in content.items()}


def _titled(pending: Receipt, view: View) -> str:
    return f"{pending.tool} asks: {visible(view.title, keep='')}"


def _table(view: View, version: str) -> tuple[dict[str, Any], list[str]]:
    options = [
        {"const": str(number), "title": visible(orjson.dumps(row).decode())}
        for number, row in enumerate(view.rows)
    ]
    fields = {"action": {"type": "string", "enum": view.actions}}
    rows = {"type": "array", "items": {"anyOf": options}}
    if not is_version_at_least(version, _FIRST_WITH_MULTIPLE_CHOICE):
        lines = (f"{option['const']}: {option['title']}" for option in options)
        rows = {"type": "string", "description": "\n".join(("Row numbers, such as [0, 2]", *lines))}
    return fields | ({"rows": rows} if options else {}), ["action"]


def _form(schema: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    if not (properties := _properties(schema)):
        return {_WHOLE: _as_json(schema)}, []
    fields = {name: _field(part) for name, part in properties.items()}
    return fields, schema.get("required", [])


def _properties(schema: dict[str, Any]) -> dict[str, Any]:
    return dict.fromkeys(schema.get("required", ()), True) | dict(schema.get("properties", {}))


def _flat(schema: Any) -> str | None:
    if not isinstance(schema, dict):
        return None
    if "enum" in schema:
        return "string" if all(isinstance(each, str) for each in schema["enum"]) else None
    return kind if isinstance(kind := schema.get("type"), str) and kind in _KEPT else None


def _field(schema: Any) -> dict[str, Any]:
    if not (kind := _flat(schema)):
        return _as_json(schema)
    labels = {key: visible(schema[key]) for key in ("title", "description") if key in schema}
    limits = {
        key: schema[key]
        for key in (("enum",) if "enum" in schema else _KEPT[kind])
        if key in schema
    }
    fits = {"string": (str,), "boolean": (bool,)}.get(kind, (int, float))
    default = {"default": schema["default"]} if type(schema.get("default")) in fits else {}
    return {"type": kind} | labels | limits | default


def _as_json(schema: Any) -> dict[str, Any]:
    return {"type": "string", "description": visible(f"JSON for {orjson.dumps(schema).decode()}")}


def _parsed(text: Any) -> Any:
    """What does not parse stays text, for the host to refuse."""
    if isinstance(text, str):
        with contextlib.suppress(values.InexactValue, UnicodeError):
            return values.parse(text.encode())
    return text
