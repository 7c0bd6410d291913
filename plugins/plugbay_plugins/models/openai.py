"""`openai:NAME`: the Chat Completions API, at OpenAI or at any server that speaks it."""

import re
from collections.abc import Callable
from typing import Any

import httpx2
import openai

from plugbay import Host, Message, Model, ModelError, ModelTool, Prompt, Reply, ToolCall
from plugbay_plugins.models import _history, _json, _schemas, _settings, _stream
from plugbay_plugins.models._openai_reply import Chunks

_REFUSED_ARGUMENTS = re.compile(
    r": HTTP (400|422|500): .*(argument|json|line \d+ col)", re.I | re.S
)


def open_model(name: str, host: Host | None, account: str) -> Model:
    key, base_url = _settings.key("OPENAI_API_KEY"), _settings.base_url("OPENAI_BASE_URL")
    if not key and not base_url:
        hint = "Set it, or set OPENAI_BASE_URL to a server that needs no key."
        raise ModelError("model_unavailable", "OPENAI_API_KEY is not set", hint)
    return ChatCompletions(name, key, base_url)


class ChatCompletions:
    def __init__(self, name: str, key: str, base_url: str | None) -> None:
        defaults = (32_768, 8_192) if base_url else (128_000, 16_384)
        self.context_tokens, self._output_tokens = _settings.token_limits(*defaults)
        self._name = name
        self._label = f"openai:{name}"
        self._exchange = _stream.Exchange(self._label, openai.OpenAIError, "OPENAI_API_KEY", key)
        self._client = openai.AsyncOpenAI(
            api_key=key or "none", base_url=base_url, http_client=self._exchange.client
        )
        # Servers disagree on these two, and say so only by refusing a request.
        self._limit_field = "max_tokens" if base_url else "max_completion_tokens"
        self._objects_only = False

    async def reply(self, prompt: Prompt, on_text: Callable[[str], None]) -> Reply:
        limit_field, objects_only = self._limit_field, self._objects_only
        while True:
            # `chat.completions.create` costs five times as much on a long history.
            request = self._client.post(
                "/chat/completions",
                content=_json.encode(self._body(prompt, limit_field, objects_only)),
                cast_to=httpx2.Response,
                options={"security": {"bearer_auth": True}},
                stream=True,
            )
            try:
                reply = await self._exchange.run(request, Chunks(self._label), on_text)
            except ModelError as error:
                if error.code != "model_failed":
                    raise
                if limit_field == "max_tokens" and _refuses_max_tokens(error):
                    limit_field = "max_completion_tokens"
                elif not objects_only and _refuses_arguments(error, prompt):
                    objects_only = True
                else:
                    raise
            else:
                self._limit_field, self._objects_only = limit_field, objects_only
                return reply

    def _body(self, prompt: Prompt, limit_field: str, objects_only: bool) -> dict[str, Any]:
        messages: list[dict[str, Any]] = []
        if prompt.system.strip():
            messages.append({"role": "system", "content": prompt.system})
        for message in _history.turns(prompt.messages):
            entry = self._message(message, objects_only)
            if messages and messages[-1]["role"] == message.role != "tool":
                earlier = messages.pop()
                content = "\n\n".join(filter(None, (earlier["content"], message.text)))
                entry = earlier | entry | {"content": content}
            messages.append(entry)
        body = {
            "model": self._name,
            "messages": messages,
            "stream": True,
            "stream_options": {"include_usage": True},
            limit_field: self._output_tokens,
        }
        if prompt.tools:
            body["tools"] = [_tool(_schemas.plain(tool)) for tool in prompt.tools]
        return body

    def _message(self, message: Message, objects_only: bool) -> dict[str, Any]:
        entry = self._kept(message) | {"role": message.role, "content": message.text or None}
        if message.role == "tool":
            entry["tool_call_id"] = _history.call_id(message.call_id)
        elif message.calls:
            entry["tool_calls"] = [self._call(call, objects_only) for call in message.calls]
        return entry

    def _call(self, call: ToolCall, objects_only: bool) -> dict[str, Any]:
        arguments = _json.as_object(call.arguments) if objects_only else call.arguments
        return self._kept(call) | {
            "id": _history.call_id(call.id),
            "type": "function",
            "function": {"name": _history.call_name(call.name), "arguments": arguments},
        }

    def _kept(self, item: Message | ToolCall) -> dict[str, Any]:
        fields = (item.opaque or {}).get(self._label)
        return fields if isinstance(fields, dict) else {}


def _tool(tool: ModelTool) -> dict[str, Any]:
    schema = _schemas.with_items(tool.schema)
    function = {"name": tool.name, "description": tool.description, "parameters": schema}
    return {"type": "function", "function": function}


def _refuses_max_tokens(error: ModelError) -> bool:
    return ": HTTP 400: " in error.message and "max_completion_tokens" in error.message


def _refuses_arguments(error: ModelError, prompt: Prompt) -> bool:
    """Servers that fill in a chat template parse the arguments of past calls."""
    calls = (call for message in prompt.messages for call in message.calls)
    is_about_them = _REFUSED_ARGUMENTS.search(error.message) is not None
    return is_about_them and not all(_json.is_object(call.arguments) for call in calls)
