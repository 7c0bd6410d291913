"""One open home with its pool: what `Host` and `AsyncHost` share."""

import atexit
import contextlib
import itertools
import logging
import os
import threading
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import pluggy

from plugbay import flow
from plugbay.calls import Ended, Receipt, Status
from plugbay.dispatch.admission import Admission
from plugbay.dispatch.call import Call
from plugbay.dispatch.dispatcher import Dispatcher, end_pending
from plugbay.dispatch.exchange import Means
from plugbay.dispatch.fences import Fences, cancelled, stopped
from plugbay.dispatch.flights import Flights
from plugbay.dispatch.targets import Targets
from plugbay.dispatch.turns import Turns
from plugbay.errors import JournalError, PackageError, SandboxError, blaming
from plugbay.home.home import TRACKS, Home
from plugbay.hooks import direct
from plugbay.journal import recovery, rows, spool
from plugbay.journal.scopes import Scope, Scopes
from plugbay.packages.catalog import Catalog
from plugbay.packages.install import Installer
from plugbay.packages.model import Package, ProviderTool
from plugbay.pool.lessons import Lessons
from plugbay.pool.pool import Pool
from plugbay.pool.starter import Instruments, Starter
from plugbay.sandbox import Sandbox
from plugbay.trust.publishers import Publishers
from plugbay.trust.reviews import Reviews
from plugbay.trust.secrets import Secrets

_open_cores: set["Core"] = set()


