"""What each method and event of the bridge takes and gives. Requests are checked against this."""

from typing import Any, NamedTuple

from plugbay.calls import Status
from plugbay.validation.shapes import closed

PROTOCOL = 1

_Schema = dict[str, Any]


def _open(**properties: Any) -> _Schema:
    """A result, which a later version may add to."""
    return {"type": "object", "properties": properties, "required": list(properties)}


def _array(items: Any) -> _Schema:
    return {"type": "array", "items": items}


def _or_null(schema: _Schema) -> _Schema:
    return {"anyOf": [schema, {"type": "null"}]}


_TEXT, _FLAG, _NOTHING = {"type": "string"}, {"type": "boolean"}, {"type": "null"}
_COUNT = {"type": "integer", "minimum": 0}
_TEXTS = _array(_TEXT)
_BYTES = {"type": "string", "contentEncoding": "base64"}
_JSON_OBJECT = {"type": ["object", "string"], "description": "An object, or its JSON text."}
_ACCOUNT = {"account": _TEXT}
_SCOPE = {"track": {"enum": ["local", "cloud"]}, **_ACCOUNT}
_WITHIN = {**_SCOPE, "conversation": _TEXT}
_ID = {"call_id": _TEXT}
_CALLING = {**_WITHIN, **_ID, "timeout": {"type": "number", "exclusiveMinimum": 0}, "events": _FLAG}
_FILE = closed({"name": _TEXT, "base64": _BYTES}, mode=_COUNT | {"maximum": 0o777})
_EARLIER = closed({**_ID, "name": _TEXT})
_FILES = _array({"if": {"required": ["call_id"]}, "then": _EARLIER, "else": _FILE})
_ERROR = _open(code=_TEXT, message=_TEXT, hint=_TEXT)
_VIEW = _open(kind={"enum": ["form", "table"]}, title=_TEXT, schema={"type": "object"})
_DOCUMENT = _open(name=_TEXT, media_type=_TEXT, size=_COUNT, sha256=_TEXT)
_DOCUMENT["properties"]["base64"] = _BYTES
_RECEIPT = _open(
    id=_TEXT,
    status={"enum": [status.value for status in Status]},
    value=True,
    error=_or_null(_ERROR),
    records=_array({"type": "object"}),
    documents=_array(_DOCUMENT),
    view=_or_null(_VIEW),
    step=_COUNT,
    replayed=_FLAG,
    exit_code=_or_null({"type": "integer"}),
    stdout=_TEXT,
)
_RECEIPT["properties"]["summary"] = _TEXT
_TOOL = _open(description=_TEXT, risk=_TEXT, input=True, output=True, records=True)
_PACKAGE = _open(ref=_TEXT, name=_TEXT, digest=_TEXT, asks=_TEXTS, granted=_TEXTS, notes=_TEXTS)
_PACKAGE["properties"] |= {"tools": {"additionalProperties": _TOOL}, "skills": _TEXTS}
_FILE_GRANT = _open(handle=_TEXT, path=_TEXT, writable=_FLAG)
_INSTALLING = closed(
    path=_TEXT,
    archive=_FILE,
    grant=_FLAG,
    allow=_TEXTS,
    requirements=_TEXTS,
    limits={"type": "object", "additionalProperties": {"type": "number"}},
    unattended=_FLAG,
    events=_FLAG,
) | {"oneOf": [{"required": ["path"]}, {"required": ["archive"]}]}
_CHAT = {"conversation": _TEXT}
_CHATTING = {
    **_SCOPE,
    "model": _TEXT,
    "system": _TEXT,
    "only": _TEXTS,
    "max_turns": _COUNT,
    "events": _FLAG,
}
_TURN = _open(
    status={"enum": ["completed", "waiting", "stopped", "failed"]},
    text=_TEXT,
    pending=_or_null(_RECEIPT),
    error=_or_null(_ERROR),
    unsent=_TEXTS,
)


class Method(NamedTuple):
    params: _Schema
    result: Any


