"""A window on the granted folders. The model changes files with the `files/` tools, as ever."""

import hashlib
import posixpath
from dataclasses import dataclass
from pathlib import Path

from plugbay import Action, App, Cue, Edit, FileGrant, Host, Receipt, Request, Resource
from plugbay_abi import ToolError
from plugbay_abi.shapes import FLAG, closed
from plugbay_plugins.apps.files.line_ends import with_line_ends
from plugbay_plugins.apps.items import ID, Item, put_state, state
from plugbay_plugins.files import browsing, places, replacing, texts
from plugbay_plugins.files.places import Place

_PATH = {"type": "string", "maxLength": 4096}
_WHERE = {"handle": ID, "path": _PATH}
_MOST_SHOWN = 1_000_000  # bytes
_CHANGING = "files/write", "files/edit", "files/edit_csv"


@dataclass(frozen=True)
class _Files:
    host: Host

    def grants(self, window: Resource, given: Item) -> list[Item]:
        parts = "handle", "path", "is_folder", "writable", "conversation"
        return [{part: getattr(g, part) for part in parts} for g in self._grants(window)]

    def grant(self, window: Resource, given: Item) -> str:
        how = {"always": True, "writable": given["writable"], "account": window.account}
        return self.host.files.allow(given["path"], **how).handle

    def revoke(self, window: Resource, given: Item) -> bool:
        return self.host.files.revoke(given["handle"], account=window.account)

    def listing(self, window: Resource, given: Item) -> Item:
        with places.naming_errors(place := self._place(window, given)):
            return browsing.listing(place, False, 1)

    def read(self, window: Resource, given: Item) -> Item:
        with places.naming_errors(place := self._place(window, given)):
            data = place.read()
        if len(data) > _MOST_SHOWN:
            raise ToolError(f"{place.name} is over 1 MB, too large to show", code="too_large")
        text = texts.decode(data, "utf-8", place.name)
        return {"text": text, "sha256": _digest(data), "writable": place.grant.writable}

    def save(self, window: Resource, given: Item) -> str:
        """Only over the bytes that the person saw, with the line ends that those had."""
        place, old = self._place(window, given), None
        if not place.grant.writable:
            raise ToolError(f"the grant of {place.name} is read-only", code="permission_denied")
        with places.naming_errors(place):
            if given["sha256"] is None:
                place.check_new_name(given["path"])
            elif _digest(old := place.read()) != given["sha256"]:
                raise ToolError(f"the file {place.name} has changed on disk", code="file_changed")
            was = texts.decode(old or b"", "utf-8", place.name)
            new = texts.encode(with_line_ends(given["text"], was), "utf-8")
            replacing.replace(place, old, new)
        return _digest(new)

    def open_folder(self, window: Resource, given: Item) -> list[Edit | Cue]:
        place = self._existing(window, given)
        if place.grant.is_folder and not place.path.is_dir():
            raise ToolError(f"{place.name} is not a folder", code="not_supported")
        folder = place.name if place.grant.is_folder and place.name != "." else ""
        moved = put_state(window, "place", {"handle": given["handle"], "path": folder})
        return [moved, Cue({"browse": True})]

    def reveal(self, window: Resource, given: Item) -> list[Edit | Cue]:
        name = self._existing(window, given).name
        folder = {"handle": given["handle"], "path": posixpath.dirname(name)}
        return [put_state(window, "place", folder), Cue({"browse": True, "reveal": name})]

    def summary(self, window: Resource) -> Item:
        """Every conversation can ask, so the handle of one conversation's grant is not told."""
        place, shared = state(window, "place"), self.host.files.usable(account=window.account)
        return {"folder": place if place.get("handle") in [g.handle for g in shared] else None}

    def permit(self, request: Request) -> None:
        """The person sees every grant, and a call only those of its own conversation."""
        payload = request.arguments.get("payload", {})
        usable = [grant.handle for grant in places.usable(self.host, request)]
        if "handle" in payload and payload["handle"] not in usable:
            message = "that handle is no file grant of this conversation"
            raise ToolError(message, code="permission_denied", hint="files/list shows the grants.")

    def _existing(self, window: Resource, given: Item) -> Place:
        if not (place := self._place(window, given)).path.exists():
            raise ToolError(f"there is no {place.name}", code="not_found")
        return place

    def _grants(self, window: Resource) -> list[FileGrant]:
        return self.host.files.list(account=window.account)

    def _place(self, window: Resource, given: Item) -> Place:
        for grant in self._grants(window):
            if grant.handle == given["handle"]:
                return Place(grant, given.get("path", ""), self.host.files.hidden())
        raise ToolError(f"{given['handle']!r} is no file grant", code="permission_denied")


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _observe(receipt: Receipt) -> Cue | None:
    if receipt.tool not in _CHANGING or receipt.status != "completed":
        return None
    changed = {"handle": receipt.request.arguments["handle"], "path": receipt.value["path"]}
    return Cue({"event": "files://changed", "source": "agent", "run": receipt.id} | changed)


def app(host: Host) -> App:
    files = _Files(host)
    open_folder = Action(closed({"handle": ID}, path=_PATH), files.open_folder, "unsaved_work")
    reveal = Action(closed(_WHERE), files.reveal, "unsaved_work")
    content = {
        "text": {"type": "string", "maxLength": _MOST_SHOWN},
        "sha256": {"type": ["string", "null"]},
    }
    return App(
        "files",
        "Files",
        "file browser",
        Path(__file__).with_name("view"),
        actions={"openFolder": open_folder},
        commands={"openFolder": open_folder, "reveal": reveal},
        requests={
            "grants": Action(closed(), files.grants),
            "grant": Action(closed({"path": _PATH, "writable": FLAG}), files.grant),
            "revoke": Action(closed({"handle": ID}), files.revoke),
            "list": Action(closed(_WHERE), files.listing),
            "read": Action(closed(_WHERE), files.read),
            "save": Action(closed(_WHERE | content), files.save),
        },
        summary=files.summary,
        permit=files.permit,
        observe=_observe,
        single=True,
    )
