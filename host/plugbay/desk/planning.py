"""A model's write before it runs: its edits, tried on a copy, and the way that it will go."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from plugbay.calls import Plan, Request
from plugbay.desk import rebasing, wording
from plugbay.desk.apps import App, Operation, Writer
from plugbay.desk.space import Space
from plugbay.journal.edits import Change, Edit, Resource, Splice
from plugbay_abi import ToolError

MOST_OPERATIONS = 500


@dataclass(frozen=True)
class Write:
    space: Space
    app: App
    id: str
    revision: int
    run: str
    operations: Sequence[Operation]
    _read: list[Change] = field(default_factory=list)  # Those since `revision`, so far.

    @classmethod
    def of(cls, space: Space, app: App, writer: Writer, request: Request) -> "Write":
        given = request.arguments
        label = space.shelf.label(given.get("id", app.name), app.name)
        operations = writer.operations(given)
        if len(operations) > MOST_OPERATIONS:
            raise ToolError(f"a call takes up to {MOST_OPERATIONS} operations", code="too_large")
        if not writer.destructive and any(each.destructive for each in operations):
            raise TypeError(f"{request.tool} has a destructive operation, and does not declare it")
        return cls(space, app, label.id, int(given["revision"]), request.key, operations)

    def plan(self) -> Plan:
        """Refuses a batch that cannot be applied whole, before any of it is."""
        resource = self.space.shelf.current(self.id)
        if self.revision > resource.revision:
            message = f"{self.id} has no revision {self.revision}: it is at {resource.revision}"
            raise ToolError(message, code="revision_conflict", hint=f"Use {self.app.name}/read.")
        edits = self.tried(self.operations, resource)
        if not any(each.destructive for each in self.operations):
            return Plan()
        suggests = bool(self.space.unsaved(self.id, wording.entities(edits)))
        return Plan(wording.diff(self.space.shelf.label(self.id).title, edits), None, suggests)

    def tried(self, operations: Sequence[Operation], resource: Resource) -> list[Edit]:
        """The edits of several operations, each of which sees what those before it did."""
        result, every = resource, list[Edit]()
        for operation in operations:
            try:
                edits = self._edits(operation, result, partial(self._since, resource, every))
            except rebasing.Conflict as conflict:
                raise self._refusal(conflict) from None
            result = result.edited(edits)
            every += edits
        self.space.shelf.check(resource, result, Change("agent", "", tuple(every)))
        return every

    def _edits(
        self, operation: Operation, now: Resource, since: Callable[[], list[Change]]
    ) -> list[Edit]:
        """What only adds can meet nobody's work, and needs no history."""
        if operation.as_read:
            then = now.edited(rebasing.inverse(rebasing.edits_of(since())))
            return rebasing.rebased(_effective(operation.edits(then)), since(), now)
        edits = _effective(operation.edits(now))
        if any(edit.old for edit in edits):
            rebasing.check_untouched(edits, since(), self.run)
        return edits

    def _since(self, resource: Resource, tried: list[Edit]) -> list[Change]:
        newer = self.space.shelf.since(resource, self.revision + len(self._read))
        if newer is None:
            raise rebasing.Conflict("what it replaces")
        self._read.extend(newer)
        return [*self._read, Change("agent", "", tuple(tried), self.run)]

    def _refusal(self, conflict: rebasing.Conflict) -> ToolError:
        message = f"{conflict} has changed since revision {self.revision}"
        if patch := wording.user_patch(self._read):
            message += f". The person {patch}"
        hint = f"That edit stays. Use {self.app.name}/read, and decide again."
        return ToolError(message, code="revision_conflict", hint=hint)


def as_typing(edits: Sequence[Edit]) -> Splice | None:
    """The one insertion that these edits are, if that is all they are."""
    match edits:
        case [Splice(old="") as splice]:
            return splice
    return None


def _effective(edits: Sequence[Edit]) -> list[Edit]:
    return [edit for edit in edits if edit.old != edit.new]
