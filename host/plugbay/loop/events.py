"""What a run tells its caller, as it goes and at its end."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from plugbay.calls import CallError, Receipt
from plugbay.errors import PlugbayError
from plugbay.models import ToolCall


class Event(NamedTuple):
    """`text` is a piece of a reply as it streams, and `reply` the whole one once it is durable."""

    kind: Literal["text", "reply", "call", "progress", "result", "compacted"]
    text: str = ""
    call: ToolCall | None = None
    receipt: Receipt | None = None
    fraction: float | None = None  # Of a call that knows how much it has to do.

    def to_json(self) -> dict[str, Any]:
        call = self.call and {key: getattr(self.call, key) for key in ("id", "name", "arguments")}
        status = self.receipt and self.receipt.status.value
        about = {"call": call, "call_status": status, "fraction": self.fraction}
        return {"kind": self.kind, "text": self.text} | about


@dataclass(frozen=True)
class Turn:
    status: Literal["completed", "waiting", "stopped", "failed"]
    text: str = ""  # The model's last reply in this run.
    pending: Receipt | None = None  # What waits for a person.
    error: CallError | None = None
    unsent: list[str] = field(default_factory=list)  # Steering and follow-ups that it never took.

    def result(self) -> str:
        """The reply. Raises `PlugbayError` unless the run completed."""
        if error := self.error:
            raise PlugbayError(error.code, error.message, error.hint)
        return self.text

    def to_json(self) -> dict[str, Any]:
        pending = self.pending and self.pending.to_json() | {
            "summary": self.pending.request.summary
        }
        return vars(self) | {"pending": pending, "error": self.error and dict(vars(self.error))}
