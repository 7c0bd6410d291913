"""One admitted model call, from its first event to its charge."""

import asyncio
import logging
import re
from collections.abc import AsyncGenerator, AsyncIterator

from plugbay.errors import JournalError
from plugbay.models import Model, ModelError, Prompt, Reply
from plugbay.server import credits, refusals
from plugbay.server.responses import KEEP_ALIVE, KEEP_ALIVE_S, event
from plugbay.server.store import Store

_log = logging.getLogger("plugbay.server")


class ModelCall:
    def __init__(self, store: Store, account: str, name: str, model: Model, prompt: Prompt) -> None:
        self.is_settled = False
        self._store = store
        self._account = account
        self._name = name
        self._model = model
        self._prompt = prompt
        self._texts: asyncio.Queue[str | None] = asyncio.Queue()

    async def events(self) -> AsyncGenerator[bytes]:
        asking = asyncio.create_task(self._ask())
        asking.add_done_callback(lambda _: self._texts.put_nowait(None))
        try:
            async for text in self._text_events():
                yield text
        finally:
            asking.cancel()
        self.is_settled = True
        if isinstance(outcome := asking.result(), ModelError):
            yield event("error", refusals.to_json(outcome))
        else:
            yield await asyncio.to_thread(self._settle, outcome)

    async def _ask(self) -> Reply | ModelError:
        try:
            return await self._model.reply(self._prompt, self._texts.put_nowait)
        except Exception as error:
            return without_details(error, self._name, self._account)

    async def _text_events(self) -> AsyncIterator[bytes]:
        while True:
            try:
                async with asyncio.timeout(KEEP_ALIVE_S):
                    text = await self._texts.get()
            except TimeoutError:
                yield KEEP_ALIVE
                continue
            if text is None:
                return
            yield event("text", {"text": text})

    def _settle(self, reply: Reply) -> bytes:
        """The last event. It is made before the charge, so that only a sendable reply is paid."""
        try:
            charge = credits.charge(self._account, self._name, self._prompt, reply)
            usage = {"input_tokens": charge.input_tokens, "output_tokens": charge.output_tokens}
            cost = {"usage": usage, "estimated": charge.estimated, "credits": -charge.amount}
            last = event(
                "reply", {"message": reply.message.to_json(), "is_cut": reply.is_cut} | cost
            )
        except (TypeError, ValueError) as error:
            return event(
                "error", refusals.to_json(without_details(error, self._name, self._account))
            )
        try:
            with self._store.transaction(self._account) as tx:
                credits.enter(tx, charge)
        except JournalError as error:
            _log.error("%s", error)
            return event("error", refusals.to_json(refusals.unavailable()))
        return last


def without_details(error: Exception, model: str, account: str) -> ModelError:
    """A provider's own words may quote its key or the conversation, so they go nowhere."""
    cause = error.code if isinstance(error, ModelError) else type(error).__name__
    if cause == "context_overflow":
        return ModelError(cause, f"the conversation does not fit in the context of {model}")
    if status := re.search(r"\bHTTP [45][0-9][0-9]\b", str(error)):
        cause += f", {status[0]}"
    _log.warning("%s failed for %s: %s", model, account, cause)
    message = f"{model} failed behind the server ({cause}), and nothing was charged"
    return ModelError("model_failed", message, "Try again, or tell its administrator.")
