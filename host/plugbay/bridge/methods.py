"""The bridge's methods: JSON in, a verb of the host, JSON out."""

import base64
import binascii
import dataclasses
import functools
import importlib.metadata
import operator
from datetime import datetime
from typing import Any

from plugbay import Document, Host, Package, Permissions, PlugbayError, Receipt, Status, Validator
from plugbay.bridge import schemas
from plugbay.bridge.chats import Chats
from plugbay.bridge.messages import Emit
from plugbay_abi.limits import MIB

_INLINE_BYTES = MIB  # of all of one receipt's documents
_WHOLE_BYTES = 256 * MIB
_WHOLE_NUMBERS = ("limit", "step", "max_turns")
_ANSWER_HINT = 'Send {"approved": true} or {"approved": false}, or an object that fits the view.'


class Methods:
    """It owns the host, and closes it."""

    def __init__(self, host: Host) -> None:
        self.host = host
        self._chats = Chats(host)

    def request(self, method: str, params: dict[str, Any], emit: Emit | None = None) -> Any:
        return to_json(self.perform(method, params, emit))

    def perform(self, method: str, params: dict[str, Any], emit: Emit | None, **own: Any) -> Any:
        """The result as it is in Python. `own` has the caller's own values, which need no check."""
        if method not in schemas.METHODS:
            raise PlugbayError("unknown_method", f"there is no method {method[:80]!r}")
        if violation := _validator(method).violation(params):
            if method == "install" and ("path" in params) == ("archive" in params):
                raise PlugbayError("invalid_params", 'install takes one of "path" and "archive"')
            hint = _ANSWER_HINT if violation.pointer == "/answer" else violation.hint
            raise PlugbayError("invalid_params", str(violation), hint)
        if method == "initialize":  # A later client may send more.
            params = {"protocol": params["protocol"]}
        params = {k: int(v) if k in _WHOLE_NUMBERS else v for k, v in params.items()} | own
        emit = emit if params.pop("events", False) else None
        if method.startswith("chat."):
            if "files" in params:
                params["files"] = self._files(params["files"], params)
            return self._chats.request(method.removeprefix("chat."), params, emit)
        if special := getattr(self, "_" + method.replace(".", "_"), None):
            return special(emit, **params)
        return operator.attrgetter(method)(self.host)(**params)

    def close(self) -> None:
        self.host.close()

    def _initialize(self, emit: None, protocol: int) -> dict[str, Any]:
        if protocol != schemas.PROTOCOL:
            message = f"this host speaks protocol {schemas.PROTOCOL}, not {protocol}"
            raise PlugbayError("unsupported_protocol", message)
        return {"protocol": schemas.PROTOCOL, "version": importlib.metadata.version("plugbay")}

    def _describe(self, emit: None) -> dict[str, Any]:
        return schemas.description()

    def _install(self, emit: Emit | None, path: str = "", **options: Any) -> Package:
        archive, allow = options.pop("archive", None), Permissions.of(*options.pop("allow", ()))
        given = (archive["name"], _bytes(archive["base64"])) if archive else path
        on_step = (lambda text: emit("step", {"text": text})) if emit else None
        return self.host.install(given, allow=allow, on_step=on_step, **options)

    def _call(self, emit: Emit | None, **params: Any) -> Receipt:
        if "documents" in params:
            params["documents"] = self._files(params["documents"], params)
        return self.host.call(**params, **_reporting(emit))

    def _answer(self, emit: Emit | None, **params: Any) -> Receipt:
        return self.host.answer(**params, **_reporting(emit))

    def _run(self, emit: Emit | None, stdin: str = "", **params: Any) -> Receipt:
        params["files"] = self._files(params.get("files", []), params)
        if emit:
            params["line_buffered"] = True
            params["on_output"] = lambda stream, data: emit(
                "output", {"stream": stream, "base64": _text(data)}
            )
        return self.host.run(stdin=_bytes(stdin), **params)

    def _document(self, emit: Emit | None, **where: str) -> dict[str, str | None]:
        document = self._find(**where)
        if emit is None and document.size > _WHOLE_BYTES:
            raise PlugbayError("too_large", "it is over 256 MiB", 'Ask with "events": true.')
        if emit is None:
            return {"base64": _text(document.read_bytes())}
        for chunk in document.chunks():
            emit("chunk", {"base64": _text(chunk)})
        return {"base64": None}

    def _grants_give(self, emit: None, ref: str, **options: Any) -> Package:
        return self.host.grants.give(ref, *options.pop("names", ()), **options)

    def _grants_revoke(self, emit: None, ref: str, **options: Any) -> list[Package]:
        return self.host.grants.revoke(ref, *options.get("names", ()))

    def _files(self, entries: list[Any], params: dict[str, Any]) -> list[Document]:
        scope = {name: params[name] for name in ("track", "account") if name in params}

        def document(entry: dict[str, Any]) -> Document:
            return self._find(**entry, **scope) if "call_id" in entry else _given(**entry)

        return [each if isinstance(each, Document) else document(each) for each in entries]

    def _find(self, call_id: str, name: str, **scope: str) -> Document:
        receipt = self.host.receipt(call_id, **scope)
        for document in receipt.documents if receipt else ():
            if document.name == name:
                return document
        raise PlugbayError("unknown_call", f"no call {call_id!r} has a document {name!r}")


def _reporting(emit: Emit | None) -> dict[str, Any]:
    return {"on_progress": lambda report: emit("progress", dict(vars(report)))} if emit else {}


def to_json(value: Any) -> Any:
    match value:
        case Receipt():
            return _receipt(value)
        case Package():
            named = {name: getattr(value, name) for name in _PACKAGE_FIELDS}
            grants = {"asks": value.permissions.names(), "granted": value.granted.names()}
            parts = {"tools": value.tools, "skills": [skill.name for skill in value.skills]}
            return to_json(named | grants | parts)
        case datetime():
            return value.isoformat()
        case dict():
            return {key: to_json(member) for key, member in value.items()}
        case list() | tuple():
            return to_json(value._asdict()) if hasattr(value, "_asdict") else [*map(to_json, value)]
    return to_json(vars(value)) if dataclasses.is_dataclass(value) else value


_PACKAGE_FIELDS = (
    "ref",
    "name",
    "version",
    "digest",
    "description",
    "publisher",
    "unattended",
    "notes",
)


def _receipt(receipt: Receipt) -> dict[str, Any]:
    shown, room = receipt.to_json(), _INLINE_BYTES
    for document, entry in zip(receipt.documents, shown["documents"], strict=True):
        if document.size <= room:
            entry["base64"], room = _text(document.read_bytes()), room - document.size
    if receipt.status is Status.PENDING:
        shown["summary"] = receipt.request.summary
    return shown


@dataclasses.dataclass(frozen=True)
class _InMemory:
    data: bytes

    def chunks(self) -> Any:
        return iter([self.data])


def _given(name: str, base64: str, mode: float | None = None) -> Document:
    data = _bytes(base64)
    return Document(name, "", len(data), "", _InMemory(data), None if mode is None else int(mode))


def _bytes(text: str) -> bytes:
    try:
        return base64.b64decode(text, validate=True)
    except (binascii.Error, ValueError) as error:
        raise PlugbayError("invalid_params", f"it is not base64: {error}") from None


def _text(data: bytes) -> str:
    return base64.b64encode(data).decode()


@functools.cache
def _validator(method: str) -> Validator:
    return Validator(schemas.METHODS[method].params)
