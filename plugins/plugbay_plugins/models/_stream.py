"""One streamed request. The SDK signs, sends and retries it, and its events are read here.

The SDKs' own readers have no bound on an event's size and do not keep its text.
"""

import asyncio
import json
import re
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any, Protocol

import httpx2

from plugbay import ModelError, Reply
from plugbay_plugins.models import _connections, _json

MAX_BYTES = 32 << 20
MAX_CALLS = 1024
_END_S = 0.05
_OVERFLOW = re.compile(
    r"context[ _](length|window|size|limit)|(prompt|input) (is )?too long|request_too_large"
    r"|maximum (prompt length|number of tokens allowed)|reduce the length of the messages",
    re.IGNORECASE,
)
_MALFORMED = ValueError, TypeError, LookupError, AttributeError, RecursionError


class Assembler(Protocol):
    def feed(self, event: dict[str, Any], source: str) -> str:
        """Takes an event, parsed and as it was written. Returns the text that it adds."""

    def finish(self, text: str) -> Reply | None:
        """None unless the stream said that it was complete."""


async def _bound(response: httpx2.Response) -> None:
    if not response.is_success and isinstance(response.stream, httpx2.AsyncByteStream):
        response.stream = _Beginning(response.stream)


class _Beginning(httpx2.AsyncByteStream):
    """The first MiB of an error's body, which the SDK would read to its end."""

    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncGenerator[bytes]:
        size = 0
        chunks: Any = aiter(self._stream)
        async with aclosing(chunks):
            async for chunk in chunks:
                yield chunk
                size += len(chunk)
                if size > 1 << 20:
                    return

    async def aclose(self) -> None:
        await self._stream.aclose()


def is_token_count(count: object) -> bool:
    """Counts are added up, and stored as 64-bit integers."""
    return type(count) is int and 0 <= count < 2**40


def count_call(calls: Sequence[object]) -> None:
    if len(calls) > MAX_CALLS:
        raise ModelError("model_failed", f"the reply has more than {MAX_CALLS} tool calls")


class Exchange:
    """Turns each way in which a request can fail into a `ModelError` that holds no key."""

    def __init__(self, model: str, sdk_error: type[Exception], variable: str, key: str) -> None:
        self._model = model
        self._errors = sdk_error, httpx2.HTTPError, OSError
        self._variable = variable
        self._key = key
        self.client = _connections.Client(
            timeout=httpx2.Timeout(600, connect=10),
            follow_redirects=False,  # A redirect would take the key along.
            event_hooks={"response": [_bound]},
        )

    async def run(
        self,
        request: Awaitable[httpx2.Response],
        assembler: Assembler,
        on_text: Callable[[str], None],
    ) -> Reply:
        pieces = []
        with self.client.in_use():
            async with aclosing(self._texts(request, assembler)) as texts:
                async for piece in texts:
                    pieces.append(piece)
                    on_text(piece)
        try:
            reply = assembler.finish("".join(pieces))
        except _MALFORMED:
            raise self._failure("its reply is malformed") from None
        if reply is None:
            raise self._failure("its stream ended before the reply was complete")
        return reply

    async def _texts(
        self, request: Awaitable[httpx2.Response], assembler: Assembler
    ) -> AsyncGenerator[str]:
        half = ""
        try:
            async with aclosing(await request) as response, _reading(response) as events:
                async for source in events:
                    event = json.loads(source)
                    if event.get("error"):
                        raise self._refusal(None, event)
                    text, half = half + assembler.feed(event, source), ""
                    if "\ud800" <= text[-1:] <= "\udbff":
                        text, half = text[:-1], text[-1]
                    if text:
                        yield _json.well_formed(text)
                    if event.get("type") == "message_stop":
                        break
        except self._errors as error:
            failure = self._explain(error)
        except _MALFORMED as error:
            failure = self._failure(f"its stream is malformed ({type(error).__name__})")
        else:
            if half:
                yield _json.well_formed(half)
            return
        # Raised out here so that it has no link to the SDK's error, which holds the key.
        raise failure

    def _explain(self, error: BaseException) -> ModelError:
        if status := getattr(error, "status_code", None):
            return self._refusal(status, getattr(error, "body", None))
        cause = error.__cause__ or error
        hint = "Check that the server is running and can be reached, then try again."
        return self._failure(f"the connection failed ({str(cause) or type(cause).__name__})", hint)

    def _refusal(self, status: int | None, body: Any) -> ModelError:
        detail = body[0] if isinstance(body, list) and body else body
        for name in "error", "message":
            detail = detail.get(name, detail) if isinstance(detail, dict) else detail
        said = f"HTTP {status}: {detail or 'no reason given'}" if status else str(detail)
        if status in (401, 403):
            # Servers quote part of a wrong key, which no search for the whole would find.
            said = f"HTTP {status}: the key was refused"
            return self._failure(said, f"Check {self._variable}, and that it may use this model.")
        if status == 413 or (status != 429 and _OVERFLOW.search(str(body))):
            hint = "Set PLUGBAY_CONTEXT_TOKENS to the size of the model's window."
            return ModelError("context_overflow", self._describe(said), hint)
        return self._failure(said, "Check the model's name and address." if status == 404 else "")

    def _failure(self, said: str, hint: str = "") -> ModelError:
        return ModelError("model_failed", self._describe(said), hint)

    def _describe(self, said: str) -> str:
        said = said.replace(self._key, "[key]") if self._key else said
        return _json.well_formed(f"{self._model}: {said[:1000]}")


@asynccontextmanager
async def _reading(response: httpx2.Response) -> AsyncIterator[AsyncIterator[str]]:
    chunks: Any = response.aiter_bytes()
    async with aclosing(chunks), aclosing(_events(chunks)) as events:
        yield events
        # The connection is kept only if the body is read to its end, which follows the last event.
        with suppress(TimeoutError, httpx2.HTTPError):
            async with asyncio.timeout(_END_S):
                await anext(chunks, None)


async def _events(chunks: AsyncIterator[bytes]) -> AsyncGenerator[str]:
    """The data of each server-sent event."""
    data: list[bytes] = []
    async with aclosing(_lines(chunks)) as lines:
        async for line in lines:
            if line.startswith(b"data:"):
                data.append(line[5:])
            elif line.startswith(b"error:"):  # llama.cpp
                data.append(b'{"error":%b}' % line[6:])
            elif not line:
                event, data = b"\n".join(data).strip(), []
                if event == b"[DONE]":
                    return
                if event:
                    yield event.decode()


async def _lines(chunks: AsyncIterator[bytes]) -> AsyncGenerator[bytes]:
    size = 0
    partial: list[bytes] = []
    async for chunk in chunks:
        size += len(chunk)
        if size > MAX_BYTES:
            raise ModelError("model_failed", f"the reply is over {MAX_BYTES >> 20} MiB")
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            yield b"".join((*partial, end)).removesuffix(b"\r")
            partial.clear()
        partial.append(rest)
    # Some servers leave out the blank line after their last event.
    if not any(partial):
        yield b""
