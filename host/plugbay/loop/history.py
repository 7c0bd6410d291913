"""A conversation's state, which is nothing but its entries, folded."""

from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

from plugbay.journal.transcripts import Entry
from plugbay.models import Message, ToolCall, estimate_tokens

Append = Callable[[list[Entry]], None]

_SUMMARY = "The conversation so far, as you summarised it:\n\n"


class History:
    """An entry has a `message`, a `summary` of the first `upto` in context, or a run's `end`."""

    def __init__(self, stored: Iterable[Entry] = ()) -> None:
        self.messages: list[Message] = []
        self.context: list[Message] = []  # What the model is sent.
        self.tokens = 0
        self.open: deque[ToolCall] = deque()  # The last reply's calls that have no result.
        self.is_cut = False
        self.documents: dict[str, tuple[str, str]] = {}  # The call and the side that has each.
        self.doubts: dict[str, set[str]] = {}  # Digests of unknown outcomes, by package digest.
        self.fence: list[int] | None = None  # Of a run that waits for a person.
        self.turns = self.failures = 0
        self.reply = ""  # The model's last, in this run.
        self._uncommitted: list[Entry] = []
        self._append: Append | None = None
        for entry in stored:
            self._fold(entry)

    def open_for(self, append: Append, unseen: Iterable[Entry] = ()) -> None:
        """Catch up with what is stored, and commit through `append` from now on."""
        self._append = append
        for entry in unseen:
            self._fold(entry)

    @property
    def is_committed(self) -> bool:
        return not self._uncommitted

    def outputs(self) -> dict[str, set[str]]:
        """The calls that made the latest document of some name, each with those names."""
        found: dict[str, set[str]] = {}
        for name, (call_id, side) in self.documents.items():
            if side == "out":
                found.setdefault(call_id, set()).add(name)
        return found

    def say(self, message: Message, **more: Any) -> None:
        self.add({"message": message.to_json(), **more}, message)

    def add(self, entry: Entry, message: Message | None = None) -> None:
        self._uncommitted.append(entry)
        self._fold(entry, message)

    def commit(self) -> None:
        if self._uncommitted:
            assert self._append, "this history was opened only for reading"
            self._append(self._uncommitted)
            self._uncommitted = []

    def _fold(self, entry: Entry, message: Message | None = None) -> None:
        self.fence = entry.get("fence")
        if "message" in entry:
            self._fold_message(message or Message.from_json(entry["message"]), entry)
        elif "summary" in entry:
            self.context[: entry["upto"]] = [Message("user", _SUMMARY + entry["summary"])]
            self.tokens = sum(map(estimate_tokens, self.context))
        elif "end" in entry:
            self.reply = ""
            if not self.fence:
                self.turns = self.failures = 0

    def _fold_message(self, message: Message, entry: Entry) -> None:
        self.messages.append(message)
        if message.text or message.calls:
            self.context.append(message)
        self.tokens = max(self.tokens + estimate_tokens(message), entry.get("tokens", 0))
        if message.role == "user":
            self.turns, self.failures, self.reply = 0, 0, ""
        elif message.role == "assistant":
            self.reply = message.text
            self.open, self.is_cut = deque(message.calls), entry.get("is_cut", False)
            self.turns, self.failures = self.turns + 1, self.failures + 1  # Until a call succeeds.
        else:
            self.open.popleft()
            self.failures *= message.is_error
        self.documents.update(
            {name: (call, side) for name, call, side in entry.get("documents", ())}
        )
        if "doubt" in entry:
            package, digest = entry["doubt"]
            self.doubts.setdefault(package, set()).add(digest)
