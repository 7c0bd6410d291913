"""What a page may send."""

from typing import Any

from plugbay.desk.settings import CHOICES
from plugbay.desk.shelf import MOST_UNITS
from plugbay.desk.space import MOST_WINDOWS
from plugbay_abi.shapes import FLAG, TEXT, closed

NAME = {"type": "string", "minLength": 1, "maxLength": 100}
TITLE = {"type": "string", "maxLength": 200, "pattern": r"\S"}
COUNT = {"type": "integer", "minimum": 0, "maximum": 2**53}

_ON = {"id": NAME}
_EDIT = _ON | {"seq": COUNT | {"minimum": 1}, "base": COUNT}
_SPLICE = {
    "type": "array",
    "prefixItems": [COUNT, COUNT, {"type": "string", "maxLength": MOST_UNITS}],
    "minItems": 3,
    "maxItems": 3,
}


def _by_window(schema: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "additionalProperties": schema, "maxProperties": 2 * MOST_WINDOWS}


def _names(most: int) -> dict[str, Any]:
    return {"type": "array", "items": NAME, "maxItems": most}


_FIELDS: dict[str, dict[str, Any]] = {
    "hello": {"page": NAME, "have": _by_window(COUNT)},
    "state": {
        "visible": FLAG,
        "reduced_motion": FLAG,
        "dirty": _names(2 * MOST_WINDOWS),
        "hot": _by_window(_names(10)),
    },
    "poll": {},
    "slow": {},
    "input": _ON,
    "edit": _EDIT | {"splices": {"type": "array", "items": _SPLICE, "maxItems": 10_000}},
    "act": _EDIT | {"action": NAME, "arguments": {"type": "object"}},
    "request": _ON | {"ticket": COUNT, "name": NAME, "arguments": {"type": "object"}},
    "create": {"app": NAME, "title": TITLE},
    "rename": _ON | {"title": TITLE},
    **dict.fromkeys(("open", "focus", "minimise", "close", "delete"), _ON),
    "steer": _ON | {"command": {"enum": ["pause", "resume", "stop", "dismiss"]}},
    "revert": _ON | {"run": TEXT},
    "configure": {"settings": closed(**CHOICES)},
}
SCHEMAS = {kind: closed({"type": NAME, **fields}) for kind, fields in _FIELDS.items()}
SCHEMAS["state"]["properties"]["typing"] = NAME
KIND = {"type": "object", "required": ["type"], "properties": {"type": {"enum": list(SCHEMAS)}}}