class Core:
    def __init__(
        self,
        home: Home,
        hooks: pluggy.HookRelay,
        sandbox: Sandbox,
        provided: Callable[[], Iterable[ProviderTool]],
        max_workers: int,
        idle_s: float,
        require_signature: bool,
        instruments: Instruments,
    ) -> None:
        self.home = home
        self.scopes = Scopes(home)
        self.catalog = Catalog(home)
        self.reviews = Reviews(home)
        self.secrets = Secrets(home, self.catalog)
        self.publishers = Publishers(home, require_signature)
        self.pool, starter = _pool(home, hooks, sandbox, max_workers, idle_s, instruments)
        means = Means(
            self.pool, starter, Turns(home.locks), home.fuse, Lessons(), self.secrets._granted_to
        )
        self.flights = Flights(Dispatcher(home, means))
        self.check_open = self.flights.check_open
        self.fences = Fences(home, self.flights.wake_fenced)
        self.targets = Targets(self.catalog, home.locks, provided, self.publishers.check)
        policy = direct(hooks.plugbay_before_call, "request")
        self._observers = direct(hooks.plugbay_after_call, "receipt")
        self.admission = Admission(self.targets, self.fences, policy, home.hidden, self.reviews)
        describe = partial(_describe, self.pool, starter, self.catalog.shelf)
        self.installer = Installer(
            home.hidden,
            self.catalog,
            self._read_package,
            describe,
            partial(_build_wheel, starter, self.catalog.shelf),
            self.publishers,
        )
        self.hooks = hooks
        self._shut = threading.Event()
        self._recover()
        _open_cores.add(self)

    def scope(self, track: str, account: str) -> Scope:
        self.check_open()
        return self.scopes[track, account]

    def observe(self, receipt: Receipt) -> Receipt:
        """The receipt is already true, so a failing observer must not keep it from the caller."""
        if not receipt.replayed:
            try:
                self._observers(receipt)
            except Exception:
                logging.getLogger("plugbay").exception("an observer of %s failed", receipt.id)
        return receipt

    def step_after(self, call: Call, approved: object) -> Call:
        """The next step of a call that the host's own approver was asked about."""
        self.check_open()
        answer = {"approved": approved is True}
        step = self.admission.admit_answer(call.scope, call.request.id, answer, or_join=True)
        step.on_progress, step.on_output = call.on_progress, call.on_output
        step.line_buffered = call.line_buffered
        return step

    def lookup(self, scope: Scope, call_id: str, conversation: str | None) -> rows.Row | None:
        row = rows.find_in(scope, call_id, conversation)
        if row and recovery.is_orphan(self.home, row):
            recovery.recover(self.home, self.scopes)
            return rows.find(scope, row.key)
        return row

    def cancel(
        self, scope: Scope, call_id: str, conversation: str | None, reason: Ended | None = None
    ) -> bool:
        reason = reason or cancelled()
        here = [call for call in self.flights.of(scope, conversation) if call.request.id == call_id]
        for call in here:
            call.cancel(reason)
        row = self.lookup(scope, call_id, conversation)
        if row is None or row.status not in (Status.PENDING, Status.RUNNING):
            return bool(here)
        is_pending = row.status == Status.PENDING
        if is_pending and self._end_pending(scope, row, reason):
            return True
        if not here or row.owner != self.home.owner:
            self.fences.cancel(row.key)
        return True

    def stop(self, scope: Scope, conversation: str | None) -> None:
        for call in self.flights.of(scope, conversation):
            call.cancel(stopped())
        self.fences.stop(scope.track, scope.account, conversation)
        self._end_fenced(scope, running=True)

    def new_epoch(self, account: str) -> int:
        scopes = [self.scope(track, account) for track in TRACKS]
        epoch = self.fences.new_epoch(account)
        for scope in scopes:
            self._end_fenced(scope, running=False)
        return epoch

    def retire(self, packages: list[Package]) -> None:
        """End their idle workers, and have their queued calls look at their grants again."""
        self.targets.forget()
        self.flights.wake_fenced()
        self.pool.retire(lambda slot: any(slot.kind.digest == p.digest for p in packages))

    def close(self) -> None:
        first = self.flights.refuse_more()
        _open_cores.discard(self)
        if self.flights.has_one_in_this_thread():
            # From a signal handler or a callback: the call below it must unwind first.
            if first:
                threading.Thread(target=self._shut_down).start()
        elif first:
            self._shut_down()
        else:
            self._shut.wait()

    def disown(self) -> None:
        """In a fork, which must neither use this host nor keep it looking alive."""
        self.flights.disown()
        self.home.locks.close()
        self._shut = threading.Event()
        self._shut.set()

    def _shut_down(self) -> None:
        try:
            self.flights.end_all()
            self.pool.close()
            self.catalog.shelf.release_all()
            with contextlib.suppress(OSError, JournalError):
                self.catalog.sweep()
                self.home.fuse.check()
                spool.remove_leftovers(self.home, self.home.owner)
            self.home.close()
        finally:
            self._shut.set()

    def _end_fenced(self, scope: Scope, running: bool) -> None:
        for row in rows.pending(scope):
            if ended := self.fences.crossed(row.request(scope), running=running):
                self._end_pending(scope, row, ended)

    def _end_pending(self, scope: Scope, row: rows.Row, ended: Ended) -> bool:
        if receipt := flow.run_inline(end_pending(scope, row, ended)):
            self.observe(receipt)
        return receipt is not None

    def _recover(self) -> None:
        recovery.recover(self.home, self.scopes)
        if recovery.clear_after_dead_hosts(self.home):
            with contextlib.suppress(OSError):
                self.catalog.sweep()

    def _read_package(self, root: Path) -> Package | None:
        with blaming("a package format"):
            package: Package | None = self.hooks.plugbay_read_package(root=root)
            if package and not isinstance(package.tools, dict):
                raise TypeError("a Package's tools are a dict, by name")
        taken = {name.partition("/")[0] for name in self.targets.provider_tools}
        if package and package.name in taken:
            message = f"the name {package.name!r} belongs to a provider"
            raise PackageError("invalid_package", message, "Rename the package.")
        return package


def _describe(*arguments: Any) -> Package:
    from plugbay.pool import describing

    return describing.describe(*arguments)


def _build_wheel(*arguments: Any) -> Path:
    from plugbay.pool import building

    return building.build_wheel(*arguments)


def find_sandbox(hooks: pluggy.HookRelay) -> Sandbox:
    sandbox: Sandbox | None = hooks.plugbay_sandbox()
    if sandbox is None:
        message = "no provider has a sandbox for this platform, and no package runs unconfined"
        raise SandboxError("sandbox_unavailable", message, "Use Linux, macOS or WSL2.")
    return sandbox


def _pool(
    home: Home,
    hooks: pluggy.HookRelay,
    sandbox: Sandbox,
    size: int,
    idle_s: float,
    instruments: Instruments,
) -> tuple[Pool, Starter]:
    runtimes = itertools.chain(*reversed(hooks.plugbay_runtimes()))  # The first provider's win.
    loaders = {runtime.name: runtime.loader for runtime in runtimes}
    return Pool(size, idle_s, sandbox.close), Starter(home, sandbox, loaders, instruments)


@atexit.register
def _close_all() -> None:
    for core in list(_open_cores):
        core.close()


def _disown_all() -> None:
    while _open_cores:
        _open_cores.pop().disown()


os.register_at_fork(after_in_child=_disown_all)
