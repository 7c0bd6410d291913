"""Conversations as lists of items, which every tab follows.

A run belongs to the server and not to the tab that began it, so a reload loses nothing.
"""

import contextlib
import threading
from collections.abc import Iterable
from typing import Any

from plugbay import CloudConversation, Message, Methods, Model, PlugbayError, Turn
from plugbay.bridge.messages import Emit
from plugbay.loop.messages import entry
from plugbay.workbench.showing import short
from plugbay_abi.limits import MIB

ITEMS = 100

_STOPPING_S = 5
_TEXT_CHARS, _BRIEF_CHARS = MIB // 8, 400
_Item = dict[str, Any]


class _Talk:
    """Each change is told under the lock, so a tab that joins misses none and gets none twice."""

    def __init__(self, where: dict[str, str], items: list[_Item], tell: Emit) -> None:
        self.where = where
        self.items = items
        self.lock = threading.RLock()
        self.ended = threading.Event()
        self._tell = tell
        self._streaming: int | None = None
        self._replayable: list[str] = []

    def expect_replay(self) -> None:
        """A server sends its run again from where that last waited, with replies that are here."""
        self._replayable = [item["text"] for item in self.items if item["kind"] == "assistant"]

    def show(self, emit: Emit, count: int, **state: Any) -> None:
        with self.lock:
            start = max(len(self.items) - count, 0)
            emit("talk", self.where | {"start": start, "items": self.items[start:]} | state)

    def put(self, item: _Item, at: int | None = None) -> int:
        with self.lock:
            at = len(self.items) if at is None else at
            self.items[at : at + 1] = [item]
            self._tell("talk.item", self.where | {"at": at, "item": item})
            return at

    def hear(self, _: str, event: dict[str, Any]) -> None:
        kind, text = event["kind"], event["text"]
        if kind in ("text", "reply") and self._is_replayed(text):
            if kind == "reply":
                del self._replayable[: self._replayable.index(_clipped(text)) + 1]
        elif kind == "text" and text:
            self._stream(text)
        elif kind == "reply":
            if text:
                self.put(_said("assistant", text), self._streaming)
            self._streaming = None
        elif kind == "compacted":
            self.put(_said("note", "The earlier messages were summarised for the model."))
        elif call := event["call"]:
            state = event["call_status"] or ("ended" if kind == "result" else "running")
            with self.lock:
                card = _card(**call, state=state, text=text) | {"fraction": event["fraction"]}
                self.put(card, _place(self.items, call["id"]))

    def _is_replayed(self, text: str) -> bool:
        return self._streaming is None and _clipped(text) in self._replayable

    def _stream(self, text: str) -> None:
        with self.lock:
            if self._streaming is None:
                self._streaming = self.put(_said("assistant", ""))
            if len((item := self.items[self._streaming])["text"]) < _TEXT_CHARS:
                item["text"] += text
                self._tell("talk.text", self.where | {"at": self._streaming, "text": text})


