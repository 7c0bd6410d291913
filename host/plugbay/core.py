"""One open home with its pool: what `Host` and `AsyncHost` share."""

import atexit
import contextlib
import itertools
import logging
import os
import threading
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import pluggy

from plugbay import flow
from plugbay.calls import Ended, Receipt, Request, Status
from plugbay.dispatch.admission import Admission
from plugbay.dispatch.call import Call
from plugbay.dispatch.dispatcher import Dispatcher
from plugbay.dispatch.exchange import Means
from plugbay.dispatch.fences import Fences, cancelled, stopped
from plugbay.dispatch.targets import Targets
from plugbay.dispatch.turns import Turns
from plugbay.errors import JournalError, PackageError, PlugbayError, SandboxError
from plugbay.flow.reactor import Done
from plugbay.home.home import Home
from plugbay.journal import recovery, rows, spool
from plugbay.journal.rows import Outcome
from plugbay.journal.scopes import Scope, Scopes
from plugbay.packages.catalog import Catalog
from plugbay.packages.install import Installer
from plugbay.packages.model import Package, ProviderTool
from plugbay.pool import loading
from plugbay.pool.pool import Pool
from plugbay.pool.starter import Starter
from plugbay.sandbox import Sandbox

_open_cores: set["Core"] = set()


