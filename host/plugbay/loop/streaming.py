"""One model call, awaited on a shared event loop, and watched from the run's own thread."""

import asyncio
import functools
import os
import queue
import threading
from collections.abc import Callable
from typing import Any

from plugbay.calls import Ended
from plugbay.errors import PlugbayError
from plugbay.models import Model, ModelError, Prompt, Reply

_TICK_S = 0.01
_starting = threading.Lock()


def ask(
    model: Model,
    prompt: Prompt,
    on_text: Callable[[str], None],
    watch: Callable[[], None],
    loop: asyncio.AbstractEventLoop | None = None,
) -> Reply:
    """Whatever `watch` or `on_text` raises ends the request."""
    inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
    tasks: list[asyncio.Task[None]] = []
    with _starting:
        loop = loop or _event_loop()
    watch()
    loop.call_soon_threadsafe(
        lambda: tasks.append(loop.create_task(_request(model, prompt, inbox)))
    )
    item: Any = ""
    try:
        while isinstance(item, str):
            if item:
                on_text(item)
            try:
                item = inbox.get(timeout=_TICK_S)
            except queue.Empty:
                item = ""
            if not isinstance(item, Reply):
                watch()
    except BaseException as error:
        loop.call_soon_threadsafe(lambda: tasks[0].cancel())
        while isinstance(error, Ended) and not inbox.empty():
            if isinstance(item := inbox.get(), Reply):
                return item  # It is paid for, so it is kept. The run sees the Stop next.
        raise
    if isinstance(item, Reply):
        return item
    if isinstance(item, PlugbayError):
        raise ModelError(item.code, item.message, item.hint)
    raise ModelError("model_failed", f"the model gave {item!r:.300}")


async def _request(model: Model, prompt: Prompt, inbox: queue.SimpleQueue[Any]) -> None:
    """Puts each piece of text, and then the reply or the error."""
    try:
        reply = await model.reply(prompt, inbox.put)
        inbox.put(reply if isinstance(reply, Reply) else TypeError(f"not a Reply: {reply!r:.60}"))
    except BaseException as error:
        inbox.put(error)


@functools.cache
def _event_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="plugbay-models", daemon=True).start()
    return loop


os.register_at_fork(after_in_child=_event_loop.cache_clear)
