"""The HTTP application, and the checks that every request passes."""

import asyncio
import contextlib
import functools
import inspect
import logging
import time
from collections.abc import AsyncIterator
from typing import Any

import orjson
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from plugbay.calls import Ended
from plugbay.errors import JournalError, PlugbayError
from plugbay.server import (
    delivery,
    openapi,
    refusals,
    responses,
    routes,
    schemas,
)
from plugbay.server.endpoints import SMALL, Endpoint, Visit
from plugbay.server.refusals import RequestError
from plugbay.server.services import Services
from plugbay.server.worker import Worker

_UPLOAD_S, _PROMPTLY_S = 120, 0.02
_SWEEP_S = 1
_log = logging.getLogger("plugbay.server")


def application(services: Services) -> Starlette:
    @contextlib.asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        worker, engine = Worker(services, asyncio.get_running_loop()), services.store.engine
        work = engine.hand_out(worker.submit, services.limits), _sweep(services)
        tasks = [asyncio.create_task(each) for each in work]
        yield
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        await asyncio.to_thread(worker.close)
        await asyncio.to_thread(services.threads.close)

    table = [Route(e.path, _Door(services, e), methods=[e.method]) for e in routes.ENDPOINTS]
    app = Starlette(
        routes=[*table, Route("/openapi.json", _describe)],
        exception_handlers={HTTPException: _not_found},
        lifespan=lifespan,
    )
    app.router.redirect_slashes = False
    return app


class _Door:
    def __init__(self, services: Services, endpoint: Endpoint) -> None:
        self._services = services
        self._endpoint = endpoint
        self._is_async = inspect.iscoroutinefunction(endpoint.handler)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        visit = Visit(self._services, Request(scope, receive))
        # Only a shutdown cancels this task, and uvicorn would log that as a crash.
        with (
            contextlib.suppress(ClientDisconnect, asyncio.CancelledError),
            contextlib.ExitStack() as held,
        ):
            try:
                answer = await self._answer(visit, held)
            except (PlugbayError, Ended) as error:
                return await _refuse(send, error)
            if not isinstance(answer, responses.Stream):
                return await responses.send_json(send, answer)
            try:
                await responses.send_stream(receive, send, answer)
            except PlugbayError as error:  # The stream is cut, and its client comes again.
                _log.error("%s", error)

    async def _answer(self, visit: Visit, held: contextlib.ExitStack) -> Any:
        endpoint, services = self._endpoint, self._services
        holders = services.devices if endpoint.who == "device" else services.people
        if not holders.may_have(visit.token):
            raise refusals.unauthorized()
        await visit.glance(self._identify, visit)
        allowance = services.allowances[visit.owner]
        bucket, slots = allowance.relays, allowance.watchers
        if endpoint.is_gateway:
            bucket, slots = allowance.requests, allowance.streams
        elif endpoint.who == "device":
            bucket, slots = allowance.reports, allowance.device_streams
        bucket.check()
        bucket.take()
        if self._is_async:
            held.enter_context(slots.taken())
        began = time.monotonic()
        body = await self._read(visit.request) if endpoint.takes in schemas.SCHEMAS else None
        if time.monotonic() > began + _PROMPTLY_S:  # The token may have been revoked meanwhile.
            await visit.glance(self._identify, visit)
        if not self._is_async:
            return await visit.offload(self._handle, visit, body)
        if body is not None and len(body) <= SMALL:
            self._parse(visit, body)
        elif body is not None:
            await visit.offload(self._parse, visit, body)
        return await endpoint.handler(visit)

    def _handle(self, visit: Visit, body: bytes | None) -> bytes:
        if body is not None:
            self._parse(visit, body)
        return orjson.dumps(self._endpoint.handler(visit))

    def _parse(self, visit: Visit, body: bytes) -> None:
        visit.body = schemas.read(self._endpoint.takes or "", body, self._endpoint.who != "device")
        visit.size = len(body)

    def _identify(self, visit: Visit) -> None:
        who = self._endpoint.who
        if who == "device" and (device := self._services.devices.find(visit.token)):
            visit.device, visit.owner = device, device.account
        elif who != "device" and (found := self._services.people.find(visit.token)):
            visit.account, visit.token_id = found
            visit.owner = visit.account.name
            if who not in ("member", *visit.account.roles):
                hint = "The operator sets all of its roles with `plugbay admin account roles`."
                raise RequestError("forbidden", f"this needs the role {who}", hint)
        else:
            raise refusals.unauthorized()

    async def _read(self, request: Request) -> bytes:
        limits, body = self._services.limits, bytearray()
        most = (
            limits.call_mb if self._endpoint.takes in ("NewCall", "Report") else limits.request_mb
        )
        try:
            async with asyncio.timeout(_UPLOAD_S):
                async for chunk in request.stream():
                    body += chunk
                    if len(body) > most << 20:
                        message = f"the request is over {most} MiB"
                        raise RequestError("request_too_large", message, "Send less at once.")
        except TimeoutError:
            raise RequestError("request_timeout", f"no whole request in {_UPLOAD_S} s") from None
        return bytes(body)


async def _sweep(services: Services) -> None:
    while True:
        try:
            await asyncio.to_thread(delivery.sweep, services.store, services.relay)
        except JournalError as error:
            _log.error("%s", error)
        await asyncio.sleep(_SWEEP_S)


async def _refuse(send: Send, error: PlugbayError | Ended) -> None:
    if isinstance(error, Ended):
        error = PlugbayError(**vars(error.error))
    if isinstance(error, JournalError):
        _log.error("%s", error)
        error = refusals.unavailable()
    retry_s = error.retry_s if isinstance(error, RequestError) else 0
    headers = {"retry-after": str(retry_s)} if retry_s else {}
    if error.code == "unauthorized":
        headers["www-authenticate"] = "Bearer"
    status = refusals.STATUSES.get(error.code, 400)
    await responses.send_json(send, refusals.to_json(error), status, headers)


async def _describe(request: Request) -> Response:
    return Response(_description(), media_type="application/json")


@functools.cache
def _description() -> bytes:
    """It needs no token, so it is made only once."""
    return orjson.dumps(openapi.description(routes.ENDPOINTS))


async def _not_found(request: Request, error: Exception) -> Response:
    missing = RequestError("not_found", "there is no such route", "See /openapi.json.")
    return JSONResponse(refusals.to_json(missing), 404)
