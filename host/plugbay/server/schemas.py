"""The JSON of the HTTP API. The schema that is published is the one that is enforced."""

import functools
from typing import Any

import orjson

from plugbay.calls import Status
from plugbay.packages.model import RISKS
from plugbay.server.refusals import RequestError
from plugbay.validation import Validator
from plugbay_abi import values
from plugbay_abi.shapes import COUNT, FLAG, INTEGER, TEXT, array, closed, growing, or_null

VERSION = 1
ID_PATTERN = "[A-Za-z0-9_][A-Za-z0-9_.:@+-]{0,127}"
ID_RULE = "must be up to 128 letters, digits and the signs _ . : @ + -"

_ID = TEXT | {"pattern": f"^{ID_PATTERN}$"}
_NAME = TEXT | {"minLength": 1, "maxLength": 256, "pattern": r"^[^\x00-\x1f]*$"}
_MAYBE, _TEXTS, _OBJECT = or_null(TEXT), array(TEXT), {"type": "object"}
_BYTES = TEXT | {"contentEncoding": "base64"}
_JSON_OBJECT = {"type": ["object", "string"], "description": "An object, or its JSON text."}
_OPAQUE = {"type": ["object", "null"], "description": "A provider's own. Send it back unchanged."}
_RAW = TEXT | {"description": "The model's own text, which may not be JSON."}
_UID = TEXT | {"description": "Of its conversation. Unlike an id, it is never used again."}
_FRACTION = or_null({"type": "number", "minimum": 0, "maximum": 1})
_ASKED = growing({"id": TEXT, "name": TEXT, "arguments": _RAW})
_ERROR = closed({"code": TEXT, "message": TEXT, "hint": TEXT})
_MESSAGE = closed(
    {"role": {"enum": ["user", "assistant", "tool"]}},
    text=TEXT,
    calls=array(closed({"name": TEXT, "arguments": _RAW}, id=TEXT, opaque=_OPAQUE)),
    call_id=TEXT,
    is_error=FLAG,
    opaque=_OPAQUE,
)
_TRAITS = {
    "media_type": _NAME,
    "mode": COUNT | {"maximum": 0o777},
    "kind": {"enum": ["file", "folder", "link"]},
    "modified_ns": INTEGER | {"minimum": -(2**63), "maximum": 2**63 - 1},
}
_GIVEN = array(
    {
        "if": {"required": ["upload"]},
        "then": closed({"name": TEXT, "upload": _ID}, **_TRAITS),
        "else": closed({"name": TEXT, "base64": _BYTES}, **_TRAITS),
    }
)
_DOCUMENTS = array(
    growing({"name": TEXT, "size": COUNT, "sha256": TEXT}, base64=_BYTES, upload=TEXT, **_TRAITS)
)
_RECORD_LINES = closed({"upload": _ID}) | {"description": "A JSON array of records on each line."}
_VIEW = closed(
    {"kind": {"enum": ["form", "table"]}, "title": TEXT, "schema": _OBJECT},
    rows=array(_OBJECT),
    actions=_TEXTS,
)
_RECEIPT = {
    **dict.fromkeys(("tool", "traceback", "logs", "stdout", "stderr"), TEXT),
    **dict.fromkeys(("version", "package", "digest"), _MAYBE),
    **dict.fromkeys(("done", "undone", "deleted", "skipped", "grants"), _TEXTS),
    **dict.fromkeys(("stdout_base64", "stderr_base64"), _BYTES),
    "risk": {"enum": [*RISKS]},
    "value": True,
    "error": or_null(_ERROR),
    "records": array(_OBJECT),
    "progress": array(closed({"done": True, "total": True, "message": TEXT})),
    "approved": or_null(FLAG),
    "duration_ms": {"type": "number"},
    "connected": FLAG,
    "view": or_null(_VIEW),
    "step": COUNT,
    "answers": array(closed({"view": _OBJECT, "answer": _OBJECT})),
    "exit_code": or_null(INTEGER),
    "folders": _OBJECT,
    "summary": TEXT | {"description": "The device's own. An approver gets the server's."},
    "preview": TEXT,
}
_ENDINGS = [status.value for status in Status if status is not Status.RUNNING]
_CALLING = {
    "id": _ID,
    "device": _ID,
    "conversation": _ID,
    "documents": _GIVEN,
    "timeout": {"type": "number", "exclusiveMinimum": 0},
}
_TURN = {"text": TEXT, "error": or_null(_ERROR), "pending": _MAYBE, "unsent": _TEXTS}
_VERSION = {"name": _NAME, "version": _MAYBE, "digest": _NAME}
_PACKAGES = {"packages": array(growing(_VERSION | {"allowed": FLAG}))}
_SCHEMA = {"type": ["object", "boolean", "null"], "properties": {"properties": _OBJECT}}
_KINDS = "message", "text", "reply", "call", "progress", "result", "compacted", "turn"

