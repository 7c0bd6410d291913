"""An account's resources as they are now. Every change to one is saved here."""

import os
import threading
from collections.abc import Callable, Mapping
from dataclasses import replace

from plugbay.desk.apps import App
from plugbay.desk.wording import SUGGESTIONS
from plugbay.journal.edits import Change, Put, Resource
from plugbay.journal.resources import Label, Resources
from plugbay_abi import ToolError

MOST_UNITS = 1_000_000
MOST_ITEMS = 5_000
MOST_RESOURCES = 1_000

_MOST_SUGGESTIONS = 20
_CACHED = 64


class Shelf:
    """`on_change` hears of changes in order, other processes' too. None means "load it again"."""

    def __init__(
        self,
        stored: Resources,
        apps: Mapping[str, App],
        on_change: Callable[[Resource, Change | None], None],
    ) -> None:
        self.lock = threading.RLock()
        self.stored = stored
        self.apps = apps
        self._on_change = on_change
        self._cache: dict[str, Resource] = {}

    def label(self, resource_id: str, app: str | None = None) -> Label:
        label = self.stored.label(resource_id)
        if not label and (single := self.apps.get(resource_id)) and single.single:
            self._create(single, resource_id, single.title)
            label = self.stored.label(resource_id)
        if not label or label.app not in self.apps or app not in (None, label.app):
            raise _not_found(resource_id, self.apps.get(app or ""))
        return label

    def current(self, resource_id: str) -> Resource:
        with self.lock:
            known = self._cache.pop(resource_id, None)
            changes = self.stored.since(resource_id, known.revision) if known else None
            if not known or changes is None:
                if not (loaded := self.stored.load(self.label(resource_id).id)):
                    raise _not_found(resource_id, None)
                self._on_change(known := loaded, None)
            for change in changes or ():
                self._on_change(known := known.after(change), change)
            self._cache[resource_id] = known
            if len(self._cache) > _CACHED:
                del self._cache[next(iter(self._cache))]
            return known

    def since(self, resource: Resource, revision: int) -> list[Change] | None:
        """The changes that led from `revision` to this resource. None if some were pruned."""
        changes = [] if revision == resource.revision else self.stored.since(resource.id, revision)
        return changes and [each for each in changes if each.revision <= resource.revision]

    def save(self, base: Resource, change: Change) -> Resource | None:
        """None if `base` is no longer the last revision, and the change must be made again."""
        change = replace(change, revision=base.revision + 1)
        self.check(base, result := base.after(change), change)
        with self.lock:
            if not self.stored.append(change, result):
                return None
            known = self._cache.get(base.id)
            if known and known.revision == base.revision:
                self._cache[base.id] = result
                self._on_change(result, change)
            else:
                self.current(base.id)
        return result

    def check(self, base: Resource, result: Resource, change: Change) -> None:
        if len(result.encoded) > 2 * MOST_UNITS:
            raise ToolError(f"the text would pass {MOST_UNITS:,} characters", code="too_large")
        if len(result.table(SUGGESTIONS)) > _MOST_SUGGESTIONS:
            message = f"{_MOST_SUGGESTIONS} suggestions already wait for the person"
            raise ToolError(message, code="too_large")
        if any(isinstance(edit, Put) and edit.table != SUGGESTIONS for edit in change.edits):
            if len(result.items) > MOST_ITEMS:
                raise ToolError(f"there would be over {MOST_ITEMS:,} items", code="too_large")
            self.apps[base.app].check(base, result)

    def create(self, app: App, title: str) -> Label:
        if len(self.stored.labels()) >= MOST_RESOURCES:
            raise ToolError(f"there are {MOST_RESOURCES:,} resources already", code="too_large")
        resource_id = app.name if app.single else f"{app.name}-{os.urandom(4).hex()}"
        self._create(app, resource_id, title)
        return self.label(resource_id)

    def _create(self, app: App, resource_id: str, title: str) -> None:
        empty = Resource(resource_id, app.name, self.stored.account)
        self.stored.create(empty.edited(app.start(empty, title)), title)


def _not_found(resource_id: str, app: App | None) -> ToolError:
    message = f"there is no {app.noun if app else 'resource'} {resource_id[:80]!r}"
    hint = f"{app.name}/read with no id lists them." if app else ""
    return ToolError(message, code="not_found", hint=hint)
