"""One account's desk: its windows, who is looking at them, and who is writing."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from plugbay.desk import wording
from plugbay.desk.apps import App, Cue
from plugbay.desk.settings import Settings
from plugbay.desk.shelf import Shelf
from plugbay.desk.windows import Clock, Lease, Message, Viewer, Window
from plugbay.home.home import Home
from plugbay.home.vault import Vault
from plugbay.journal.edits import Change, Resource, to_json
from plugbay.journal.resources import Resources
from plugbay_abi import ToolError

MOST_WINDOWS = 24

_AWAITED_S = 120  # How long a page that left with unsaved edits is expected back.


class Space:
    def __init__(self, home: Home, account: str, apps: Mapping[str, App], clock: Clock) -> None:
        self.account = account
        self.apps = apps
        self.clock = clock
        self.shelf = Shelf(Resources(home, account), apps, self._changed)
        self.lock = self.shelf.lock
        self.windows: dict[str, Window] = {}
        self.focused: str | None = None
        self.viewers: list[Viewer] = []
        self.leases: dict[str, Lease] = {}
        self.closed = False
        self._locks = home.locks
        self._vault = Vault(home, "desk settings")
        self._settings = b"", Settings()
        self._drawn: Message = {}
        self._claimed: set[str] = set()

    @property
    def settings(self) -> Settings:
        if (rung := self._locks.bell[:]) != self._settings[0]:
            self._settings = rung, Settings(**self._vault.get(self.account, "") or {})
        return self._settings[1]

    def configure(self, changed: dict[str, Any]) -> Settings:
        with self.lock:
            if changed:
                self._vault.put(self.account, "", replace(self.settings, **changed))
                self.draw()
            return self.settings

    def probe(self, resource_id: str, entities: Iterable[str] = ()) -> str:
        if not self.settings.controls_windows:
            return "disabled"
        if unsaved := self.unsaved(resource_id, entities):
            return unsaved
        if resource_id not in self.windows:
            return "closed"
        return "clean" if self.is_shown(resource_id) else "frozen"

    def unsaved(self, resource_id: str, entities: Iterable[str] = ()) -> str | None:
        """It is hot if the keyboard is on one of `entities`, and dirty if there may be edits."""
        with self.lock:
            self.note_unsaved()
            if any(not v.hot.get(resource_id, set()).isdisjoint(entities) for v in self.viewers):
                return "hot"
            is_dirty = any(resource_id in viewer.dirty for viewer in self.viewers)
            return "dirty" if is_dirty or self.is_unsaved_elsewhere(resource_id) else None

    def is_typed_in(self, resource_id: str) -> bool:
        """Another process does not say whether it is typing or unsaved work, so both count."""
        with self.lock:
            is_here = any(viewer.typing == resource_id for viewer in self.viewers)
            return is_here or self.is_unsaved_elsewhere(resource_id)

    def is_unsaved_elsewhere(self, resource_id: str) -> bool:
        return self._locks.held_elsewhere(self._busy(resource_id))

    def is_shown(self, resource_id: str) -> bool:
        window = self.windows.get(resource_id)
        return bool(window and not window.minimised and any(v.visible for v in self.viewers))

    def note_unsaved(self) -> None:
        """Tell other processes what must not be overwritten, and forget pages long gone."""
        with self.lock:
            oldest = self.clock.monotonic() - _AWAITED_S
            self.viewers = [
                v for v in self.viewers if v.gone_at is None or (v.dirty and v.gone_at > oldest)
            ]
            busy = {name for viewer in self.viewers for name in (*viewer.dirty, *viewer.hot)}
            busy |= {viewer.typing for viewer in self.viewers if viewer.typing}
            for name in busy - self._claimed:
                self._locks.share(self._busy(name))
            for name in self._claimed - busy:
                self._locks.release(self._busy(name))
            self._claimed = busy

    @contextlib.contextmanager
    def lease(self, resource_id: str) -> Iterator[Lease]:
        """One writer at a time, across processes too. The person needs none."""
        name = f"lease {self.account}\n{resource_id}"
        with self.lock:
            if resource_id in self.leases or not self._locks.try_exclusive(name):
                hint = "Wait until it ends, then read it again."
                message = f"another call is changing {resource_id}"
                raise ToolError(message, code="window_busy", hint=hint)
            lease = self.leases[resource_id] = Lease()
        try:
            yield lease
        finally:
            with self.lock, contextlib.suppress(OSError, ValueError):  # The host may have closed.
                del self.leases[resource_id]
                self._locks.release(name)

    def open(self, resource_id: str, focus: bool) -> bool:
        """Returns whether the window is new."""
        with self.lock:
            resource, is_new = self.shelf.current(resource_id), resource_id not in self.windows
            if is_new and len(self.windows) >= MOST_WINDOWS:
                message = f"{MOST_WINDOWS} windows are open"
                raise ToolError(message, code="too_large", hint="Close one.")
            window = self.windows.setdefault(resource_id, Window(resource_id, resource.app))
            if focus:
                self.focused, window.minimised, window.unseen = resource_id, False, False
            self.draw()
            if is_new:
                self.tell(snapshot(resource))
            return is_new

    def follow(self, resource_id: str) -> bool:
        """Open a window on what the model has made, if a page is there and wants that."""
        with self.lock:
            has_room = resource_id not in self.windows and len(self.windows) < MOST_WINDOWS
            is_wanted = has_room and self.settings.follows and bool(self.viewers)
            return is_wanted and self.open(resource_id, focus=True)

    def close(self, resource_id: str) -> None:
        with self.lock:
            self.windows.pop(resource_id, None)
            for viewer in (each for each in self.viewers if each.gone_at is not None):
                viewer.dirty.discard(resource_id)
            self.note_unsaved()
            if self.focused == resource_id:
                self.focused = None
            self.draw()

    def show(self, resource_id: str, presence: Message | None) -> None:
        with self.lock:
            if window := self.windows.get(resource_id):
                window.presence = presence
                self.tell({"type": "presence", "id": resource_id, "presence": presence})

    def cue(self, resource_id: str, cue: Cue) -> None:
        self.tell({"type": "cue", "id": resource_id, "data": cue.data})

    def tell(self, message: Message) -> None:
        with self.lock:
            for viewer in self.viewers:
                viewer.send(message)

    def draw(self, newcomer: Viewer | None = None) -> None:
        """Send the layout to every page if it has changed, and to a newcomer in any case."""
        with self.lock:
            if not self.viewers:
                return
            layout = self._layout()
            if layout != self._drawn:
                self._drawn = layout
                self.tell(layout)
            elif newcomer:
                newcomer.send(layout)

    def _layout(self) -> Message:
        labels = [label for label in self.shelf.stored.labels() if label.app in self.apps]
        parts = "name", "title", "noun", "single"
        return {
            "type": "desk",
            "apps": [{part: getattr(app, part) for part in parts} for app in self.apps.values()],
            "resources": [dict(vars(label)) for label in labels],
            "windows": [
                {"id": w.id, "app": w.app, "minimised": w.minimised, "unseen": w.unseen}
                for w in self.windows.values()
            ],
            "focused": self.focused,
            "settings": dict(vars(self.settings)),
        }

    def _changed(self, resource: Resource, change: Change | None) -> None:
        if window := self.windows.get(resource.id):
            self.tell(changed(resource, change) if change else snapshot(resource))
            if change and change.source == "agent" and window.minimised and not window.unseen:
                window.unseen = True
                self.draw()

    def _busy(self, resource_id: str) -> str:
        return f"unsaved {self.account}\n{resource_id}"


def snapshot(resource: Resource) -> Message:
    parts = "id", "revision", "text", "tables", "seen"
    return {"type": "snapshot", **{part: getattr(resource, part) for part in parts}}


def changed(resource: Resource, change: Change) -> Message:
    return {
        "type": "changed",
        "event": f"{resource.app}://changed",
        "id": resource.id,
        **{part: getattr(change, part) for part in ("revision", "source", "action", "page", "seq")},
        "entity_ids": wording.entities(change.edits),
        "run": change.run and change.run.split(":", 2)[-1],
        "edits": to_json(change.edits),
    }
