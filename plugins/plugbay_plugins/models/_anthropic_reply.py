"""Assembles a Messages stream."""

from dataclasses import dataclass, field
from typing import Any

from plugbay import Message, Reply, ToolCall, Usage
from plugbay_plugins.models import _json, _stream

_INPUTS = "input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"
_WHOLE = "end_turn", "tool_use", "stop_sequence"
_DELTAS = {
    "text_delta": "text",
    "input_json_delta": "partial_json",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
}


@dataclass
class _Block:
    start: dict[str, Any]
    pieces: dict[str, list[str]] = field(default_factory=dict)

    def joined(self, name: str) -> str:
        return _json.paired("".join((self.start.get(name) or "", *self.pieces.get(name, ()))))


class Events:
    def __init__(self, opaque_key: str) -> None:
        self._opaque_key = opaque_key
        self._blocks: list[_Block] = []
        self._calls: list[_Block] = []
        self._by_index: dict[int | None, _Block] = {}
        self._counts: dict[str, int] = {}
        self._stop_reason = ""
        self._has_stopped = False

    def feed(self, event: dict[str, Any], source: str) -> str:
        match event.get("type"):
            case "message_start":
                self._count(event["message"])
            case "content_block_start":
                return self._start(event, source)
            case "content_block_delta" if name := _DELTAS.get(event["delta"]["type"]):
                piece: str = event["delta"][name]
                self._by_index[event.get("index")].pieces.setdefault(name, []).append(piece)
                return piece if name == "text" else ""
            case "message_delta":
                self._stop_reason = event["delta"].get("stop_reason") or self._stop_reason
                self._count(event)
            case "message_stop":
                self._has_stopped = True
        return ""

    def _start(self, event: dict[str, Any], source: str) -> str:
        block = _Block(event["content_block"])
        self._blocks.append(block)
        self._by_index[event.get("index")] = self._by_index[None] = block
        if block.start["type"] == "tool_use":
            self._calls.append(block)
            _stream.count_call(self._calls)
            if block.start.get("input") is not None:
                block.start["input"] = _json.source(source, "content_block", "input")
        return block.joined("text") if block.start["type"] == "text" else ""

    def _count(self, holder: dict[str, Any]) -> None:
        """Counts are running totals, and a later event may leave some out."""
        for name, count in (holder.get("usage") or {}).items():
            if count and _stream.is_token_count(count):
                self._counts[name] = count

    def finish(self, text: str) -> Reply | None:
        if not self._has_stopped or not self._stop_reason:
            return None
        is_cut = self._stop_reason not in _WHOLE
        calls = tuple(_call(block, is_cut and block is self._blocks[-1]) for block in self._calls)
        inputs = sum(self._counts.get(name, 0) for name in _INPUTS)
        usage = Usage(inputs, self._counts.get("output_tokens", 0))
        message = Message("assistant", text, calls, opaque=self._opaque())
        return Reply(message, usage if any(usage) else None, is_cut)

    def _opaque(self) -> dict[str, Any] | None:
        """The signed blocks, and where the text and the calls stood among them."""
        layout: list[dict[str, Any]] = []
        for block in self._blocks:
            match block.start["type"]:
                case "text":
                    layout.append({"type": "text", "length": len(block.joined("text"))})
                case "tool_use":
                    layout.append({"type": "tool_use"})
                case "thinking" if block.joined("signature"):
                    signed = {name: block.joined(name) for name in ("thinking", "signature")}
                    layout.append(block.start | signed)
                case "redacted_thinking":
                    layout.append(block.start)
        if all(part["type"] in ("text", "tool_use") for part in layout):
            return None
        return {self._opaque_key: _json.portable(layout)}


def _call(block: _Block, is_cut: bool) -> ToolCall:
    given = block.start.get("input") or ""
    # Every call starts with `{}`. If the reply was cut there, the model did not mean it.
    arguments = block.joined("partial_json") or ("" if is_cut and given == "{}" else given)
    name, call_id = (_json.well_formed(block.joined(key)) for key in ("name", "id"))
    return ToolCall(name, arguments, call_id)
