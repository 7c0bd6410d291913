"""A model's write as it runs: step by step, and always giving way to the person."""

import contextlib
import itertools
import logging
import os
from collections.abc import Sequence

from plugbay.calls import CallError, Control, Request, Settled, Status
from plugbay.desk import rebasing, wording
from plugbay.desk.apps import Cue, Operation
from plugbay.desk.pacing import Pacer
from plugbay.desk.planning import Write, as_typing
from plugbay.desk.presence import Presence
from plugbay.desk.tally import Tally
from plugbay.desk.windows import Lease
from plugbay.errors import PlugbayError
from plugbay.journal.edits import Change, Edit, Resource, Splice, to_json, units
from plugbay_abi import ToolError

QUIET_S, PATIENCE_S = 2.0, 15.0

_LOOK_S = 0.05
_SUGGEST = "suggest"
_READ_AGAIN = "Read it again before you go on, and do not repeat what is done."


class _Halt(Exception):
    """The run was asked to end, or gave way. It is nobody's failure."""

    def __init__(self, code: str, message: str) -> None:
        self.error = CallError(code, message, _READ_AGAIN)


class Run:
    def __init__(self, write: Write, request: Request, control: Control, lease: Lease) -> None:
        self._write = write
        self._space = space = write.space
        self._control = control
        self._lease = lease
        self._only_suggests = request.plan.suggests
        self._pacer = Pacer(space, write.id, lease)
        self._presence = Presence(space, write.id, request, control, len(write.operations))
        self._began = self._resource = space.shelf.current(write.id)
        self._controls = space.settings.controls_windows
        self._tally = Tally([each.label for each in write.operations])

    def apply(self) -> Settled:
        tally = self._tally
        try:
            self._wake()
            while tally.applied < len(self._write.operations) and not tally.suggested:
                self._step(self._write.operations[tally.applied])
        except _Halt as halt:
            return self._settle(Status.CANCELLED, halt.error)
        except (ToolError, PlugbayError) as error:
            return self._settle(Status.FAILED, CallError(error.code, error.message, error.hint))
        except Exception as error:
            logging.getLogger("plugbay").exception("the app %s failed", self._write.app.name)
            problem = CallError("tool_error", f"{type(error).__name__}: {error}")
            return self._settle(Status.FAILED, problem)
        if tally.applied + tally.suggested < len(self._write.operations):
            message = "the batch stopped at a suggestion, which waits for the person"
            return self._settle(
                Status.PARTIAL, CallError("suggestion_pending", message, _READ_AGAIN)
            )
        return self._settle(Status.COMPLETED, None)

    def _wake(self) -> None:
        space, resource_id = self._space, self._write.id
        if space.settings.follows and resource_id in space.windows:
            space.open(resource_id, focus=True)
        if self._controls and space.is_shown(resource_id):
            self._tally.mode = "frontend"

    def _step(self, operation: Operation) -> None:
        """It may change nothing, and is then taken again from how things are by that time."""
        tally = self._tally
        self._check_stopped()
        self._resource = self._space.shelf.current(self._write.id)
        edits = self._write.tried([operation], self._resource)
        entities, typed = wording.entities(edits), as_typing(edits)
        if operation.destructive and edits and self._must_suggest(entities):
            self._suggest()
        elif self._give_way(operation, () if typed else entities):
            return
        elif typed and not operation.destructive:
            self._type(operation, typed)
        elif not edits or self._save(operation.label, edits):
            tally.applied += 1
            if edits and tally.applied < len(self._write.operations):
                self._pacer.rest_after_operation(self._write.app.step_s)

    def _type(self, operation: Operation, splice: Splice) -> None:
        tally = self._tally
        at, tally.untyped = splice.at, splice.new
        while True:
            words = self._pacer.next_words(tally.untyped)
            if self._save(operation.label, [Splice(at, "", words)]):
                tally.typed, tally.untyped = tally.typed + words, tally.untyped[len(words) :]
                if not tally.untyped:
                    tally.applied, tally.typed = tally.applied + 1, ""
                    return
                at += units(words)
                self._pacer.rest_after_words()
            elif not tally.typed:
                return
            self._check_stopped()
            self._give_way(operation, ())
            at = self._follow(at)

    def _follow(self, at: int) -> int:
        """The anchor is the last character that the model typed."""
        shelf, known = self._space.shelf, self._resource
        self._resource = shelf.current(known.id)
        changes = shelf.since(self._resource, known.revision)
        for edit in rebasing.edits_of(changes or ()):
            if isinstance(edit, Splice):
                (_, at), is_gone = rebasing.follow((at - 1, at), edit)
                changes = None if is_gone else changes
        if changes is None:
            raise _Halt("anchor_lost", "the place where the text was going has been changed")
        return at

    def _give_way(self, operation: Operation, entities: Sequence[str]) -> bool:
        """Wait while the person is at work here. Returns whether it had to.

        After the Pause button no time limit runs, while there is a page that could resume it.
        """
        tally = self._tally
        clock, since = self._space.clock, None
        while status := self._pause(entities):
            since = clock.monotonic() if since is None or status == "paused" else since
            if clock.monotonic() - since >= PATIENCE_S:
                raise _Halt("person_took_over", f"the person held the window for {PATIENCE_S:g} s")
            self._presence.update(status, tally.applied, operation.label, tally.part)
            is_held = status == "paused" and any(v.gone_at is None for v in self._space.viewers)
            with self._control.clock_stopped() if is_held else contextlib.nullcontext():
                clock.sleep(_LOOK_S)
            self._check_stopped()
        crowded = not self._pacer.animates() and self._pacer.crowded
        self._presence.update("acting", tally.applied, operation.label, tally.part, crowded=crowded)
        return since is not None

    def _pause(self, entities: Sequence[str]) -> str | None:
        space, window = self._space, self._space.windows.get(self._write.id)
        if self._lease.paused:
            return "paused"
        is_active = window and space.clock.monotonic() - window.last_input < QUIET_S
        is_hot = entities and space.unsaved(self._write.id, entities) == "hot"
        return "pausedByUser" if is_active or is_hot else None

    def _check_stopped(self) -> None:
        if error := self._control.stopping():
            raise _Halt(error.code, error.message)
        if self._lease.stopped or self._space.closed:
            raise _Halt("stopped", "the person stopped it")
        if self._controls and (refusal := self._space.settings.refusal()):
            raise _Halt(refusal.code, refusal.message)

    def _must_suggest(self, entities: Sequence[str]) -> bool:
        """A call that skipped its approval to suggest never writes, however things have changed."""
        return self._only_suggests or bool(self._space.unsaved(self._write.id, entities))

    def _suggest(self) -> None:
        write, rest = self._write, self._write.operations[self._tally.applied :]
        operations = list(itertools.takewhile(lambda each: each.destructive, rest))
        suggestion = {
            "labels": [each.label for each in operations],
            "edits": to_json(write.tried(operations, self._resource)),
            "revision": self._resource.revision,
            "run": write.run,
        }
        put = self._resource.put(os.urandom(4).hex(), suggestion, wording.SUGGESTIONS)
        if self._save(_SUGGEST, [put]):
            self._tally.mode, self._tally.suggested = "suggestion", len(operations)

    def _save(self, action: str, edits: Sequence[Edit]) -> Resource | None:
        self._check_stopped()  # The app's own code has run since the last look.
        change = Change(
            "agent", action, tuple(edits), self._write.run, begins=not self._tally.saved
        )
        if saved := self._space.shelf.save(self._resource, change):
            self._resource = saved
            self._tally.changed |= action != _SUGGEST
            self._tally.entities += wording.entities(edits)
        return saved

    def _settle(self, status: Status, error: CallError | None) -> Settled:
        write, began = self._write, self._began.revision
        changes = self._space.shelf.stored.since(write.id, began)
        patch = wording.user_patch(changes or ())
        # What others did has not been read, so at the next write it must still count.
        is_alone = (
            began == write.revision
            and changes is not None
            and all(each.source == "agent" and each.run == write.run for each in changes)
        )
        revision = self._resource.revision if is_alone else write.revision
        where = {"id": write.id, "revision": revision, "read_again": not is_alone}
        self._show_end(error)
        return self._tally.settled(status, error, patch, where)

    def _show_end(self, error: CallError | None) -> None:
        space, resource_id, tally = self._space, self._write.id, self._tally
        with space.lock:
            if tally.saved and not self._lease.stopped and space.follow(resource_id):
                space.cue(resource_id, Cue({"flash": tally.entities[-50:]}))
            status = "reviewing" if tally.suggested else "aborted" if error else "done"
            label = error.message if error else "".join(tally.labels[-1:])
            self._presence.end(status, tally.applied, label, tally.saved)