METHODS = {
    "initialize": Method(_open(protocol=_COUNT), _open(protocol=_COUNT, version=_TEXT)),
    "describe": Method(closed(), {"type": "object"}),
    "install": Method(_INSTALLING, _PACKAGE),
    "packages": Method(closed(), _array(_PACKAGE)),
    "remove": Method(closed({"ref": _TEXT}), _array(_PACKAGE)),
    "tools": Method(closed(), {"type": "object", "additionalProperties": _TOOL}),
    "call": Method(
        closed(
            {"tool": _TEXT},
            arguments=_JSON_OBJECT,
            records={"type": "array"},
            documents=_FILES,
            **_CALLING,
        ),
        _RECEIPT,
    ),
    "run": Method(
        closed(
            {"skill": _TEXT, "script": _TEXT},
            args={"type": "array"},
            files=_FILES,
            stdin=_BYTES,
            by_model=_FLAG,
            **_CALLING,
        ),
        _RECEIPT,
    ),
    "answer": Method(
        closed({**_ID, "answer": _JSON_OBJECT}, step=_COUNT, events=_FLAG, **_WITHIN), _RECEIPT
    ),
    "receipt": Method(closed(_ID, **_WITHIN), _or_null(_RECEIPT)),
    "pending": Method(closed(**_WITHIN), _array(_RECEIPT)),
    "document": Method(
        closed({**_ID, "name": _TEXT}, events=_FLAG, **_SCOPE), _open(base64=_or_null(_BYTES))
    ),
    "store": Method(closed({"ref": _TEXT}, **_SCOPE), {"type": "object"}),
    "cancel": Method(closed(_ID, **_WITHIN), _FLAG),
    "stop": Method(closed(**_WITHIN), _NOTHING),
    "new_epoch": Method(closed(**_ACCOUNT), _COUNT),
    "epoch": Method(closed(**_ACCOUNT), _COUNT),
    "journal.list": Method(
        closed(**_SCOPE, package=_TEXT, status=_TEXT, limit=_COUNT | {"maximum": 10_000}),
        _array(_open(id=_TEXT, tool=_TEXT, status=_TEXT, time=_TEXT)),
    ),
    "chat.send": Method(closed({**_CHAT, "text": _TEXT}, files=_FILES, **_CHATTING), _TURN),
    "chat.answer": Method(
        closed({**_CHAT, **_ID, "answer": _JSON_OBJECT}, step=_COUNT, **_CHATTING), _TURN
    ),
    "chat.resume": Method(closed(_CHAT, **_CHATTING), _TURN),
    "chat.steer": Method(closed({**_CHAT, "text": _TEXT}, **_SCOPE), _FLAG),
    "chat.follow_up": Method(closed({**_CHAT, "text": _TEXT}, **_SCOPE), _FLAG),
    "chat.stop": Method(closed(_CHAT, **_SCOPE), _NOTHING),
    "chat.messages": Method(closed(_CHAT, **_SCOPE), _array(_open(role=_TEXT, text=_TEXT))),
    "chat.remove": Method(closed(_CHAT, **_SCOPE), _FLAG),
    "chat.list": Method(
        closed(**_SCOPE, limit=_COUNT | {"maximum": 10_000}),
        _array(_open(id=_TEXT, title=_TEXT, time=_TEXT)),
    ),
    "grants.give": Method(closed({"ref": _TEXT}, names=_TEXTS, unattended=_FLAG), _PACKAGE),
    "grants.revoke": Method(closed({"ref": _TEXT}, names=_TEXTS), _array(_PACKAGE)),
    "secrets.set": Method(
        closed({"package": _TEXT, "name": _TEXT, "value": _TEXT}, **_ACCOUNT), _NOTHING
    ),
    "secrets.list": Method(closed(**_ACCOUNT), _array(_open(package=_TEXT, name=_TEXT))),
    "secrets.remove": Method(closed({"package": _TEXT, "name": _TEXT}, **_ACCOUNT), _FLAG),
    "files.allow": Method(
        closed({"path": _TEXT}, always=_FLAG, writable=_FLAG, **_WITHIN), _FILE_GRANT
    ),
    "files.list": Method(closed(**_ACCOUNT), _array(_FILE_GRANT)),
    "files.revoke": Method(closed({"handle": _TEXT}, **_ACCOUNT), _FLAG),
    "publishers.list": Method(closed(), {"type": "object", "additionalProperties": _TEXT}),
    "publishers.trust": Method(closed({"name": _TEXT, "key": _TEXT}), _NOTHING),
    "publishers.remove": Method(closed({"name_or_key": _TEXT}), _FLAG),
    "publishers.require": Method(closed({"required": _FLAG}), _NOTHING),
}
_REQUEST = {"request": {"type": ["string", "integer"]}}
EVENTS = {
    "progress": _open(**_REQUEST, done={"type": "number"}, total=True, message=_TEXT),
    "output": _open(**_REQUEST, stream={"enum": ["stdout", "stderr"]}, base64=_BYTES),
    "step": _open(**_REQUEST, text=_TEXT),
    "chat": _open(**_REQUEST, kind=_TEXT, text=_TEXT, call=True, call_status=_or_null(_TEXT)),
    "chunk": _open(**_REQUEST, base64=_BYTES),
}


def description() -> dict[str, Any]:
    methods = {name: method._asdict() for name, method in METHODS.items()}
    return {"protocol": PROTOCOL, "methods": methods, "events": EVENTS, "error_data": _ERROR}
