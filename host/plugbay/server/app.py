"""The HTTP routes, and the checks that a request passes on its way to a model."""

import asyncio
import collections
import contextlib
import logging
from collections.abc import Mapping

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from plugbay.errors import JournalError
from plugbay.models import Model
from plugbay.server import openapi, refusals, schemas
from plugbay.server.limits import AccountLimits, Allowance
from plugbay.server.model_call import ModelCall
from plugbay.server.refusals import RequestError
from plugbay.server.store import Account, Store

_UPLOAD_S = 120


def application(store: Store, models: Mapping[str, Model], limits: AccountLimits) -> Starlette:
    gateway = _Gateway(store, models, limits)
    routes = [
        Route("/openapi.json", _describe),
        Route("/v1/admission", gateway.admission),
        Route("/v1/model-calls", gateway, methods=["POST"]),
    ]
    handlers = dict.fromkeys((RequestError, JournalError, HTTPException), _refuse)
    app = Starlette(routes=routes, exception_handlers=handlers)
    app.router.redirect_slashes = False
    return app


class _Gateway:
    def __init__(self, store: Store, models: Mapping[str, Model], limits: AccountLimits) -> None:
        self._store = store
        self._models = models
        self._request_mb = limits.request_mb
        self._allowances = collections.defaultdict[str, Allowance](lambda: Allowance(limits))

    async def admission(self, request: Request) -> Response:
        account = await self._identify(request)
        models = [{"name": n, "context_tokens": m.context_tokens} for n, m in self._models.items()]
        admission = {
            "version": schemas.VERSION,
            "account": account.name,
            "organisation": account.organisation,
            "balance": account.balance,
            "models": models,
        }
        return JSONResponse(admission, headers={"Cache-Control": "no-store"})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """A model call. As plain ASGI, it keeps its place among the streams until it has ended."""
        request = Request(scope, receive)
        allowance = self._allowances[(await self._identify(request)).name]
        # Only a shutdown cancels this task, and uvicorn would log that as a crash.
        with allowance.stream(), contextlib.suppress(ClientDisconnect, asyncio.CancelledError):
            body = await self._read(request)
            call = await asyncio.to_thread(self._admit, _token(request), body)
            if not await call.stream(receive, send):
                allowance.cancels.take()

    async def _identify(self, request: Request) -> Account:
        account = await asyncio.to_thread(self._holder, _token(request))
        requests = self._allowances[account.name].requests
        requests.check()
        requests.take()
        return account

    def _holder(self, token: str) -> Account:
        if account := self._store.holder(token):
            return account
        hint = "Ask the gateway's administrator for a token, and run `plugbay login`."
        raise RequestError("unauthorized", "the token is missing, unknown or revoked", hint)

    async def _read(self, request: Request) -> bytes:
        body = bytearray()
        try:
            async with asyncio.timeout(_UPLOAD_S):
                async for chunk in request.stream():
                    body += chunk
                    if len(body) > self._request_mb << 20:
                        message = f"the request is over {self._request_mb} MiB"
                        raise RequestError("request_too_large", message, "Send less history.")
        except TimeoutError:
            raise RequestError("request_timeout", f"no whole request in {_UPLOAD_S} s") from None
        return bytes(body)

    def _admit(self, token: str, body: bytes) -> ModelCall:
        """The id is claimed last, so that a refused call leaves it unused."""
        name, prompt = schemas.read_model_call(body)
        if name not in self._models:
            message = f"the gateway does not serve {name!r:.80}"
            raise RequestError("unknown_model", message, f"It has {', '.join(self._models)}.")
        account = self._holder(token)  # Again: the upload took as long as the client chose.
        if account.balance <= 0:
            message = f"the balance of {account.name} is {account.balance:,}"
            raise RequestError("no_credits", message, "Ask the gateway's administrator for more.")
        if not self._store.claim(account.name, prompt.id):
            message = f"the model-call id {prompt.id} has been used"
            raise RequestError("call_used", message, "Give each call a new id.")
        return ModelCall(self._store, account.name, name, self._models[name], prompt)


def _token(request: Request) -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token if scheme.lower() == "bearer" else ""


async def _describe(request: Request) -> Response:
    return JSONResponse(openapi.description())


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        error = RequestError("not_found", "there is no such route", "See /openapi.json.")
    elif not isinstance(error, RequestError):
        logging.getLogger("plugbay.server").error("%s", error)
        error = refusals.unavailable()
    headers = {"Retry-After": str(error.retry_s)} if error.retry_s else {}
    if error.code == "unauthorized":
        headers["WWW-Authenticate"] = "Bearer"
    return JSONResponse(refusals.to_json(error), error.status, headers)
