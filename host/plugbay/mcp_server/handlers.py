"""What the server does for each request."""

import asyncio
import base64
import importlib.metadata
import os
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

import mcp_types as types
import orjson
from mcp import MCPError
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from plugbay import AsyncHost, Document, InstalledSkill, PlugbayError, Receipt, Status, Validator
from plugbay.mcp_server import catalog, elicitation, results
from plugbay.mcp_server.catalog import Offer
from plugbay_abi.limits import MIB

_Context = ServerRequestContext[Any, Any]
_Result = types.CallToolResult | types.InputRequiredResult

_QUESTION = "question"
_MOST_ASKED, _MOST_RETRIES = 10_000, 3
_RESOURCE_BYTES = 64 * MIB
_INSTRUCTIONS = (
    "These tools run in a sandbox, and their arguments are never coerced. plugbay__skills lists "
    "skills, plugbay__read_skill loads one, and plugbay__run runs its scripts."
)


class Handlers:
    """`scope` is the track, account and conversation of every call. `only` names packages."""

    def __init__(self, host: AsyncHost, scope: dict[str, Any], only: Sequence[str]) -> None:
        self._host = host
        self._scope = scope
        self._only = only
        self._offers: dict[str, Offer] = {}
        # By a token, so that a client answers only what it was asked.
        self._asked: dict[str, tuple[Receipt, Offer | None]] = {}

    def server(self) -> Server[Any]:
        return Server(
            "plugbay",
            version=importlib.metadata.version("plugbay"),
            instructions=_INSTRUCTIONS,
            get_tool_input_schema=lambda name: None,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            on_list_resources=self._list_resources,
            on_list_resource_templates=self._list_templates,
            on_read_resource=self._read_resource,
        )

    async def _list_tools(self, context: _Context, params: object) -> types.ListToolsResult:
        await self._refresh()
        listed = [offer.listed for offer in self._offers.values()]
        return types.ListToolsResult(tools=listed + catalog.own_tools())

    async def _refresh(self) -> None:
        tools = await self._host.tools()
        served = {n: tool for n, tool in tools.items() if self._serves(n.partition("/")[0])}
        served.pop("plugbay/tools", None)
        self._offers = catalog.offers(served)

    def _serves(self, package: str) -> bool:
        return not self._only or package in self._only

    async def _call_tool(self, context: _Context, params: types.CallToolRequestParams) -> _Result:
        try:
            if params.request_state:
                receipt, offer = await self._resume(params)
            else:
                receipt, offer = await self._begin(context, params.name, params.arguments or {})
            if receipt.status is Status.PENDING and _can_elicit(context):
                if context.protocol_version in MODERN_PROTOCOL_VERSIONS:
                    return self._ask_in_the_result(receipt, offer)
                receipt = await self._ask_meanwhile(context, receipt)
        except PlugbayError as error:
            return results.refusal(str(error))
        return results.result(receipt, offer)

    async def _begin(
        self, context: _Context, name: str, given: dict[str, Any]
    ) -> tuple[Receipt, Offer | None]:
        if name not in catalog.OWN_SCHEMAS:
            offer = await self._offer(name)
            return await self._call(context, offer, given, []), offer
        if violation := Validator(catalog.OWN_SCHEMAS[name]).violation(given):
            raise PlugbayError("invalid_arguments", str(violation), violation.hint)
        if name == catalog.RECEIPT:
            return await self._receipt(given["id"]), None
        files = [await self._file(each) for each in given.get("documents", given.get("files", ()))]
        if name == catalog.CALL:
            offer = await self._offer(given["tool"])
            return await self._call(context, offer, given.get("arguments", {}), files), None
        await self._skill(given["skill"])
        command = given["skill"], given["script"], given.get("args", [])
        options = {"files": files, "stdin": given.get("stdin", ""), **self._scope}
        return await self._host.run(*command, by_model=True, **options), None

    async def _call(
        self, context: _Context, offer: Offer, given: dict[str, Any], files: list[Any]
    ) -> Receipt:
        records = given.pop(offer.records_key, None) if offer.records_key else None
        reports: list[asyncio.Future[None]] = []
        options = {"records": records, "documents": files, **self._scope}
        if (context.meta or {}).get("progress_token") is not None:
            highest = [-1.0]

            def report(progress: Any) -> None:
                if progress.done > highest[0]:  # MCP wants it to rise.
                    highest[0] = progress.done
                    sending = context.session.report_progress(*vars(progress).values())
                    reports.append(asyncio.ensure_future(sending))

            options["on_progress"] = report
        receipt = await self._host.call(offer.name, given, **options)
        if reports:
            await asyncio.gather(*reports, return_exceptions=True)
        return receipt

    async def _offer(self, name: str) -> Offer:
        if name not in self._offers:
            await self._refresh()
        if name not in self._offers:
            raise MCPError(types.INVALID_PARAMS, f"there is no tool {name!r}")
        return self._offers[name]

    def _ask_in_the_result(self, pending: Receipt, offer: Offer | None) -> _Result:
        if len(self._asked) >= _MOST_ASKED:
            del self._asked[next(iter(self._asked))]
        self._asked[token := os.urandom(16).hex()] = pending, offer
        request = types.ElicitRequest(
            method="elicitation/create", params=elicitation.question(pending)
        )
        return types.InputRequiredResult(input_requests={_QUESTION: request}, request_state=token)

    async def _resume(self, params: types.CallToolRequestParams) -> tuple[Receipt, Offer | None]:
        reply = (params.input_responses or {}).get(_QUESTION)
        if params.request_state not in self._asked:
            raise PlugbayError("stale_answer", "that question was not asked by this server")
        pending, offer = self._asked[params.request_state]
        if isinstance(reply, types.ElicitResult):
            return await self._answer(pending, reply), offer
        return await self._receipt(pending.id), offer

    async def _ask_meanwhile(self, context: _Context, receipt: Receipt) -> Receipt:
        retries = 0
        try:
            while receipt.status is Status.PENDING and retries < _MOST_RETRIES:
                asked, step = elicitation.question(receipt), receipt.step
                form = asked.message, asked.requested_schema, context.request_id
                receipt = await self._answer(receipt, await context.session.elicit_form(*form))
                retries = retries + 1 if receipt.step == step else 0
        except MCPError:
            pass  # It stays pending, and the result says how a person can answer it.
        except asyncio.CancelledError:
            self._host.blocking.cancel(receipt.id, **self._scope)
            raise
        return receipt

    async def _answer(self, pending: Receipt, reply: types.ElicitResult) -> Receipt:
        """The call as it then stands: a refused answer leaves it pending."""
        if (answer := elicitation.answer(pending, reply)) is None:
            await self._host.cancel(pending.id, **self._scope)
        else:
            await self._host.answer(pending.id, answer, step=pending.step, **self._scope)
        return await self._receipt(pending.id)

    async def _receipt(self, call_id: str) -> Receipt:
        receipt = await self._host.receipt(call_id, **self._scope)
        if receipt is None or not self._serves(receipt.tool.partition("/")[0]):
            raise PlugbayError("unknown_call", f"there is no call {call_id!r}")
        return receipt

    async def _file(self, entry: dict[str, str]) -> Document | tuple[str, bytes]:
        if "uri" in entry:
            return await self._document(entry["uri"])
        try:
            data = (
                entry["text"].encode()
                if "text" in entry
                else base64.b64decode(entry["base64"], validate=True)
            )
        except ValueError as error:
            raise PlugbayError("invalid_document", f"{entry['name']}: {error}") from None
        return entry["name"], data

    async def _document(self, address: str) -> Document:
        call_id, name = results.split(address, results.CALLS)
        for document in (await self._receipt(call_id)).documents:
            if document.name == name:
                return document
        raise PlugbayError("unknown_resource", f"there is no document at {address}")

    async def _skill(self, ref: str) -> InstalledSkill:
        skill = await self._host.skill(ref)
        if not self._serves(skill.package.name):
            raise PlugbayError("unknown_skill", f"there is no skill {ref}")
        return skill

    async def _list_resources(self, context: _Context, params: object) -> types.ListResourcesResult:
        skills = [skill for skill in await self._host.skills() if self._serves(skill.package.name)]
        return types.ListResourcesResult(
            resources=[
                types.Resource(
                    name=skill.name,
                    uri=results.SKILLS + quote(skill.ref, safe=""),
                    description=skill.description,
                    mime_type="text/markdown",
                )
                for skill in skills
            ]
        )

    async def _list_templates(self, context: _Context, params: object) -> Any:
        templates = {
            "A skill's file": results.SKILLS + "{skill}/{+path}",
            "A call's receipt": results.CALLS + "{id}",
            "A call's document": results.CALLS + "{id}/{+name}",
        }
        listed = [types.ResourceTemplate(name=n, uri_template=t) for n, t in templates.items()]
        return types.ListResourceTemplatesResult(resource_templates=listed)

    async def _read_resource(
        self, context: _Context, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        try:
            return results.contents(params.uri, *await self._content(params.uri))
        except PlugbayError as error:
            raise MCPError(types.INVALID_PARAMS, str(error)) from None

    async def _content(self, address: str) -> tuple[bytes, str | None]:
        if address.startswith(results.SKILLS):
            ref, path = results.split(address, results.SKILLS)
            skill = await self._skill(ref)
            if not path:
                return await asyncio.to_thread(
                    lambda: (skill.instructions.encode(), "text/markdown")
                )
            file = await asyncio.to_thread(skill.path, path)
            _check_size(file.stat().st_size)
            return await asyncio.to_thread(file.read_bytes), None
        call_id, name = results.split(address, results.CALLS)
        if not name:
            return orjson.dumps((await self._receipt(call_id)).to_json()), "application/json"
        document = await self._document(address)
        _check_size(document.size)
        return await asyncio.to_thread(document.read_bytes), document.media_type


def _check_size(size: int) -> None:
    if size > _RESOURCE_BYTES:
        raise PlugbayError(
            "too_large", "it is over 64 MiB", "Use `plugbay journal show ID --out DIR`."
        )


def _can_elicit(context: _Context) -> bool:
    capabilities = context.session.client_capabilities
    offered = capabilities.elicitation if capabilities else None
    return offered is not None and (offered.form is not None or offered.url is None)
