"""What each method and event of the bridge takes and gives. Requests are checked against this."""

from typing import Any, NamedTuple

from plugbay.calls import Status
from plugbay_abi.shapes import COUNT, FLAG, TEXT, array, closed, growing, or_null

PROTOCOL = 1

_Schema = dict[str, Any]


def _open(**properties: Any) -> _Schema:
    return growing(properties)


_NOTHING, _TEXTS = {"type": "null"}, array(TEXT)
_BYTES = TEXT | {"contentEncoding": "base64"}
_JSON_OBJECT = {"type": ["object", "string"], "description": "An object, or its JSON text."}
_ACCOUNT = {"account": TEXT}
_SCOPE = {"track": {"enum": ["local", "cloud"]}, **_ACCOUNT}
_WITHIN = {**_SCOPE, "conversation": TEXT}
_ANYONE = {"account": or_null(TEXT)}
_LIMIT = {"limit": COUNT | {"maximum": 10_000}}
_ID = {"call_id": TEXT}
_CALLING = {**_WITHIN, **_ID, "timeout": {"type": "number", "exclusiveMinimum": 0}, "events": FLAG}
_FILE = closed({"name": TEXT, "base64": _BYTES}, mode=COUNT | {"maximum": 0o777})
_EARLIER = closed({**_ID, "name": TEXT})
_FILES = array({"if": {"required": ["call_id"]}, "then": _EARLIER, "else": _FILE})
_ERROR = _open(code=TEXT, message=TEXT, hint=TEXT)
_VIEW = _open(kind={"enum": ["form", "table"]}, title=TEXT, schema={"type": "object"})
_DOCUMENT = _open(name=TEXT, media_type=TEXT, size=COUNT, sha256=TEXT)
_DOCUMENT["properties"]["base64"] = _BYTES
_RECEIPT = _open(
    id=TEXT,
    status={"enum": [status.value for status in Status]},
    value=True,
    error=or_null(_ERROR),
    records=array({"type": "object"}),
    documents=array(_DOCUMENT),
    view=or_null(_VIEW),
    step=COUNT,
    replayed=FLAG,
    exit_code=or_null({"type": "integer"}),
    stdout=TEXT,
)
_RECEIPT["properties"]["summary"] = TEXT
_TOOL = _open(description=TEXT, risk=TEXT, input=True, output=True, records=True)
_PACKAGE = _open(ref=TEXT, name=TEXT, digest=TEXT, asks=_TEXTS, granted=_TEXTS, notes=_TEXTS)
_PACKAGE["properties"] |= {"tools": {"additionalProperties": _TOOL}, "skills": _TEXTS}
_FILE_GRANT = _open(handle=TEXT, path=TEXT, writable=FLAG)
_INSTALLING = closed(
    path=TEXT,
    archive=_FILE,
    grant=FLAG,
    allow=_TEXTS,
    requirements=_TEXTS,
    limits={"type": "object", "additionalProperties": {"type": "number"}},
    unattended=FLAG,
    events=FLAG,
) | {"oneOf": [{"required": ["path"]}, {"required": ["archive"]}]}
_CHAT = {"conversation": TEXT}
_CHATTING = {
    **_SCOPE,
    "model": TEXT,
    "system": TEXT,
    "only": _TEXTS,
    "max_turns": COUNT,
    "events": FLAG,
}
_TURN = _open(
    status={"enum": ["completed", "waiting", "stopped", "failed"]},
    text=TEXT,
    pending=or_null(_RECEIPT),
    error=or_null(_ERROR),
    unsent=_TEXTS,
)


class Method(NamedTuple):
    params: _Schema
    result: Any


