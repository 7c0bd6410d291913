"""The JSON of the HTTP API. The schema that is published is the one that is enforced."""

from typing import Any

from plugbay.models import Message, ModelTool, Prompt
from plugbay.server.refusals import RequestError
from plugbay.validation import Validator
from plugbay.validation.shapes import closed
from plugbay_abi import values

VERSION = 1
_TEXT, _INTEGER, _BOOLEAN = {"type": "string"}, {"type": "integer"}, {"type": "boolean"}
_OPAQUE = {"type": ["object", "null"], "description": "A provider's own. Send it back unchanged."}


def _array(items: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": items}


_RAW = _TEXT | {"description": "The model's own text, which may not be JSON."}
_MESSAGE = closed(
    {"role": {"enum": ["user", "assistant", "tool"]}},
    text=_TEXT,
    calls=_array(closed({"name": _TEXT, "arguments": _RAW}, id=_TEXT, opaque=_OPAQUE)),
    call_id=_TEXT,
    is_error=_BOOLEAN,
    opaque=_OPAQUE,
)
SCHEMAS = {
    "Admission": closed(
        {
            "version": {"const": VERSION},
            "account": _TEXT,
            "organisation": _TEXT,
            "balance": _INTEGER,
            "models": _array(closed({"name": _TEXT, "context_tokens": _INTEGER})),
        }
    ),
    "ModelCall": closed(
        {
            "id": _TEXT | {"pattern": "^[!-~]+$", "maxLength": 256},
            "model": _TEXT,
            "messages": _array(_MESSAGE) | {"minItems": 1},
        },
        system=_TEXT,
        tools=_array(closed({"name": _TEXT, "description": _TEXT, "schema": {"type": "object"}})),
    ),
    "Text": closed({"text": _TEXT}),
    "Reply": closed(
        {
            "message": _MESSAGE,
            "is_cut": _BOOLEAN,
            "usage": closed({"input_tokens": _INTEGER, "output_tokens": _INTEGER}),
            "estimated": _BOOLEAN,
            "credits": _INTEGER,
        }
    ),
    "Error": closed({"error": closed({"code": _TEXT, "message": _TEXT, "hint": _TEXT})}),
}
_MODEL_CALL = Validator(SCHEMAS["ModelCall"])


def read_model_call(body: bytes) -> tuple[str, Prompt]:
    """The model's name, and what to ask it."""
    try:
        call = values.parse(body)
    except values.InexactValue as error:
        raise RequestError("invalid_request", str(error), error.hint) from None
    if violation := _MODEL_CALL.violation(call):
        raise RequestError("invalid_request", str(violation), violation.hint)
    messages = [Message.from_json(message) for message in call["messages"]]
    tools = [ModelTool(**tool) for tool in call.get("tools", ())]
    return call["model"], Prompt(call["id"], call.get("system", ""), messages, tools)
