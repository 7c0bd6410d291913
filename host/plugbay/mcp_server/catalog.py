"""The host's tools as MCP has them."""

from typing import Any, NamedTuple

import mcp_types as types

from plugbay import Tool, offering
from plugbay_abi.shapes import TEXT, closed

CALL, RUN, RECEIPT = offering.CALL, offering.RUN, offering.RECEIPT

_FILE = closed(name=TEXT, text=TEXT, base64=TEXT, uri=TEXT) | {
    "description": "A name with text or base64, or the uri of an earlier call's document.",
    "oneOf": [{"required": keys} for keys in (["name", "text"], ["name", "base64"], ["uri"])],
}
_OWN = {
    CALL: (
        "Call another of these tools, by its name or its title, with input files.",
        offering.call_schema(_FILE),
    ),
    RUN: (offering.RUN_DESCRIPTION, offering.run_schema(_FILE)),
    RECEIPT: ("Get the outcome of a call that was waiting for a person.", closed({"id": TEXT})),
}
OWN_SCHEMAS = {name: schema for name, (_, schema) in _OWN.items()}


class Offer(NamedTuple):
    name: str  # The host's.
    listed: types.Tool
    records_key: str | None
    is_wrapped: bool  # Its result is given as {"result": ...}, since MCP needs an object.


def offers(tools: dict[str, Tool]) -> dict[str, Offer]:
    found = {}
    for name, tool in tools.items():
        schema, key = offering.input_with_records(tool)
        output, is_wrapped = _output(tool)
        listed = types.Tool(
            name=offering.plain_name(name),
            title=name,
            description=tool.description,
            input_schema=schema,
            output_schema=output,
        )
        found[listed.name] = Offer(name, listed, key, is_wrapped)
    return found


def own_tools() -> list[types.Tool]:
    return [types.Tool(name=n, description=_OWN[n][0], input_schema=OWN_SCHEMAS[n]) for n in _OWN]


def _output(tool: Tool) -> tuple[dict[str, Any] | None, bool]:
    if tool.script or not isinstance(tool.output, dict) or not tool.output:
        return None, False
    if tool.output.get("type") == "object":
        return offering.for_any_client(tool.output), False
    wrapped = {"result": offering.embedded(tool.output)}
    return {"type": "object", "properties": wrapped, "required": ["result"]}, True
