"""A receipt as it travels."""

import base64
from dataclasses import fields
from datetime import datetime

import orjson

from plugbay.calls import CallError, Progress, Receipt, Request, Status, View
from plugbay.dispatch.documents import Placing
from plugbay.relay import documents
from plugbay.relay.documents import Download, Json, Upload

_DETAILS = [each.name for each in fields(Receipt)[3:] if each.name != "replayed"]
_OF_THE_REQUEST = "tool", "version", "package", "digest", "risk"


class _Summarised(Request):
    """Its inputs stayed with the device, which sent what a person must read."""

    @property
    def summary(self) -> str:
        return str(self.plan.state or "")


def to_json(receipt: Receipt, upload: Upload) -> Json:
    """Only what differs from a receipt's defaults."""
    request, whole = receipt.request, receipt.to_json()
    names = "status", "value", *_DETAILS, "stdout_base64", "stderr_base64"
    shown = {name: whole[name] for name in names if whole.get(name)}
    shown |= {name: whole[name] for name in ("value", "approved", "exit_code")}
    shown |= {name: getattr(request, name) for name in _OF_THE_REQUEST}
    if receipt.documents:
        placing = Placing([], ()) if request.script else None
        shown["documents"] = documents.send(receipt.documents, placing, upload)
    if receipt.status is Status.PENDING and not receipt.view:
        shown |= {"summary": request.summary, "preview": request.plan.preview}
        shown["grants"] = list(request.grants)
    return shown | {"admitted": "\t" not in request.key}


def made(status: Status, error: CallError | None) -> Json:
    """For a call that no journal has."""
    return {"status": status.value, "error": error and vars(error), "admitted": False}


def from_json(call: Json, account: str, download: Download) -> Receipt:
    """`call` is as the server shows it: the device's receipt, with what the server knows."""
    details = {name: call[name] for name in (*_DETAILS, "replayed") if call.get(name) is not None}
    for name, kind in (("error", CallError), ("view", View)):
        if name in details:
            details[name] = kind(**details[name])
    for name in ("stdout", "stderr"):
        exact = call.get(f"{name}_base64")
        details[name] = base64.b64decode(exact) if exact else call.get(name, "").encode()
    details["progress"] = [Progress(**report) for report in call.get("progress", ())]
    made, given = (
        [documents.from_json(entry, download) for entry in call.get(side, ())]
        for side in ("documents", "input_documents")
    )
    at = round(datetime.fromisoformat(call["time"]).timestamp() * 1e6)
    request = _Summarised(
        *(call["id"], "cloud", account, f"cloud:{account}:{call['id']}", call["conversation"]),
        **{name: call[name] for name in _OF_THE_REQUEST if call.get(name) is not None},
        at=at,
        epoch=0,
        stops=0,
        documents=tuple(given),
        script=call.get("exit_code") is not None,
        frozen_plan=orjson.dumps([call.get("preview", ""), call.get("summary")]),
    )
    status, value = Status(call["status"]), call.get("value")
    return Receipt(request, status, value, **details | {"documents": made})
