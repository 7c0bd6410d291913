"""What the server does for each request."""

import base64
import importlib.metadata
from typing import Any

import mcp_types as types
from mcp import MCPError
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from plugbay import Document, PlugbayError, Validator, offering
from plugbay.mcp_server import catalog, results
from plugbay.mcp_server.asking import Asker, Standing, can_ask
from plugbay.mcp_server.progress import Reporter
from plugbay.mcp_server.served import Served

_Context = ServerRequestContext[Any, Any]
_Result = types.CallToolResult | types.InputRequiredResult
_File = Document | tuple[str, bytes]

_INSTRUCTIONS = (
    "These tools run in a sandbox, and their arguments are never coerced. Skills are listed as "
    f"resources, and {catalog.RUN} runs their scripts."
)
_TEMPLATES = {
    "A skill's file": results.SKILLS + "{skill}/{+path}",
    "A call's receipt": results.CALLS + "{id}",
    "A call's document": results.CALLS + "{id}/{+name}",
}


class Handlers:
    def __init__(self, served: Served) -> None:
        self._served = served
        self._asker = Asker(served)

    def server(self) -> Server[Any]:
        server: Server[Any] = Server(
            "plugbay",
            version=importlib.metadata.version("plugbay"),
            instructions=_INSTRUCTIONS,
            get_tool_input_schema=self._served.input_schema,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            on_list_resources=self._list_resources,
            on_list_resource_templates=self._list_templates,
            on_read_resource=self._read_resource,
        )
        server.middleware.clear()  # Its tracing has no exporter here, and slows every call.
        return server

    async def _list_tools(self, context: _Context, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=await self._served.tools())

    async def _call_tool(self, context: _Context, params: types.CallToolRequestParams) -> _Result:
        reporter = Reporter(context)
        try:
            if params.request_state:
                call = await self._asker.resume(params, reporter)
            else:
                call = await self._begin(params.name, params.arguments or {}, reporter)
            if call.is_worth_asking and can_ask(context):
                if context.protocol_version in MODERN_PROTOCOL_VERSIONS:
                    return self._asker.in_the_result(context, call)
                call = await self._asker.meanwhile(context, call, reporter)
            return results.result(call.receipt, call.offer, context.protocol_version)
        except PlugbayError as error:
            return results.refusal(str(error))
        finally:
            await reporter.flush()

    async def _begin(self, name: str, given: dict[str, Any], reporter: Reporter) -> Standing:
        served = self._served
        if name not in catalog.OWN_SCHEMAS:
            return await self._call(name, given, [], reporter)
        if violation := Validator(catalog.OWN_SCHEMAS[name]).violation(given):
            raise PlugbayError("invalid_arguments", str(violation), violation.hint)
        if name == catalog.RECEIPT:
            return Standing(await served.receipt(given["id"]))
        files = [await self._file(each) for each in given.get("documents", given.get("files", ()))]
        if name == catalog.CALL:
            tool = offering.plain_name(given["tool"]) if "/" in given["tool"] else given["tool"]
            return await self._call(tool, given.get("arguments", {}), files, reporter)
        skill = await served.skill(given["skill"])
        command = skill.ref, given["script"], given.get("args", [])
        options = {"files": files, "stdin": given.get("stdin", ""), **served.scope}
        return Standing(await served.host.run(*command, by_model=True, **options))

    async def _call(
        self, name: str, given: dict[str, Any], files: list[_File], reporter: Reporter
    ) -> Standing:
        served, records = self._served, None
        offer = await served.offer(name)
        if offer.records_key and offer.records_key in given:
            records = given.pop(offer.records_key)
            if not isinstance(records, list):
                raise PlugbayError("invalid_records", f"/{offer.records_key}: expected an array")
        options = {"documents": files, "on_progress": reporter.on_progress, **served.scope}
        receipt = await served.host.call(offer.name, given, records=records, **options)
        return Standing(receipt, offer)

    async def _file(self, entry: dict[str, str]) -> _File:
        if "uri" in entry:
            return await self._served.document(entry["uri"])
        if "text" in entry:
            return entry["name"], entry["text"].encode()
        try:
            return entry["name"], base64.b64decode(entry["base64"], validate=True)
        except ValueError as error:
            raise PlugbayError("invalid_document", f"{entry['name']}: {error}") from None

    async def _list_resources(self, context: _Context, params: object) -> types.ListResourcesResult:
        return types.ListResourcesResult(resources=await self._served.resources())

    async def _list_templates(self, context: _Context, params: object) -> Any:
        listed = [types.ResourceTemplate(name=n, uri_template=t) for n, t in _TEMPLATES.items()]
        return types.ListResourceTemplatesResult(resource_templates=listed)

    async def _read_resource(
        self, context: _Context, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        try:
            return results.contents(params.uri, *await self._served.read(params.uri))
        except PlugbayError as error:
            raise MCPError(types.INVALID_PARAMS, str(error)) from None
