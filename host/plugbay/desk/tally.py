"""What a run has done so far, and the receipt that says so."""

from dataclasses import dataclass, field

from plugbay.calls import CallError, Settled, Status
from plugbay.desk import wording


@dataclass
class Tally:
    labels: list[str]
    mode: str = "backend"
    applied: int = 0
    suggested: int = 0
    typed: str = ""  # With `untyped`, the text of the operation in hand.
    untyped: str = ""
    changed: bool = False
    entities: list[str] = field(default_factory=list)

    @property
    def saved(self) -> bool:
        return self.changed or bool(self.suggested)

    @property
    def part(self) -> float:
        return len(self.typed) / (len(self.typed) + len(self.untyped) or 1)

    def settled(
        self, status: Status, error: CallError | None, patch: str | None, where: dict[str, object]
    ) -> Settled:
        """`status` is how it ended if nothing was saved."""
        done, undone = self._split()
        if status is not Status.COMPLETED and self.saved:
            status = Status.PARTIAL
        elif status is not Status.COMPLETED:
            done, undone = [], self.labels
        if error and patch and error.code != "revision_conflict":
            error = CallError(error.code, f"{error.message}. The person {patch}", error.hint)
        value = where | {
            "status": status.value,
            "mode": self.mode,
            "changed": self.changed,
            "applied": self.applied,
            "total_ops": len(self.labels),
            "entity_ids": list(dict.fromkeys(self.entities)),
            "done": done,
            "undone": undone,
            "user_patch": patch,
            "suggestion_pending": bool(self.suggested),
            "message": self._message(),
        }
        return Settled(status, value, error, tuple(done), tuple(undone))

    def _split(self) -> tuple[list[str], list[str]]:
        done, undone = self.labels[: self.applied], self.labels[self.applied :]
        if self.typed:
            total, begun = len(self.typed + self.untyped), wording.quoted(self.untyped)
            done.append(f"{undone[0]}: the first {len(self.typed)} of {total} characters")
            undone[0] = f"the last {len(self.untyped)} characters, from {begun}"
        return done, undone

    def _message(self) -> str:
        if self.suggested:
            return "It is not applied: the person will accept or dismiss it. Do not repeat it."
        return "Saved." if self.changed else "Nothing changed."
