"""Following a server's run, as the events and the turn that a local run would give."""

import math
import time
from collections.abc import Callable

from plugbay.calls import CallError, Receipt, Status
from plugbay.cloud.client import Cloud
from plugbay.cloud.link import PASSING, SILENCE_S, quote
from plugbay.errors import PlugbayError
from plugbay.loop.events import Event, Turn
from plugbay.models import ToolCall
from plugbay.relay.documents import Json


class Watcher:
    def __init__(self, cloud: Cloud, run: Json, on_event: Callable[[Event], object] | None) -> None:
        self._cloud, self._emit = cloud, on_event
        self._run, self._next = run["id"], run["resume_from"]
        self._conversation = run["conversation"]
        self._calls: dict[str, ToolCall] = {}
        self._streamed = ""

    def turn(self, check: Callable[[], None]) -> Turn:
        """It goes on from where it was after a cut, for as long as a server may take to restart."""
        heard = time.monotonic()
        while True:
            try:
                path = f"runs/{quote(self._run)}/events?from={self._next}"
                with self._cloud._link.events(path) as events:
                    check()
                    heard = math.inf
                    for number, event in events:
                        check()
                        if turn := self._take(event):
                            return turn
                        self._next = self._next if number is None else number + 1
                heard = time.monotonic()
            except PlugbayError as error:
                heard = min(heard, time.monotonic())
                if error.code not in PASSING or time.monotonic() > heard + SILENCE_S:
                    raise
            check()
            time.sleep(0.1)

    def _take(self, event: Json) -> Turn | None:
        kind, text = event["kind"], event["text"]
        if kind == "turn":
            return self._turn(event)
        if not self._emit or kind == "message":
            return None
        if kind == "text":
            if event["offset"] == len(self._streamed):
                self._streamed += text
                self._emit(Event("text", text))
        elif kind == "reply":
            self._calls = {call["id"]: ToolCall(**call) for call in event["calls"]}
            self._finish_text(text)
            self._emit(Event("reply", text))
        elif kind == "call":
            self._emit(Event("call", call=ToolCall(**event["call"])))
        elif kind == "result":
            self._emit(self._result(event))
        elif kind == "progress":
            self._emit(Event(kind, text, self._asked(event["call_id"]), None, event["fraction"]))
        elif kind == "compacted":
            self._emit(Event(kind, text))
        return None

    def _finish_text(self, whole: str) -> None:
        """After a server's crash the model is asked again, and may say something else."""
        streamed, self._streamed = self._streamed, ""
        rest = whole[len(streamed) :] if whole.startswith(streamed) else f"\n{whole}"
        if rest and self._emit:
            self._emit(Event("text", rest))

    def _result(self, event: Json) -> Event:
        receipt = self._cloud.receipt(event["call_id"]) if event["call_status"] else None
        return Event("result", event["text"], self._asked(event["call_id"]), receipt)

    def _asked(self, call_id: str) -> ToolCall:
        """After an answer, the stream begins later than the call."""
        if call_id not in self._calls:
            said = self._cloud.request("GET", f"conversations/{quote(self._conversation)}")
            self._calls = {
                c["id"]: ToolCall(**c) for each in said["messages"] for c in each["calls"]
            }
        return self._calls.get(call_id) or ToolCall("", "", call_id)

    def _turn(self, event: Json) -> Turn | None:
        pending = self._cloud.receipt(event["pending"]) if event["pending"] else None
        if event["status"] == "waiting" and not self._still_waits(pending):
            return None
        error = pending.error if pending else event["error"] and CallError(**event["error"])
        return Turn(event["status"], event["text"], pending, error, event["unsent"])

    def _still_waits(self, pending: Receipt | None) -> bool:
        """Here, and not at a later step of the same call."""
        if not pending or pending.status is not Status.PENDING:
            return False
        run = self._cloud.request("GET", f"runs/{quote(self._run)}")
        return bool(run["status"] == "waiting" and run["resume_from"] == self._next)
