"""What the page may ask: some of the bridge's methods, and its own."""

import base64
import codecs
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from plugbay import (
    Cloud,
    Desk,
    Device,
    Host,
    Methods,
    Model,
    PlugbayError,
    Receipt,
    SignIn,
    Validator,
    read_records,
)
from plugbay.bridge import messages
from plugbay.bridge.messages import Emit, Send
from plugbay.text import visible
from plugbay.workbench import listing, schemas, shelf, showing
from plugbay.workbench.receipts import Receipts
from plugbay.workbench.reports import Reports
from plugbay.workbench.talks import Talks
from plugbay.workbench.transfers import Downloads, Uploads

_VALIDATORS = {method: Validator(schema) for method, schema in schemas.OWN.items()}
_MOST_IN_FLIGHT = 256
_ALWAYS_SERVED = ("cancel", "chat.stop", "report.stop")


class Api:
    def __init__(self, host: Host, desk: Desk, model: Model | str | None) -> None:
        self.uploads = Uploads(host._core.home.scratch / f"uploads-{os.urandom(4).hex()}")
        self.downloads = Downloads()
        self.tabs: set[Send] = set()
        self._host, self._model, self._bridge = host, model, Methods(host)
        self._room = threading.Semaphore(_MOST_IN_FLIGHT)
        self._receipts = Receipts(host, desk, self.downloads)
        self._reports = Reports(host, self._tell)
        self._talks = Talks(self._bridge, model, self._tell)
        self._emitting: dict[str, Callable[..., Any]] = {
            "call": self._call,
            "run": self._run,
            "answer": self._answer,
            "talk.open": self._talks.open,
        }
        self._plain: dict[str, Callable[..., Any]] = {
            "status": self._status,
            "shelf": partial(shelf.everything, host),
            "skill": partial(shelf.skill, host),
            "call.show": self._receipts.show,
            "call.records": self._receipts.records,
            "call.download": self._receipts.download,
            "call.revert": self._receipts.revert,
            "journal": partial(listing.page, host),
            "talk.send": self._send,
            "talk.resume": partial(self._talks.run, "resume"),
            "talk.cloud_status": self._talks.cloud_status,
            "talk.steer": self._talks.steer,
            "report.latest": self._reports.latest,
            "report.run": self._reports.run,
            "report.stop": self._reports.stop,
        }

    def request(self, method: str, params: dict[str, Any], emit: Emit) -> Any:
        if method in _ALWAYS_SERVED:
            return self._result(method, params, emit)
        if not self._room.acquire(blocking=False):
            raise PlugbayError("too_many", f"{_MOST_IN_FLIGHT} requests are already in flight")
        try:
            return self._result(method, params, emit)
        finally:
            self._room.release()

    def close(self) -> None:
        for part in (self._talks, self._reports, self.uploads):
            part.close()

    def _result(self, method: str, params: dict[str, Any], emit: Emit) -> Any:
        if method in schemas.OF_THE_BRIDGE:
            return self._bridge.request(method, params, emit)
        if method not in _VALIDATORS:
            raise PlugbayError("unknown_method", f"there is no method {method[:80]!r}")
        if violation := _VALIDATORS[method].violation(params):
            raise PlugbayError("invalid_params", str(violation), violation.hint)
        try:
            if method in self._emitting:
                return self._emitting[method](emit, **params)
            return self._plain[method](**params)
        finally:
            self.uploads.discard(_uploads(method, params))

    def _tell(self, event: str, fields: dict[str, Any]) -> None:
        for send in list(self.tabs):
            send(messages.notification(event, fields))

    def _status(self) -> dict[str, Any]:
        model, sign_in = self._model or os.environ.get("PLUGBAY_MODEL"), SignIn.read(self._host)
        name = model if isinstance(model, str | None) else type(model).__name__
        return {"model": name, "server": sign_in and sign_in.url}

    def _call(
        self, emit: Emit, /, uploads: Sequence[str] = (), records_file: Any = None, **params: Any
    ) -> dict[str, Any]:
        own: dict[str, Any] = {"documents": [*map(self.uploads.document, uploads)]}
        if table := records_file and self._read(params["tool"], **records_file):
            own["records"] = table.records
        receipt = self._bridge.perform("call", params | {"events": True}, emit, **own)
        return self._receipts.outline(table.located(receipt) if table else receipt)

    def _read(self, tool: str, upload: str, **reading: Any) -> Any:
        schema = shelf.records_schema(self._host, tool)
        return read_records(self.uploads.path(upload), schema, **reading)

    def _run(self, emit: Emit, /, uploads: Sequence[str] = (), **params: Any) -> dict[str, Any]:
        files = [*map(self.uploads.document, uploads)]
        receipt = self._bridge.perform(
            "run", params | {"events": True}, _as_text(emit), files=files
        )
        return self._receipts.outline(receipt)

    def _answer(self, emit: Emit, track: str, call_id: str, **answer: Any) -> Any:
        """If a chat waits for the call, the chat goes on. A refused answer is an error."""
        call = {"track": track, "call_id": call_id}
        request = self._receipts.find(**call).request
        if request.conversation and self._talks.waits_for(track, request.conversation, call_id):
            self._talks.run("answer", track, request.conversation, call_id=call_id, **answer)
        elif request.relay:  # Only the server that asked for it can have it answered.
            device = Device.as_before(self._host, "default", lambda _: None)
            with device, Cloud(self._host) as cloud:
                _raise_refusal(cloud.answer(call_id, **answer))
        else:
            _raise_refusal(self._bridge.perform("answer", call | answer | {"events": True}, emit))
        return self._receipts.show(**call)

    def _send(self, uploads: Sequence[str] = (), **params: Any) -> None:
        self._talks.run("send", files=[*map(self.uploads.document, uploads)], **params)


class ApiTab:
    """Each request has a thread, since a call may run for long. It outlives the tab."""

    def __init__(self, api: Api, send: Send) -> None:
        self._api = api
        self._send = send
        api.tabs.add(send)

    def receive(self, text: str) -> None:
        given = text.encode(), self._api.request, self._send
        threading.Thread(target=messages.respond, args=given, daemon=True).start()

    def close(self) -> None:
        self._api.tabs.discard(self._send)


def _raise_refusal(answered: Receipt) -> None:
    if not answered.request.digest:
        answered.result()


def _uploads(method: str, params: dict[str, Any]) -> list[str]:
    table = params.get("records_file") if method == "call" else None
    return [*params.get("uploads", ()), *([table["upload"]] if table else ())]


def _as_text(emit: Emit) -> Emit:
    """The start of a script's output, while it runs. Its receipt has the rest."""
    decoder = partial(codecs.getincrementaldecoder("utf-8"), "backslashreplace")
    decoders: dict[str, codecs.IncrementalDecoder] = defaultdict(decoder)
    room = showing.TEXT_CHARS

    def relay(event: str, fields: dict[str, Any]) -> None:
        nonlocal room
        if room > 0:
            text = decoders[fields["stream"]].decode(base64.b64decode(fields["base64"])[:room])
            room -= len(text)
            emit(event, {"text": visible(text)})

    return relay
