"""Declaring an endpoint once, for the router, the checks and the OpenAPI description."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from starlette.requests import Request

from plugbay.server import accounts, schemas
from plugbay.server.accounts import Account
from plugbay.server.devices import Device
from plugbay.server.engine import Reader
from plugbay.server.refusals import RequestError
from plugbay.server.services import Services

SMALL = 64 * 1024  # What is quicker to handle than to hand to a thread.

T = TypeVar("T")
Who = Literal["member", "approver", "admin", "device"]


class Visit:
    """A request whose token has been checked."""

    account: Account  # These two for a person's token,
    token_id: str
    device: Device  # and this for a device's.
    owner: str  # The name of the account, for either.
    body: Any = None
    size = 0  # of the body

    def __init__(self, services: Services, request: Request) -> None:
        self.services, self.store = services, services.store
        self.request = request
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        self.token = token if scheme.lower() == "bearer" else ""

    def name(self, part: str) -> str:
        """A part of the path, or of the query."""
        text = self.request.path_params.get(part) or self.request.query_params.get(part, "")
        if not re.fullmatch(schemas.ID_PATTERN, text):
            raise RequestError("invalid_request", f"the {part} {text[:80]!r} {schemas.ID_RULE}")
        return str(text)

    def key(self, part: str = "id") -> str:
        return f"{self.owner}/{self.name(part)}"

    def number(self, part: str, default: int, most: int, given: str | None = None) -> int:
        text = given or self.request.query_params.get(part, str(default))
        if not re.fullmatch("[0-9]{1,18}", text) or int(text) > most:
            raise RequestError("invalid_request", f"{part} is a whole number from 0 to {most}")
        return int(text)

    async def glance(self, read: Callable[..., T], *arguments: Any) -> T:
        """For reading a few small rows."""
        if self.store.engine.is_embedded:
            return read(*arguments)
        return await asyncio.to_thread(read, *arguments)

    async def offload(self, work: Callable[..., T], *arguments: Any) -> T:
        """For what writes, or may be large."""
        return await asyncio.wrap_future(self.services.threads.submit(self.owner, work, *arguments))

    async def streamed(self, chunks: Iterator[bytes]) -> AsyncIterator[bytes]:
        while (chunk := await self.offload(next, chunks, None)) is not None:
            yield chunk

    def check_room(self, reader: Reader, more: int = 0) -> None:
        accounts.check_room(reader, self.owner, self.services.limits.storage_mb, more)


Handler = Callable[[Visit], Any]


@dataclass(frozen=True)
class Endpoint:
    """A plain handler runs in a thread. An async one may wait, and may return a `Stream`."""

    method: str
    path: str
    handler: Handler
    gives: str  # The name of a schema, or a media type. So is `takes`.
    takes: str | None = None
    who: Who = "member"
    query: dict[str, str] = field(default_factory=dict)  # Each parameter's description.
    is_gateway: bool = False


ENDPOINTS: list[Endpoint] = []


def endpoint(route: str, gives: str, **more: Any) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        method, path = route.split()
        ENDPOINTS.append(Endpoint(method, path, handler, gives, **more))
        return handler

    return register
