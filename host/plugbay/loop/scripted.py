"""`plugbay.ScriptedModel`, for tests."""

import inspect
from collections.abc import Callable
from typing import Any

import orjson

from plugbay import offering
from plugbay.models import Message, ModelError, Prompt, Reply, ToolCall


class ScriptedModel:
    """Gives its replies in turn, and keeps each prompt in `prompts`.

    A reply is text, a `(tool, arguments)` call, a list of those, a `Reply`, or a function from the
    prompt to any of them. Arguments are a dict or raw text.
    """

    def __init__(self, *replies: Any, context_tokens: int = 1_000_000) -> None:
        self.context_tokens = context_tokens
        self.prompts: list[Prompt] = []
        self._replies = iter(replies)

    async def reply(self, prompt: Prompt, on_text: Callable[[str], None]) -> Reply:
        self.prompts.append(prompt)
        if (reply := next(self._replies, None)) is None:
            raise ModelError("model_failed", "the script has no more replies")
        reply = reply(prompt) if callable(reply) else reply
        reply = await reply if inspect.isawaitable(reply) else reply
        if isinstance(reply, Reply):
            return reply
        parts = reply if isinstance(reply, list) else [reply]
        on_text(text := "".join(part for part in parts if isinstance(part, str)))
        return Reply(
            Message("assistant", text, tuple(_call(*p) for p in parts if not isinstance(p, str)))
        )


def _call(tool: str, arguments: Any = "") -> ToolCall:
    raw = arguments if isinstance(arguments, str) else orjson.dumps(arguments).decode()
    return ToolCall(offering.plain_name(tool) if "/" in tool else tool, raw)
