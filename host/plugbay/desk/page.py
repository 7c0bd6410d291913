"""One open browser tab, and what it asks for."""

import contextlib
import logging
from collections.abc import Callable
from dataclasses import replace

import orjson

from plugbay.desk import ledger, messages, person
from plugbay.desk.space import Space, changed, snapshot
from plugbay.desk.windows import Message, Viewer
from plugbay.errors import PlugbayError
from plugbay.journal.scopes import key_prefix
from plugbay_abi import ToolError


class Page:
    """Its first message is `hello`. Until then it is told nothing but its mistakes."""

    def __init__(self, space: Space, send: Callable[[Message], None]) -> None:
        self._space = space
        self._viewer = Viewer(send)

    @property
    def has_unsaved_edits(self) -> bool:
        return bool(self._viewer.dirty)

    def receive(self, message: Message) -> None:
        answer: Message = {"type": "problem"}
        try:
            person.check(messages.KIND, message)
            answer = _answer_to(message)
            _check_shape(message)
            if self._space.closed or self._viewer.gone_at is not None:
                raise ToolError("this connection is closed", code="host_closed")
            if not self._viewer.id and message["type"] != "hello":
                raise ToolError("the first message must be hello", code="invalid_arguments")
            answer |= getattr(self, f"_{message['type']}")(message) or {}
        except (ToolError, PlugbayError) as error:
            answer["error"] = {"code": error.code, "message": error.message, "hint": error.hint}
        except Exception as error:
            logging.getLogger("plugbay").exception("a page's message failed")
            answer["error"] = {"code": "tool_error", "message": ascii(error)[:200], "hint": ""}
        if answer["type"] != "problem" or "error" in answer:
            with self._space.lock:
                self._viewer.send(answer)

    def close(self) -> None:
        viewer = self._viewer
        with self._space.lock, contextlib.suppress(OSError, ValueError):  # The host may be closed.
            viewer.gone_at, viewer.visible, viewer.hot = self._space.clock.monotonic(), False, {}
            viewer.typing = None
            self._space.note_unsaved()

    def _hello(self, message: Message) -> None:
        space, viewer, have = self._space, self._viewer, message["have"]
        with space.lock:
            # Also after a restart, so that a page's unsaved edits have a window to go to.
            for resource_id in have.keys() - space.windows.keys():
                with contextlib.suppress(ToolError):
                    space.open(resource_id, focus=False)
            current = self._catch_up()
            viewer.id = message["page"]
            for earlier in (each for each in space.viewers if each.id == viewer.id):
                viewer.dirty = earlier.dirty
            space.viewers = [each for each in space.viewers if each.id != viewer.id] + [viewer]
            space.draw(viewer)
            for resource_id in current:
                self._send_window(resource_id, have.get(resource_id))
            viewer.send({"type": "ready"})

    def _send_window(self, resource_id: str, revision: int | None) -> None:
        space, send = self._space, self._viewer.send
        now = space.shelf.current(resource_id)
        missed = None if revision is None else space.shelf.since(now, int(revision))
        for each in [snapshot(now)] if missed is None else [changed(now, c) for c in missed]:
            send(each)
        presence = space.windows[resource_id].presence
        send({"type": "presence", "id": resource_id, "presence": presence})

    def _catch_up(self) -> list[str]:
        """With what other processes have changed or deleted. Gives the windows that are left."""
        for resource_id in list(self._space.windows):
            try:
                self._space.shelf.current(resource_id)
            except ToolError:
                self._space.close(resource_id)
        return list(self._space.windows)

    def _poll(self, message: Message) -> None:
        self._catch_up()
        self._space.note_unsaved()
        self._space.draw()

    def _state(self, message: Message) -> None:
        viewer = self._viewer
        with self._space.lock:
            viewer.visible, viewer.reduced_motion = message["visible"], message["reduced_motion"]
            viewer.dirty, viewer.typing = set(message["dirty"]), message.get("typing")
            viewer.hot = {name: set(entities) for name, entities in message["hot"].items()}
            self._space.note_unsaved()

    def _slow(self, message: Message) -> None:
        for lease in list(self._space.leases.values()):
            lease.instant = True

    def _input(self, message: Message) -> None:
        if window := self._space.windows.get(message["id"]):
            window.last_input = self._space.clock.monotonic()

    def _edit(self, message: Message) -> Message:
        return person.edit_text(self._space, self._viewer, message)

    def _act(self, message: Message) -> Message:
        return person.act(self._space, self._viewer, message)

    def _request(self, message: Message) -> Message:
        now = self._space.shelf.current(message["id"])
        requests = self._space.apps[now.app].requests
        return {"value": person.run_action(requests, message["name"], now, message["arguments"])}

    def _create(self, message: Message) -> Message:
        if not (app := self._space.apps.get(message["app"])):
            raise ToolError(f"there is no app {message['app']!r}", code="not_found")
        return self._open({"id": self._space.shelf.create(app, message["title"]).id})

    def _open(self, message: Message) -> Message:
        self._space.open(message["id"], focus=True)
        return {"type": "opened", "id": message["id"]}

    def _focus(self, message: Message) -> None:
        if message["id"] in self._space.windows:
            self._space.open(message["id"], focus=True)

    def _rename(self, message: Message) -> None:
        shelf = self._space.shelf
        shelf.stored.relabel(replace(shelf.label(message["id"]), title=message["title"]))
        self._space.draw()

    def _minimise(self, message: Message) -> None:
        if window := self._space.windows.get(message["id"]):
            window.minimised = True
            self._space.draw()

    def _close(self, message: Message) -> None:
        space, resource_id = self._space, message["id"]
        with space.lock:
            if any(resource_id in v.dirty and v.gone_at is None for v in space.viewers):
                hint = "Finish or cancel that edit first."
                raise ToolError("it has unsaved edits", code="unsaved_work", hint=hint)
            if lease := space.leases.get(resource_id):
                lease.stopped = True
            space.close(resource_id)

    def _delete(self, message: Message) -> None:
        with self._space.lease(message["id"]), self._space.lock:
            if self._space.is_unsaved_elsewhere(message["id"]):
                raise ToolError("it has unsaved edits in another workbench", code="unsaved_work")
            self._close(message)
            self._space.shelf.stored.erase(message["id"])
            self._space.draw()

    def _steer(self, message: Message) -> None:
        space, resource_id, command = self._space, message["id"], message["command"]
        window, lease = space.windows.get(resource_id), space.leases.get(resource_id)
        if lease and command in ("pause", "resume", "stop"):
            lease.paused, lease.stopped = command != "resume", lease.stopped or command == "stop"
            if window and command == "resume":
                window.last_input = float("-inf")
        elif not lease and command == "dismiss":
            space.show(resource_id, None)

    def _revert(self, message: Message) -> None:
        """It names the run that the person saw, since another may have come by now."""
        space, window = self._space, self._space.windows.get(message["id"])
        if not (shown := window and window.presence) or shown["run"] != message["run"]:
            hint = "Revert it from its card in the chat, or from the journal."
            raise ToolError("that run is no longer the last one", code="not_revertible", hint=hint)
        run = key_prefix(shown["track"], space.account) + shown["run"]
        ledger.revert(space, message["id"], run)

    def _configure(self, message: Message) -> None:
        self._space.configure(message["settings"])


def _check_shape(message: Message) -> None:
    try:
        orjson.dumps(message)
    except TypeError as error:
        raise ToolError(f"it is not exact JSON: {error}", code="invalid_arguments") from None
    person.check(messages.SCHEMAS[message["type"]], message)


def _answer_to(message: Message) -> Message:
    """An edit or a request is always answered. Anything else is only if it fails."""
    kind = {"edit": "saved", "act": "saved", "request": "answer"}.get(message["type"], "problem")
    named = {key: message.get(key) for key in ("id", "seq", "ticket")}
    return {"type": kind} | {
        key: value
        for key, value in named.items()
        if (isinstance(value, int) and 0 <= value <= 2**53)
        or (isinstance(value, str) and len(value) <= 100 and value.isprintable())
    }
