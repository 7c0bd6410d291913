"""`anthropic:NAME`: the Messages API."""

from collections.abc import Callable
from typing import Any

import anthropic
import httpx2
import orjson

from plugbay import Host, Message, Model, ModelError, ModelTool, Prompt, Reply, ToolCall
from plugbay_plugins.models import _history, _json, _schemas, _settings, _stream
from plugbay_plugins.models._anthropic_reply import Events

_CACHED = {"cache_control": {"type": "ephemeral"}}
_SIGNED = "thinking", "redacted_thinking"
Block = dict[str, Any]


def open_model(name: str, host: Host | None, account: str) -> Model:
    for variable in "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN":
        if key := _settings.key(variable):
            return Messages(name, variable, key)
    hint = "Set it to your key, or set ANTHROPIC_AUTH_TOKEN."
    raise ModelError("model_unavailable", "ANTHROPIC_API_KEY is not set", hint)


class Messages:
    def __init__(self, name: str, variable: str, key: str) -> None:
        self.context_tokens, self._output_tokens = _settings.token_limits(200_000, 16_384)
        self._name = name
        self._label = f"anthropic:{name}"
        self._exchange = _stream.Exchange(self._label, anthropic.AnthropicError, variable, key)
        self._client = anthropic.AsyncAnthropic(
            api_key=key if variable == "ANTHROPIC_API_KEY" else None,
            auth_token=key if variable == "ANTHROPIC_AUTH_TOKEN" else None,
            base_url=_settings.base_url("ANTHROPIC_BASE_URL"),
            http_client=self._exchange.client,
        )

    async def reply(self, prompt: Prompt, on_text: Callable[[str], None]) -> Reply:
        # `messages.create` could send past arguments only by parsing and rewriting them.
        content = _json.encode(self._body(prompt))
        request = self._client.post(
            "/v1/messages", content=content, cast_to=httpx2.Response, stream=True
        )
        return await self._exchange.run(request, Events(self._label), on_text)

    def _body(self, prompt: Prompt) -> dict[str, Any]:
        messages: list[dict[str, Any]] = []
        for message in _history.turns(prompt.messages):
            role = "assistant" if message.role == "assistant" else "user"
            if not messages or messages[-1]["role"] != role:
                messages.append({"role": role, "content": []})
            messages[-1]["content"] += self._blocks(message)
        system = [_text(prompt.system)] if prompt.system.strip() else []
        tools = [_tool(_schemas.with_plain_keys(_schemas.plain(tool))) for tool in prompt.tools]
        # The last mark writes the cache. The one before it is where the previous request wrote.
        for blocks in tools, system, *(turn["content"] for turn in messages[-1:-4:-2]):
            if blocks:
                blocks[-1] |= _CACHED
        body = {"model": self._name, "max_tokens": self._output_tokens, "stream": True}
        parts = {"tools": tools, "system": system, "messages": messages}
        return body | {name: part for name, part in parts.items() if part}

    def _blocks(self, message: Message) -> list[Block]:
        if message.role == "tool":
            return [_result(message)]
        layout = (message.opaque or {}).get(self._label) if message.role == "assistant" else None
        text, calls = message.text, [_use(call) for call in message.calls]
        blocks = []
        for part in layout if _is_layout(layout) and layout else ():
            if part["type"] == "text":
                blocks.append(_text(text[: part["length"]]))
                text = text[part["length"] :]
            elif part["type"] in _SIGNED:
                blocks.append(part)
            elif calls:
                blocks.append(calls.pop(0))
        blocks += [_text(text), *calls]
        blocks = [block for block in blocks if block["type"] != "text" or block["text"].strip()]
        # The API refuses a message that ends in thought, as one that was cut may.
        while blocks and blocks[-1]["type"] in _SIGNED:
            blocks.pop()
        return blocks


def _is_layout(value: Any) -> bool:
    """At a gateway, `opaque` is whatever the client sent."""
    return isinstance(value, list) and all(
        isinstance(part, dict)
        and part.get("type") in (*_SIGNED, "text", "tool_use")
        and (part["type"] != "text" or isinstance(part.get("length"), int))
        for part in value
    )


def _text(text: str) -> Block:
    return {"type": "text", "text": text}


def _use(call: ToolCall) -> Block:
    return {
        "type": "tool_use",
        "id": _history.call_id(call.id),
        "name": _history.call_name(call.name),
        "input": orjson.Fragment(_json.as_object(call.arguments)),
    }


def _result(message: Message) -> Block:
    return {
        "type": "tool_result",
        "tool_use_id": _history.call_id(message.call_id),
        "content": message.text,
        "is_error": message.is_error,
    }


def _tool(tool: ModelTool) -> Block:
    return {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