class Talks:
    def __init__(self, bridge: Methods, model: Model | str | None, tell: Emit) -> None:
        self._bridge = bridge
        self._model = model
        self._tell = tell
        self._lock = threading.Lock()
        self._running: dict[tuple[str, str], _Talk] = {}

    def open(self, emit: Emit, track: str, conversation: str, count: int = ITEMS) -> None:
        where = {"track": track, "conversation": conversation}
        items = None if (track, conversation) in self._running else self._items(where)
        with self._lock:
            if talk := self._running.get((track, conversation)):
                talk.show(emit, int(count), is_running=True)
            else:
                items = self._items(where) if items is None else items
                _Talk(where, items, self._tell).show(emit, int(count))

    def run(
        self, verb: str, track: str, conversation: str, files: Any = None, **given: Any
    ) -> None:
        """`send`, `answer` or `resume`."""
        where = {"track": track, "conversation": conversation}
        talk, turn = self._begin(where, given, files or ()), None
        if (verb, track) == ("resume", "cloud"):
            talk.expect_replay()
        own = {"files": files} if files else {}
        if self._model and (track == "local" or str(self._model).startswith("gateway:")):
            own["model"] = self._model
        try:
            params = where | given | {"events": True}
            turn = self._bridge.perform(f"chat.{verb}", params, talk.hear, **own)
        finally:
            self._end(talk, turn)

    def steer(self, track: str, conversation: str, text: str) -> bool:
        params = {"track": track, "conversation": conversation, "text": text}
        talk = self._running.get((track, conversation))
        if not talk or not self._bridge.request("chat.steer", params):
            return False
        with self._lock:
            if self._running.get((track, conversation)) is talk:
                talk.put(_said("user", text))
        return True

    def cloud_status(self, conversation: str) -> str | None:
        """Of its last run. An approver can end a wait, and the server tells nobody here."""
        run = CloudConversation(self._bridge.host, conversation).run
        return run["status"] if run else None

    def waits_for(self, track: str, conversation: str, call_id: str) -> bool:
        """A call can name a conversation that is no chat."""
        with contextlib.suppress(PlugbayError):
            messages = self._messages({"track": track, "conversation": conversation})
            return any(call.id == call_id for message in messages for call in message.calls)
        return False

    def close(self) -> None:
        for talk in list(self._running.values()):
            with contextlib.suppress(PlugbayError):  # A server may be out of reach.
                self._bridge.request("chat.stop", dict(talk.where))
                talk.ended.wait(_STOPPING_S)  # So that its end is committed.

    def _begin(self, where: dict[str, str], given: dict[str, Any], files: Any) -> _Talk:
        talk = _Talk(where, self._items(where), self._tell)
        if "text" in given:
            talk.items.append(_said("user", entry(given["text"], files, "")["message"]["text"]))
        elif (at := _place(talk.items, given.get("call_id"))) is not None:
            talk.items[at]["state"] = "running"
        with self._lock:
            if self._running.setdefault((where["track"], where["conversation"]), talk) is not talk:
                message = "this conversation has a run going on"
                raise PlugbayError("conversation_busy", message, "Wait for it, or stop it first.")
            talk.show(self._tell, ITEMS, is_running=True)
        return talk

    def _end(self, talk: _Talk, turn: Turn | None) -> None:
        error = vars(turn.error) if turn and turn.error and turn.status != "waiting" else None
        try:
            talk.items = self._items(talk.where)
        finally:
            with self._lock:
                del self._running[talk.where["track"], talk.where["conversation"]]
                talk.ended.set()
                talk.show(self._tell, ITEMS, error=error, unsent=turn.unsent if turn else [])

    def _messages(self, where: dict[str, str]) -> list[Message]:
        return list(self._bridge.perform("chat.messages", dict(where), None))

    def _items(self, where: dict[str, str]) -> list[_Item]:
        items = _folded(self._messages(where))
        if first := next((item for item in items if item.get("state") == "queued"), None):
            receipt = self._bridge.host.receipt(first["id"], track=where["track"])
            first |= {"state": receipt.status.value, "step": receipt.step} if receipt else {}
        return items


def _folded(messages: Iterable[Message]) -> list[_Item]:
    items: list[_Item] = []
    cards: dict[str, _Item] = {}
    for message in messages:
        if message.role == "tool":
            state = "ended" if message.is_error else "completed"
            cards[message.call_id] |= {"state": state, "text": short(message.text, _BRIEF_CHARS)}
        elif message.text:
            items.append(_said(message.role, message.text))
        for call in message.calls:
            cards[call.id] = _card(call.id, call.name, call.arguments, "queued", "")
            items.append(cards[call.id])
    return items


def _said(kind: str, text: str) -> _Item:
    return {"kind": kind, "text": _clipped(text)}


def _clipped(text: str) -> str:
    more = f"\n[{len(text) - _TEXT_CHARS:,} more characters]" * (len(text) > _TEXT_CHARS)
    return text[:_TEXT_CHARS] + more


def _card(id: str, name: str, arguments: str, state: str, text: str) -> _Item:
    """Its state is a receipt's status, `queued`, or `ended` where only a receipt could say how."""
    brief = {"name": name.replace("__", "/"), "arguments": arguments, "text": text}
    shown = {key: short(value, _BRIEF_CHARS) for key, value in brief.items()}
    return {"kind": "call", "id": id, "state": state} | shown


def _place(items: list[_Item], call_id: str | None) -> int | None:
    backwards = range(len(items) - 1, -1, -1)
    return next((at for at in backwards if items[at].get("id", "") == call_id), None)
