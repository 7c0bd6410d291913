"""The provider that gives a host its apps, and serves the pages that show them."""

import contextlib
import itertools
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from plugbay.calls import Receipt, Status
from plugbay.desk import ledger, person, tools
from plugbay.desk.apps import App
from plugbay.desk.page import Page
from plugbay.desk.settings import CHOICES, Settings
from plugbay.desk.space import Space
from plugbay.desk.windows import Clock, Message
from plugbay.errors import PlugbayError
from plugbay.hooks import hookimpl
from plugbay.host import Host
from plugbay.journal.scopes import check_name
from plugbay.packages.model import ProviderTool
from plugbay_abi import ToolError
from plugbay_abi.shapes import closed


class Desk:
    """Give it to one host: `Host(providers=[desk])`. It works with no page open."""

    def __init__(self, *, clock: Clock = time) -> None:
        self._clock = clock
        self._host: Host | None = None
        self._apps: dict[str, App] = {}
        self._spaces: dict[str, Space] = {}
        self._lock = threading.Lock()
        self._closed = False

    @hookimpl
    def plugbay_opened(self, host: Host) -> None:
        if self._host:
            raise PlugbayError("provider_failed", "a Desk serves one host", "Make a new Desk.")
        self._host = host
        for app in itertools.chain(*reversed(host._core.hooks.plugbay_apps(host=host))):
            if app.name in self._apps or not re.fullmatch("[a-z][a-z0-9]{0,31}", app.name):
                message = f"the app {app.name!r} is offered twice, or is not a lower-case word"
                raise PlugbayError("provider_failed", message)
            self._apps[app.name] = app

    @hookimpl
    def plugbay_tools(self) -> list[ProviderTool]:
        return list(tools.offer(self._apps, self._space))

    @hookimpl
    def plugbay_after_call(self, receipt: Receipt) -> None:
        if (space := self._spaces.get(receipt.request.account)) and space.viewers:
            for window in list(space.windows.values()):
                if cue := self._apps[window.app].observe(receipt):
                    space.cue(window.id, cue)

    def connect(self, send: Callable[[Message], None], *, account: str = "default") -> Page:
        """`send` carries JSON to one browser tab. It is called from any thread, and never waits."""
        return Page(self._space(account), send)

    def assets(self) -> dict[str, Path]:
        """The folders and files that a page needs, by their place under /static/."""
        self._open_host()
        for app in self._apps.values():
            if not (view := app.folder.absolute() / "view.js").is_file():
                message = f"the app {app.name!r} has no view: there is no {view}"
                hint = "Give its App the folder that holds view.js."
                raise PlugbayError("provider_failed", message, hint)
        assets = {f"apps/{app.name}": app.folder for app in self._apps.values()}
        for app in self._apps.values():
            assets |= {f"lib/{name}": path for name, path in app.libraries.items()}
        return assets

    def probe(self, id: str, entities: Iterable[str] = (), *, account: str = "default") -> str:
        """One of closed, clean, dirty, hot, frozen and disabled."""
        return self._space(account).probe(id, list(entities))

    def configure(self, *, account: str = "default", **changed: Any) -> Settings:
        """Change `enabled`, `control` or `pacing`, for good. Returns all three."""
        with _raising("invalid_option"):
            person.check(closed(**CHOICES), changed)
        return self._space(account).configure(changed)

    def can_revert(self, receipt: Receipt) -> bool:
        """Whether the call changed an app, and was not reverted. A conflict may still refuse it."""
        if receipt.tool.partition("/")[0] not in ("workbench", *self._apps):
            return False
        own = self._space(receipt.request.account).shelf.stored.of_run(receipt.request.key)
        return receipt.status != Status.RUNNING and ledger.is_revertible(own)

    def suggestion(self, receipt: Receipt) -> str | None:
        """If the call made a suggestion: `waiting`, `accepted` or `dismissed`."""
        if receipt.tool.partition("/")[0] not in self._apps:
            return None
        stored = self._space(receipt.request.account).shelf.stored
        return ledger.suggestion_state(stored.of_run(receipt.request.key))

    def revert(
        self,
        call_id: str,
        *,
        track: str = "local",
        account: str = "default",
        conversation: str | None = None,
    ) -> None:
        """Take back all that a call changed, or raise `PlugbayError` and change nothing."""
        host = self._open_host()
        receipt = host.receipt(call_id, track=track, account=account, conversation=conversation)
        if not (receipt and self.can_revert(receipt)):
            message = f"the call {call_id!r} still runs, changed no app, or was reverted or pruned"
            raise PlugbayError("not_revertible", message)
        given = receipt.request.arguments
        resource_id = given.get("id") or given.get("app") or receipt.tool.partition("/")[0]
        with _raising():
            ledger.revert(self._space(account), resource_id, receipt.request.key)

    def close(self) -> None:
        """End its runs, and take no more from its pages."""
        with self._lock:
            self._closed = True
            for space in self._spaces.values():
                space.closed = True

    def _open_host(self) -> Host:
        if not self._host:
            hint = "Pass it first: Host(providers=[desk])."
            raise PlugbayError("invalid_option", "this Desk has no host", hint)
        return self._host

    def _space(self, account: str) -> Space:
        check_name("account", account)
        core = self._open_host()._core
        core.check_open()
        with self._lock:
            if self._closed:
                raise PlugbayError("host_closed", "this desk is closed")
            if account not in self._spaces:
                self._spaces[account] = Space(core.home, account, self._apps, self._clock)
            return self._spaces[account]


@contextlib.contextmanager
def _raising(code: str | None = None) -> Iterator[None]:
    try:
        yield
    except ToolError as error:
        raise PlugbayError(code or error.code, error.message, error.hint) from None
