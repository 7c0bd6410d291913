"""Assembles a Chat Completions stream. Compatible servers differ most in how they mark calls."""

from dataclasses import dataclass, field
from typing import Any

from plugbay import Message, ModelError, Reply, ToolCall, Usage
from plugbay_plugins.models import _json, _stream

_CALLS = "choices", 0, "delta", "tool_calls"
_MOST_PARSES = 100  # of one call's arguments, as each starts again from their beginning
_REASONING = "reasoning_content", "reasoning"
_CUT = "length", "model_length", "max_tokens", "content_filter"
_FAILED = "error", "abort", "insufficient_system_resource"


@dataclass
class _Call:
    id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    extra: dict[str, Any] = field(default_factory=dict)
    # The last chunk that named it, and whether that gave no arguments.
    named_in: int = -1
    just_named: bool = False
    last_character: str = ""
    parses: int = 0

    def is_whole(self) -> bool:
        if self.last_character != "}" or self.parses == _MOST_PARSES:
            return False
        self.parses += 1
        return _json.is_object(_json.paired("".join(self.pieces)))


class Chunks:
    def __init__(self, opaque_key: str) -> None:
        self._opaque_key = opaque_key
        self._chunk = 0
        self._calls: list[_Call] = []
        self._by_index: dict[int | None, _Call] = {}
        self._by_id: dict[str, _Call] = {}
        self._reasoning: dict[str, list[str]] = {}
        self._extra: dict[str, Any] = {}
        self._usage: Usage | None = None
        self._finish_reason = ""

    def feed(self, event: dict[str, Any], source: str) -> str:
        self._chunk += 1
        usage = event.get("usage") or {}
        counts = usage.get("prompt_tokens"), usage.get("completion_tokens")
        if all(map(_stream.is_token_count, counts)) and any(counts):
            self._usage = Usage._make(counts)
        if not event.get("choices"):
            return ""
        choice = event["choices"][0]
        self._finish_reason = choice.get("finish_reason") or self._finish_reason
        delta = choice.get("delta") or {}
        for name in _REASONING:
            if delta.get(name) is not None:
                self._reasoning.setdefault(name, []).append(delta[name])
        if delta.get("extra_content"):
            self._extra["extra_content"] = delta["extra_content"]
        written: list[str] = []
        for place, part in enumerate(delta.get("tool_calls") or ()):
            function = part.get("function") or {}
            arguments = function.get("arguments")
            if not isinstance(arguments, str | None):
                written = written or _json.members(_json.source(source, *_CALLS))
                arguments = _json.source(written[place], "function", "arguments")
            self._add(part, function.get("name") or "", arguments or "")
        content = delta.get("content") or delta.get("refusal") or ""
        if isinstance(content, list):
            return "".join(part["text"] for part in content if part["type"] == "text")
        return content

    def _add(self, part: dict[str, Any], name: str, arguments: str) -> None:
        index, call_id = part.get("index"), str(part.get("id") or "")
        call = self._earlier(index, call_id, name)
        if call is None or self._is_another(call, call_id, name, arguments):
            call = _Call(name=name or (call.name if call else ""))
            self._calls.append(call)
            _stream.count_call(self._calls)
        self._by_index[index] = self._by_index[None] = call
        if call_id and not call.id:
            call.id, self._by_id[call_id] = call_id, call
        if name:
            call.name = name if name == call.name else call.name + name
            call.named_in, call.just_named = self._chunk, True
        if arguments:
            call.pieces.append(arguments)
            call.last_character = arguments.rstrip()[-1:] or call.last_character
            call.just_named = False
        if part.get("extra_content"):
            call.extra["extra_content"] = part["extra_content"]

    def _earlier(self, index: int | None, call_id: str, name: str) -> _Call | None:
        """The call that a part continues, if it does not start one."""
        if call := self._by_index.get(index):
            return call if call.id == call_id else self._by_id.get(call_id, call)
        last = self._by_index.get(None)
        return last if last and not name and not call_id and not last.is_whole() else None

    def _is_another(self, call: _Call, call_id: str, name: str, arguments: str) -> bool:
        if name and call.name:
            if call_id and call.id and call_id != call.id:
                return True
            same_chunk = call.named_in == self._chunk
            if name != call.name:
                is_rest_of_name = call.id and not (call_id or call.pieces or same_chunk)
                return not is_rest_of_name
            if same_chunk and (not call.pieces or call.is_whole()):
                return True
        is_named = bool(name) or call.just_named
        return is_named and arguments.lstrip().startswith("{") and call.is_whole()

    def finish(self, text: str) -> Reply | None:
        if not self._finish_reason:
            return None
        if self._finish_reason in _FAILED:
            raise ModelError("model_failed", f"the server gave up ({self._finish_reason})")
        calls = tuple(
            ToolCall(
                _json.well_formed(call.name),
                _json.paired("".join(call.pieces)),
                _json.well_formed(call.id),
                self._opaque(call.extra),
            )
            for call in self._calls
        )
        reasoning = {name: "".join(pieces) for name, pieces in self._reasoning.items()}
        message = Message("assistant", text, calls, opaque=self._opaque(reasoning | self._extra))
        return Reply(message, self._usage, self._finish_reason in _CUT)

    def _opaque(self, fields: dict[str, Any]) -> dict[str, Any] | None:
        return {self._opaque_key: _json.portable(fields)} if fields else None
