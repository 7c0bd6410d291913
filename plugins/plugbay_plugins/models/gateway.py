"""`gateway:NAME`: a model that the gateway of `plugbay login` serves."""

import asyncio
import contextlib
import json
from collections.abc import Callable
from typing import Any

import httpx2

from plugbay import Host, Message, Model, ModelError, Prompt, Reply, SignIn, Usage
from plugbay_abi import values
from plugbay_plugins.models import _connections


def open_model(name: str, host: Host | None, account: str) -> Model:
    if host is None:
        hint = "Give `plugbay serve` the provider's own model, such as openai:NAME."
        raise ModelError("not_signed_in", "a server cannot use another gateway", hint)
    sign_in = SignIn.require(host, account)
    models = sign_in.admission().models
    if name not in models:
        hint = f"It has {', '.join(f'gateway:{each}' for each in models)}."
        raise ModelError("unknown_model", f"{sign_in.url} does not serve {name!r}", hint)
    return _GatewayModel(name, models[name], host, account, sign_in)


class _GatewayModel:
    def __init__(
        self, name: str, context_tokens: int, host: Host, account: str, sign_in: SignIn
    ) -> None:
        self.context_tokens = context_tokens
        self._name = name
        self._host = host
        self._account = account
        self._client = _client_for(sign_in)

    async def reply(self, prompt: Prompt, on_text: Callable[[str], None]) -> Reply:
        # The sign-in is read for each call, so that none is made with a token after its logout.
        sign_in = await asyncio.to_thread(SignIn.require, self._host, self._account)
        body = await asyncio.to_thread(self._body, prompt)
        headers = {"Content-Type": "application/json"}
        options, client = self._client
        if options != sign_in.client_options():
            _, client = self._client = await asyncio.to_thread(_client_for, sign_in)
        try:
            with client.in_use():
                request = client.stream("POST", "v1/model-calls", content=body, headers=headers)
                async with request as response:
                    return await _read_reply(sign_in, response, on_text)
        except httpx2.HTTPError as error:
            raise sign_in.unreachable(error) from None

    def _body(self, prompt: Prompt) -> bytes:
        call = {
            "id": prompt.id,
            "model": self._name,
            "system": prompt.system,
            "messages": [message.to_json() for message in prompt.messages],
            "tools": [tool._asdict() for tool in prompt.tools],
        }
        try:
            return values.dump(call)
        except values.InexactValue as error:
            raise ModelError("invalid_request", str(error), error.hint) from None


def _client_for(sign_in: SignIn) -> tuple[dict[str, Any], _connections.Client]:
    options = sign_in.client_options()
    return options, _connections.Client(**options)


async def _read_reply(
    sign_in: SignIn, response: httpx2.Response, on_text: Callable[[str], None]
) -> Reply:
    if not response.headers.get("content-type", "").startswith("text/event-stream"):
        raise sign_in.refusal(response.status_code, await response.aread())
    outcome: Reply | ModelError | None = None
    with contextlib.suppress(httpx2.TransportError):  # A cut stream is one that ended early.
        async for sent in httpx2.EventSource(response, max_event_size=None):
            if isinstance(event := _decode(sign_in, sent.event, sent.data), str):
                on_text(event)
            elif outcome is None:
                outcome = event
    if isinstance(outcome, Reply):
        return outcome
    message = f"the stream from {sign_in.url} ended before its reply"
    raise outcome or ModelError("stream_ended", message, "Try again.")


def _decode(sign_in: SignIn, name: str, data: str) -> str | Reply | ModelError | None:
    try:
        if name == "text":
            return str(json.loads(data)["text"])
        if name == "reply":
            said = json.loads(data)
            return Reply(Message.from_json(said["message"]), Usage(**said["usage"]), said["is_cut"])
    except (ValueError, TypeError, KeyError, AttributeError):
        return sign_in.refusal(200, b"")
    return sign_in.refusal(200, data.encode()) if name == "error" else None
