"""What `/openapi.json` says."""

from typing import Any

from plugbay.server.refusals import STATUSES
from plugbay.server.schemas import SCHEMAS, VERSION

_STREAM = (
    "Server-sent events: any number of `text` (Text), then one `reply` (Reply) or one `error` "
    "(Error). A stream that ends without either has failed. Closing it cancels the call."
)


def description() -> dict[str, Any]:
    events = {"text/event-stream": {"schema": {"type": "string"}}}
    admission = {
        "operationId": "admission",
        "summary": "Who the token belongs to, and what it may use.",
        "responses": {
            "200": {"description": "Admitted.", "content": _json("Admission")},
            **_refusals("unauthorized", "rate_limited", "gateway_unavailable"),
        },
    }
    model_call = {
        "operationId": "modelCall",
        "summary": "Make one model call, which is charged once by its id.",
        "requestBody": {"required": True, "content": _json("ModelCall")},
        "responses": {
            "200": {"description": _STREAM, "content": events},
            **_refusals(*(code for code in STATUSES if code != "not_found")),
        },
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "Plugbay", "version": str(VERSION)},
        "security": [{"token": []}],
        "paths": {"/v1/admission": {"get": admission}, "/v1/model-calls": {"post": model_call}},
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "schemas": SCHEMAS,
        },
    }


def _json(schema: str) -> dict[str, Any]:
    return {"application/json": {"schema": {"$ref": f"#/components/schemas/{schema}"}}}


def _refusals(*codes: str) -> dict[str, Any]:
    by_status: dict[int, list[str]] = {}
    for code in codes:
        by_status.setdefault(STATUSES[code], []).append(f"`{code}`")
    return {
        str(status): {"description": " or ".join(names), "content": _json("Error")}
        for status, names in by_status.items()
    }