class Core:
    def __init__(
        self,
        home: Home,
        hooks: pluggy.HookRelay,
        provided: Callable[[], Iterable[ProviderTool]],
        max_workers: int,
        idle_s: float,
    ) -> None:
        self.home = home
        self.scopes = Scopes(home)
        self.catalog = Catalog(home)
        self.fences = Fences(home, self._wake_fenced)
        self.targets = Targets(self.catalog, home.locks, provided)
        self.admission = Admission(self.targets, self.fences, hooks.plugbay_before_call)
        self.sandbox = _sandbox(hooks)
        self.pool = Pool(max_workers, idle_s, self.sandbox.close)
        runtimes = itertools.chain(*reversed(hooks.plugbay_runtimes()))
        starter = Starter(
            home, self.sandbox, {runtime.name: runtime.loader for runtime in runtimes}
        )
        describe = partial(loading.describe, self.pool, starter)
        self.installer = Installer(home.hidden(), self.catalog, self._read_package, describe)
        self.live: dict[Call, int | None] = {}  # Each with its thread, if it runs inline.
        self._dispatcher = Dispatcher(home, Means(self.pool, starter, Turns(home.locks), home.fuse))
        self._hooks = hooks
        self._lock = threading.RLock()
        self._shut = threading.Event()
        self._reactor: flow.Reactor | None = None
        self._unusable = ""
        self._recover()
        _open_cores.add(self)

    def scope(self, track: str, account: str) -> Scope:
        self.check_open()
        return self.scopes[track, account]

    def check_open(self) -> None:
        if self._unusable:
            raise PlugbayError("host_closed", self._unusable, "Open a new host.")

    def run(self, call: Call) -> Receipt:
        """Dispatch in this thread if the call is alone, and with the others if not."""
        if self.live and not call.on_progress:
            return self._run_with_others(call)
        self.live[call] = threading.get_ident()
        try:
            self.check_open()
            return flow.run_inline(self._dispatcher.dispatch(call))
        finally:
            del self.live[call]

    def submit(self, call: Call, done: Done) -> None:
        def finish(receipt: Receipt | None, error: BaseException | None) -> None:
            del self.live[call]
            done(receipt, error)

        with self._lock:
            self.check_open()
            self._reactor = self._reactor or flow.Reactor()
            self.live[call] = None
        self._reactor.submit(self._dispatcher.dispatch(call), finish)

    def wake(self) -> None:
        """Start on what was submitted."""
        if self._reactor and not self._unusable:
            self._reactor.wake()

    def observe(self, receipt: Receipt) -> Receipt:
        """The receipt is already true, so a failing observer must not keep it from the caller."""
        if not receipt.replayed:
            try:
                self._hooks.plugbay_after_call(receipt=receipt)
            except Exception:
                logging.getLogger("plugbay").exception("an observer of %s failed", receipt.id)
        return receipt

    def lookup(self, scope: Scope, call_id: str, conversation: str | None) -> rows.Row | None:
        row = rows.find_in(scope, call_id, conversation)
        if row and recovery.is_orphan(self.home, row):
            recovery.recover(self.home, self.scopes)
            return rows.find(scope, row.key)
        return row

    def cancel(self, scope: Scope, call_id: str, conversation: str | None) -> bool:
        here = [call for call in self._live_in(scope, conversation) if call.request.id == call_id]
        for call in here:
            call.cancel(cancelled())
        row = self.lookup(scope, call_id, conversation)
        if row is None or row.status not in (Status.PENDING, Status.RUNNING):
            return bool(here)
        if row.status == Status.PENDING and self._end_pending(
            scope, row.request(scope), cancelled()
        ):
            return True
        if not here or row.owner != self.home.owner:
            self.fences.cancel(row.key)
        return True

    def stop(self, scope: Scope, conversation: str | None) -> None:
        for call in self._live_in(scope, conversation):
            call.cancel(stopped())
        self.fences.stop(scope.track, scope.account, conversation)
        for request in (row.request(scope) for row in rows.pending(scope)):
            if self.fences.crossed(request, running=True):
                self._end_pending(scope, request, stopped())

    def close(self) -> None:
        with self._lock:
            if first := not self._unusable:
                self._unusable = "this host is closed"
        _open_cores.discard(self)
        if threading.get_ident() in list(self.live.values()):
            # From a signal handler or a callback: the call below it must unwind first.
            if first:
                threading.Thread(target=self._shut_down).start()
        elif first:
            self._shut_down()
        else:
            self._shut.wait()

    def disown(self) -> None:
        self._unusable = "this host belongs to the process that this one was forked from"
        self.home.locks.close()  # Or it would look alive for as long as this fork lives.
        self.live.clear()
        self._lock, self._shut = threading.RLock(), threading.Event()
        self._shut.set()

    def _shut_down(self) -> None:
        try:
            while self.live:
                for call in list(self.live):
                    abandon(call)
                if self._reactor:
                    self._reactor.wake()
                time.sleep(0.001)
            if self._reactor:
                self._reactor.close()
            self.pool.close()
            self.catalog.shelf.release_all()
            with contextlib.suppress(OSError, JournalError):
                self.catalog.sweep()
                self.home.fuse.check()
                spool.remove_leftovers(self.home, self.home.owner)
            self.home.close()
        finally:
            self._shut.set()

    def _end_pending(self, scope: Scope, request: Request, ended: Ended) -> bool:
        outcome = Outcome.of(ended.status, ended.error)
        if done := flow.run_inline(rows.advance(scope, request, "pending", outcome)):
            self.observe(outcome.receipt(request))
        return done

    def _wake_fenced(self) -> None:
        for call in list(self.live):
            call.wake_if_fenced()

    def _live_in(self, scope: Scope, conversation: str | None) -> list[Call]:
        calls = (call for call in list(self.live) if call.scope.prefix == scope.prefix)
        return [call for call in calls if conversation in (None, call.request.conversation)]

    def _run_with_others(self, call: Call) -> Receipt:
        ended: list[tuple[Receipt, BaseException | None]] = []
        waiting = threading.Lock()
        waiting.acquire()

        def done(receipt: Receipt, error: BaseException | None) -> None:
            ended.append((receipt, error))
            waiting.release()

        self.submit(call, done)
        self.wake()
        try:
            waiting.acquire()
        except BaseException:
            abandon(call)
            raise
        receipt, error = ended[0]
        if error:
            raise error
        return receipt

    def _recover(self) -> None:
        recovery.recover(self.home, self.scopes)
        if recovery.clear_after_dead_hosts(self.home):
            with contextlib.suppress(OSError):
                self.catalog.sweep()

    def _read_package(self, root: Path) -> Package:
        package: Package | None = self._hooks.plugbay_read_package(root=root)
        if package is None:
            hint = "A package is a folder with a plugin.json."
            raise PackageError("invalid_package", f"{root} holds no package", hint)
        if any(name.startswith(f"{package.name}/") for name in self.targets.provider_tools):
            message = f"the name {package.name!r} belongs to a provider"
            raise PackageError("invalid_package", message, "Rename the package.")
        return package


def abandon(call: Call) -> None:
    """Its caller has gone: cancel it, or if it only waits for another call, stop waiting."""
    call.abandoned = True
    call.cancel(cancelled())


def _sandbox(hooks: pluggy.HookRelay) -> Sandbox:
    sandbox: Sandbox | None = hooks.plugbay_sandbox()
    if sandbox is None:
        message = "no provider has a sandbox for this platform, and no package runs unconfined"
        raise SandboxError("sandbox_unavailable", message, "Use Linux.")
    return sandbox


@atexit.register
def _close_all() -> None:
    for core in list(_open_cores):
        core.close()


def _disown_all() -> None:
    while _open_cores:
        _open_cores.pop().disown()


os.register_at_fork(after_in_child=_disown_all)
