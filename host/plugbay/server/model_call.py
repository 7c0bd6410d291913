"""One admitted model call, from its first event to its charge."""

import asyncio
import contextlib
import json
import logging
import re
from collections.abc import AsyncIterator
from typing import Any

from starlette.types import Receive, Send

from plugbay.errors import JournalError
from plugbay.models import Model, ModelError, Prompt, Reply
from plugbay.server import pricing, refusals
from plugbay.server.store import Store

_KEEP_ALIVE_S = 15
_HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-store"),
    (b"x-accel-buffering", b"no"),
]
_log = logging.getLogger("plugbay.server")


class ModelCall:
    def __init__(self, store: Store, account: str, name: str, model: Model, prompt: Prompt) -> None:
        self._store = store
        self._account = account
        self._name = name
        self._model = model
        self._prompt = prompt
        self._texts: asyncio.Queue[str | None] = asyncio.Queue()

    async def stream(self, receive: Receive, send: Send) -> bool:
        """False if the client left before the call was settled."""
        await send({"type": "http.response.start", "status": 200, "headers": _HEADERS})
        leaving = asyncio.create_task(_disconnect(receive))
        asking = asyncio.create_task(self._ask())
        leaving.add_done_callback(lambda _: asking.cancel())
        asking.add_done_callback(lambda _: self._texts.put_nowait(None))
        try:
            async for event in self._text_events():
                await _write(send, event, more=True)
            if leaving.done():
                return False
            outcome = asking.result()
            if isinstance(outcome, ModelError):
                await _write(send, _event("error", refusals.to_json(outcome)))
            else:
                await _write(send, await asyncio.to_thread(self._settle, outcome))
            return True
        finally:
            leaving.cancel()

    async def _ask(self) -> Reply | ModelError:
        try:
            return await self._model.reply(self._prompt, self._texts.put_nowait)
        except Exception as error:
            return self._without_details(error)

    async def _text_events(self) -> AsyncIterator[bytes]:
        while True:
            try:
                async with asyncio.timeout(_KEEP_ALIVE_S):
                    text = await self._texts.get()
            except TimeoutError:
                yield b":\n\n"
                continue
            if text is None:
                return
            yield _event("text", {"text": text})

    def _settle(self, reply: Reply) -> bytes:
        """The last event. It is made before the charge, so that only a sendable reply is paid."""
        try:
            charge = pricing.price(self._prompt, reply)
            parts = {"message": reply.message.to_json(), "is_cut": reply.is_cut}
            event = _event("reply", parts | charge._asdict() | {"usage": charge.usage._asdict()})
        except (TypeError, ValueError) as error:
            return _event("error", refusals.to_json(self._without_details(error)))
        try:
            self._store.charge(self._account, self._prompt.id, self._name, charge)
        except JournalError as error:
            _log.error("%s", error)
            return _event("error", refusals.to_json(refusals.unavailable()))
        return event

    def _without_details(self, error: Exception) -> ModelError:
        """A provider's own words may quote its key or the conversation, so they go nowhere."""
        cause = error.code if isinstance(error, ModelError) else type(error).__name__
        if cause == "context_overflow":
            message = f"the conversation does not fit in the context of {self._name}"
            return ModelError("context_overflow", message)
        if status := re.search(r"\bHTTP [45][0-9][0-9]\b", str(error)):
            cause += f", {status[0]}"
        _log.warning("%s failed for %s: %s", self._name, self._account, cause)
        message = f"{self._name} failed behind the gateway ({cause}), and nothing was charged"
        return ModelError("model_failed", message, "Try again, or tell its administrator.")


def _event(name: str, data: Any) -> bytes:
    # Unlike orjson, this can write the half of a surrogate pair with which a chunk may end.
    text = json.dumps(data, allow_nan=False, separators=(",", ":"))
    return f"event: {name}\ndata: {text}\n\n".encode()


async def _write(send: Send, event: bytes, more: bool = False) -> None:
    with contextlib.suppress(OSError):  # `_disconnect` hears of it too.
        await send({"type": "http.response.body", "body": event, "more_body": more})


async def _disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