METHODS = {
    "initialize": Method(_open(protocol=COUNT), _open(protocol=COUNT, version=TEXT)),
    "describe": Method(closed(), {"type": "object"}),
    "install": Method(_INSTALLING, _PACKAGE),
    "packages": Method(closed(), array(_PACKAGE)),
    "remove": Method(closed({"ref": TEXT}), array(_PACKAGE)),
    "tools": Method(closed(), {"type": "object", "additionalProperties": _TOOL}),
    "call": Method(
        closed(
            {"tool": TEXT},
            arguments=_JSON_OBJECT,
            records={"type": "array"},
            documents=_FILES,
            **_CALLING,
        ),
        _RECEIPT,
    ),
    "run": Method(
        closed(
            {"skill": TEXT, "script": TEXT},
            args={"type": "array"},
            files=_FILES,
            stdin=_BYTES,
            by_model=FLAG,
            **_CALLING,
        ),
        _RECEIPT,
    ),
    "answer": Method(
        closed({**_ID, "answer": _JSON_OBJECT}, step=COUNT, events=FLAG, **_WITHIN), _RECEIPT
    ),
    "receipt": Method(closed(_ID, **_WITHIN), or_null(_RECEIPT)),
    "pending": Method(closed(**_WITHIN | _ANYONE), array(_RECEIPT)),
    "document": Method(
        closed({**_ID, "name": TEXT}, events=FLAG, **_SCOPE), _open(base64=or_null(_BYTES))
    ),
    "store": Method(closed({"ref": TEXT}, **_SCOPE), {"type": "object"}),
    "cancel": Method(closed(_ID, **_WITHIN), FLAG),
    "stop": Method(closed(**_WITHIN), _NOTHING),
    "new_epoch": Method(closed(**_ACCOUNT), COUNT),
    "epoch": Method(closed(**_ACCOUNT), COUNT),
    "journal.list": Method(
        closed(**_SCOPE | _ANYONE, package=TEXT, status=TEXT, before=TEXT, **_LIMIT),
        array(_open(id=TEXT, tool=TEXT, status=TEXT, time=TEXT, cursor=TEXT)),
    ),
    "chat.send": Method(closed({**_CHAT, "text": TEXT}, files=_FILES, **_CHATTING), _TURN),
    "chat.answer": Method(
        closed({**_CHAT, **_ID, "answer": _JSON_OBJECT}, step=COUNT, **_CHATTING), _TURN
    ),
    "chat.resume": Method(closed(_CHAT, **_CHATTING), _TURN),
    "chat.steer": Method(closed({**_CHAT, "text": TEXT}, **_SCOPE), FLAG),
    "chat.follow_up": Method(closed({**_CHAT, "text": TEXT}, **_SCOPE), FLAG),
    "chat.stop": Method(closed(_CHAT, **_SCOPE), _NOTHING),
    "chat.messages": Method(closed(_CHAT, **_SCOPE), array(_open(role=TEXT, text=TEXT))),
    "chat.remove": Method(closed(_CHAT, **_SCOPE), FLAG),
    "chat.list": Method(
        closed(**_SCOPE, **_LIMIT),
        array(_open(id=TEXT, title=TEXT, time=TEXT)),
    ),
    "grants.give": Method(closed({"ref": TEXT}, names=_TEXTS, unattended=FLAG), _PACKAGE),
    "grants.revoke": Method(closed({"ref": TEXT}, names=_TEXTS), array(_PACKAGE)),
    "secrets.set": Method(
        closed({"package": TEXT, "name": TEXT, "value": TEXT}, **_ACCOUNT), _NOTHING
    ),
    "secrets.list": Method(closed(**_ACCOUNT), array(_open(package=TEXT, name=TEXT))),
    "secrets.remove": Method(closed({"package": TEXT, "name": TEXT}, **_ACCOUNT), FLAG),
    "files.allow": Method(
        closed({"path": TEXT}, always=FLAG, writable=FLAG, **_WITHIN), _FILE_GRANT
    ),
    "files.list": Method(closed(**_ACCOUNT), array(_FILE_GRANT)),
    "files.revoke": Method(closed({"handle": TEXT}, **_ACCOUNT), FLAG),
    "publishers.list": Method(closed(), {"type": "object", "additionalProperties": TEXT}),
    "publishers.trust": Method(closed({"name": TEXT, "key": TEXT}), _NOTHING),
    "publishers.remove": Method(closed({"name_or_key": TEXT}), FLAG),
    "publishers.require": Method(closed({"required": FLAG}), _NOTHING),
}
_REQUEST = {"request": {"type": ["string", "integer"]}}
EVENTS = {
    "progress": _open(**_REQUEST, done={"type": "number"}, total=True, message=TEXT),
    "output": _open(**_REQUEST, stream={"enum": ["stdout", "stderr"]}, base64=_BYTES),
    "step": _open(**_REQUEST, text=TEXT),
    "chat": _open(
        **_REQUEST, kind=TEXT, text=TEXT, call=True, call_status=or_null(TEXT), fraction=True
    ),
    "chunk": _open(**_REQUEST, base64=_BYTES),
}


def description() -> dict[str, Any]:
    methods = {name: method._asdict() for name, method in METHODS.items()}
    return {"protocol": PROTOCOL, "methods": methods, "events": EVENTS, "error_data": _ERROR}
