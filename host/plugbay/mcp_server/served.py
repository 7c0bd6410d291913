"""The part of a host that one server offers: some packages, in one scope."""

import asyncio
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

import mcp_types as types
import orjson
from mcp import MCPError

from plugbay import AsyncHost, Document, InstalledSkill, PlugbayError, Receipt
from plugbay.mcp_server import catalog, results
from plugbay.mcp_server.catalog import Offer
from plugbay_abi.limits import MIB

_RESOURCE_BYTES = 64 * MIB


class Served:
    """`scope` is the track, account and conversation of every call. `only` names packages."""

    def __init__(self, host: AsyncHost, scope: dict[str, Any], only: Sequence[str]) -> None:
        self.host = host
        self.scope = scope
        self._only = only
        self._offers: dict[str, Offer] = {}

    async def tools(self) -> list[types.Tool]:
        await asyncio.to_thread(self._list)
        return [offer.listed for offer in self._offers.values()] + catalog.own_tools()

    async def offer(self, name: str) -> Offer:
        if name not in self._offers:
            await self.tools()
        if name not in self._offers:
            raise MCPError(types.INVALID_PARAMS, f"there is no tool {name!r}")
        return self._offers[name]

    def input_schema(self, name: str) -> dict[str, Any] | None:
        """For the SDK, which compares a request's `Mcp-Param-*` headers with its arguments."""
        if name not in self._offers and name not in catalog.OWN_SCHEMAS:
            self._list()
        return offer.listed.input_schema if (offer := self._offers.get(name)) else None

    async def receipt(self, call_id: str) -> Receipt:
        receipt = await self.host.receipt(call_id, **self.scope)
        if receipt is None or not self._has(receipt.tool):
            raise PlugbayError("unknown_call", f"there is no call {call_id!r}")
        return receipt

    async def document(self, address: str) -> Document:
        if address.startswith(results.CALLS):
            call_id, name = results.split(address, results.CALLS)
            for document in (await self.receipt(call_id)).documents:
                if document.name == name:
                    return document
        raise PlugbayError("unknown_resource", f"there is nothing at {address}")

    async def skill(self, ref: str) -> InstalledSkill:
        skill = await self.host.skill(ref)
        if not self._has(skill.package.name):
            raise PlugbayError("unknown_skill", f"there is no skill {ref}")
        return skill

    async def resources(self) -> list[types.Resource]:
        return [
            types.Resource(
                name=skill.name,
                uri=results.SKILLS + quote(skill.ref, safe=""),
                description=skill.description,
                mime_type="text/markdown",
            )
            for skill in await self.host.skills()
            if self._has(skill.package.name)
        ]

    async def read(self, address: str) -> tuple[bytes, str | None]:
        """A resource's bytes and media type."""
        if address.startswith(results.SKILLS):
            ref, path = results.split(address, results.SKILLS)
            return await asyncio.to_thread(_read_skill, await self.skill(ref), path)
        call_id, name = results.split(address, results.CALLS)
        if address.startswith(results.CALLS) and not name:
            return orjson.dumps((await self.receipt(call_id)).to_json()), "application/json"
        document = await self.document(address)
        _check_size(document.size, f"Use `plugbay journal show {call_id} --out DIR`.")
        return await asyncio.to_thread(document.read_bytes), document.media_type

    def _list(self) -> None:
        tools = self.host.blocking.tools()
        tools.pop("plugbay/attach", None)
        tools.pop("plugbay/tools", None)  # MCP has its own list, with other names.
        self._offers = catalog.offers({n: tool for n, tool in tools.items() if self._has(n)})

    def _has(self, name: str) -> bool:
        return not self._only or name.partition("/")[0] in self._only


def _read_skill(skill: InstalledSkill, path: str) -> tuple[bytes, str | None]:
    if not path:
        return skill.instructions.encode(), "text/markdown"
    file = skill.path(path)
    _check_size(file.stat().st_size)
    return file.read_bytes(), None


def _check_size(size: int, hint: str = "") -> None:
    if size > _RESOURCE_BYTES:
        raise PlugbayError("too_large", "it is over 64 MiB", hint)