SCHEMAS: dict[str, Any] = {
    "Admission": growing(
        {"version": {"const": VERSION}, "account": TEXT, "organisation": TEXT, "roles": _TEXTS}
        | {"balance": INTEGER, "models": array(growing({"name": TEXT, "context_tokens": INTEGER}))}
    ),
    "ModelCall": closed(
        {
            "id": TEXT | {"pattern": "^[!-~]+$", "maxLength": 256},
            "model": TEXT,
            "messages": array(_MESSAGE) | {"minItems": 1},
        },
        system=TEXT,
        tools=array(closed({"name": TEXT, "description": TEXT, "schema": _OBJECT})),
    ),
    "Text": closed({"text": TEXT}),
    "Reply": growing(
        {"message": _MESSAGE, "is_cut": FLAG, "estimated": FLAG, "credits": INTEGER}
        | {"usage": closed({"input_tokens": INTEGER, "output_tokens": INTEGER})}
    ),
    "NewRun": closed(
        id=_ID,
        conversation=_ID,
        text=TEXT,
        documents=_GIVEN,
        model=TEXT,
        device=_ID,
        system=TEXT,
        only=_TEXTS,
        max_turns=INTEGER | {"minimum": 1, "maximum": 1_000_000},
    )
    | {"dependentRequired": {"documents": ["text"]}},
    "Run": growing(
        {"id": TEXT, "conversation": TEXT, "time": TEXT, "model": TEXT, "device": _MAYBE}
        | {"status": {"enum": ["running", "waiting", "completed", "stopped", "failed"]}, **_TURN}
        | {"credits": INTEGER, "resume_from": COUNT, "uid": _UID}
    ),
    "Event": growing(
        {"kind": {"enum": list(_KINDS)}, "text": TEXT},
        offset=COUNT | {"description": "Of a `text`, in characters from its reply's start."},
        call=_ASKED,
        calls=array(_ASKED),
        fraction=_FRACTION,
        call_id=TEXT,
        call_status=_MAYBE,
        is_error=FLAG,
        status={"enum": ["waiting", "completed", "stopped", "failed"]},
        **_TURN,
    ),
    "Posted": closed({"text": TEXT}, steers=FLAG),
    "Conversations": growing(
        {"conversations": array(growing({"id": TEXT, "title": TEXT, "time": TEXT}))}
    ),
    "Conversation": growing({"id": TEXT, "messages": array(_MESSAGE), "documents": _DOCUMENTS}),
    "NewCall": {
        "if": {"required": ["script"]},
        "then": closed(
            {"skill": _NAME, "script": _NAME},
            args={"type": "array"},
            stdin=or_null(_BYTES),
            by_model=FLAG,
            **_CALLING,
        ),
        "else": closed(
            {"tool": _NAME},
            arguments=_JSON_OBJECT,
            records={"if": {"type": "object"}, "then": _RECORD_LINES, "else": {"type": "array"}},
            **_CALLING,
        ),
    },
    "Call": growing(
        {"id": TEXT, "account": TEXT, "device": TEXT, "conversation": _MAYBE, "run": _MAYBE}
        | {"time": TEXT, "status": {"enum": ["running", *_ENDINGS]}, "documents": _DOCUMENTS}
        | {"input_digest": TEXT, "input_documents": _DOCUMENTS},
        replayed=FLAG,
        admitted=FLAG | {"description": "Whether the device's journal has it under its id."},
        **_RECEIPT,
    ),
    "Answer": closed({"answer": _JSON_OBJECT}, step=or_null(COUNT)),
    "Upload": growing({"upload": TEXT, "size": COUNT, "sha256": TEXT}),
    "NewDevice": closed({"name": _NAME}),
    "Enrolment": growing(dict.fromkeys(("id", "token", "key", "account", "organisation"), TEXT)),
    "Devices": growing(
        {
            "devices": array(
                growing({"id": TEXT, "name": TEXT, "seen": TEXT, "online": FLAG, **_PACKAGES})
            )
        }
    ),
    "Catalogue": closed(
        {
            "packages": array(closed(_VERSION)),
            "tools": _OBJECT
            | {
                "additionalProperties": closed(
                    {
                        "description": TEXT,
                        "risk": {"enum": [*RISKS]},
                        "input": _SCHEMA,
                        "records": _SCHEMA,
                    }
                )
            },
            "skills": array(closed(dict.fromkeys(("name", "ref", "description", "package"), TEXT))),
        }
    ),
    "Packages": growing(_PACKAGES),
    "Request": growing(
        {"kind": {"enum": ["call", "answer", "cancel"]}, "id": TEXT, "position": COUNT}
        | {"digest": TEXT, "conversation": _MAYBE},
        package=TEXT,
        input=or_null(_OBJECT),
        timeout=or_null({"type": "number"}),
        ask=TEXT,
        uid=_UID,
        progress=FLAG,
        answer=_OBJECT,
        step=COUNT,
        authority=TEXT,
        error=_ERROR,
    ),
    "Report": closed(
        {
            "id": _ID,
            "position": COUNT,
            "receipt": closed(
                {"status": {"enum": _ENDINGS}, "admitted": FLAG}, documents=_GIVEN, **_RECEIPT
            ),
        }
    ),
    "Claim": closed({"id": _ID, "position": COUNT, "mark": _ID}),
    "Pending": growing(
        {"calls": array(growing({"id": TEXT, "digest": TEXT, "conversation": _MAYBE}))}
    ),
    "Progress": closed({"id": _ID, "message": TEXT}, fraction=_FRACTION),
    "Approval": growing(
        {"id": TEXT, "account": TEXT, "tool": TEXT, "digest": _MAYBE, "summary": _MAYBE}
    ),
    "Approvals": growing(
        {"approvals": array(growing({"id": TEXT, "account": TEXT, "tool": TEXT, "time": TEXT}))}
    ),
    "Decision": closed({"approved": FLAG, "digest": TEXT}),
    "Allowed": growing({"allowed": _TEXTS}),
    "AllowedChange": closed(add=_TEXTS, remove=_TEXTS),
    "Outcome": growing({"done": FLAG}),
    "Error": closed({"error": _ERROR}),
}


def read(name: str, body: bytes, is_strict: bool) -> Any:
    """A device's JSON comes from a journal, which has only exact values."""
    try:
        value = values.parse(body) if is_strict else orjson.loads(body)
    except values.InexactValue as error:
        raise RequestError("invalid_request", str(error), error.hint) from None
    except orjson.JSONDecodeError as error:
        raise RequestError("invalid_request", f"not JSON: {error}") from None
    if violation := _validator(name).violation(value):
        raise RequestError("invalid_request", str(violation), violation.hint)
    return value


@functools.cache
def _validator(name: str) -> Validator:
    return Validator(SCHEMAS[name])
