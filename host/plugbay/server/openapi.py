"""What `/openapi.json` says."""

import inspect
import re
from typing import Any

from plugbay.server.endpoints import Endpoint
from plugbay.server.schemas import ID_PATTERN, SCHEMAS, VERSION

_ROLES = "approver", "admin"


def description(endpoints: list[Endpoint]) -> dict[str, Any]:
    paths: dict[str, dict[str, Any]] = {}
    for each in endpoints:
        paths.setdefault(each.path, {})[each.method.lower()] = _operation(each)
    bearer = {"type": "http", "scheme": "bearer"}
    schemes = {"account": bearer, "device": bearer | {"description": "From enrolling."}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Plugbay", "version": str(VERSION)},
        "paths": paths,
        "components": {"securitySchemes": schemes, "schemas": SCHEMAS},
    }


def _operation(endpoint: Endpoint) -> dict[str, Any]:
    summary, _, more = (inspect.getdoc(endpoint.handler) or "").partition("\n\n")
    is_device, roles = endpoint.who == "device", [endpoint.who] * (endpoint.who in _ROLES)
    body = {"required": True, "content": _content(endpoint.takes or "")}
    return {
        "operationId": "device_" * is_device + endpoint.handler.__name__,
        "summary": summary,
        "description": " ".join([*more.split(), *(f"It needs the role {r}." for r in roles)]),
        "security": [{"device" if is_device else "account": roles}],
        "parameters": _parameters(endpoint),
        **({"requestBody": body} if endpoint.takes else {}),
        "responses": {
            "200": {"description": "Done.", "content": _content(endpoint.gives)},
            "default": {"description": "Refused.", "content": _content("Error")},
        },
    }


def _parameters(endpoint: Endpoint) -> list[dict[str, Any]]:
    text = {"type": "string"}
    schemas = {"id": text | {"pattern": f"^{ID_PATTERN}$"}}
    return [
        {"name": name, "in": "path", "required": True, "schema": schemas.get(name, text)}
        for name in re.findall("{(.*?)}", endpoint.path)
    ] + [
        {"name": name, "in": "query", "description": said, "schema": text}
        for name, said in endpoint.query.items()
    ]


def _content(kind: str) -> dict[str, Any]:
    if kind in SCHEMAS:
        return {"application/json": {"schema": {"$ref": f"#/components/schemas/{kind}"}}}
    return {kind: {"schema": {"type": "string"}}}
