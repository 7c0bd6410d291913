"""Working on runs: load one, go on until it must wait, and put it away."""

import asyncio
import functools
import logging
import threading
from concurrent.futures import Future

from plugbay.calls import CallError
from plugbay.errors import JournalError
from plugbay.loop.events import Turn
from plugbay.loop.history import History
from plugbay.loop.offers import Offers
from plugbay.loop.run import Run as Loop
from plugbay.loop.scripted import ScriptedModel
from plugbay.loop.toolbox import Toolbox
from plugbay.server import accounts, allowed, audit, devices, runs
from plugbay.server.devices import Device
from plugbay.server.keys import account_of
from plugbay.server.schema import OPEN
from plugbay.server.services import Services
from plugbay.server.store import now
from plugbay.server.stretch import Closing, Outdated, Stretch, Suspended
from plugbay.server.threads import FairPool
from plugbay.server.track import CloudTrack

_KEPT = 256  # histories, so that a run which goes on soon does not read its whole past again
_LONGEST_PAUSE_S = 30
_log = logging.getLogger("plugbay.server")


class Worker:
    def __init__(self, services: Services, loop: asyncio.AbstractEventLoop) -> None:
        self._services, self._store = services, services.store
        self._loop, limits = loop, services.limits
        self._threads = FairPool(limits.workers, max(1, limits.workers // 2), "plugbay-run")
        self._histories: dict[str, tuple[History, int]] = {}
        self._lock = threading.Lock()
        self._offers = functools.lru_cache(_KEPT)(self._make_offers)

    def submit(self, key: str) -> Future[None]:
        return self._threads.submit(account_of(key), self._work, key)

    def close(self) -> None:
        self._threads.close()

    def _work(self, key: str) -> None:
        failure, pause_s = None, 0.0
        while not self._store.hub.is_closed:
            try:
                if pause_s:
                    self._await_the_database(key, pause_s)
                if self._advance(key, failure):
                    return None
                pause_s = 0
            except (Outdated, Closing):
                pause_s = 0
            except Exception as error:
                cause = error.message if isinstance(error, JournalError) else type(error).__name__
                _log.error("the run %s cannot go on: %s", key, cause)
                if isinstance(error, JournalError) and error.code != "journal_damaged":
                    pause_s = min(2 * pause_s or 0.25, _LONGEST_PAUSE_S)
                elif failure:
                    return self._abandon(key, failure)
                else:
                    failure = CallError("run_failed", f"the server could not go on ({cause})")
        raise Closing

    def _await_the_database(self, key: str, pause_s: float) -> None:
        """So that the model is not asked for a reply that cannot be kept, or charged."""
        self._store.hub.closing.wait(pause_s)
        with self._store.transaction(account_of(key)) as tx:
            tx.write("UPDATE runs SET wakes = wakes WHERE key = ?", key)

    def _advance(self, key: str, failure: CallError | None) -> bool:
        """True if it has nothing more to do for now."""
        run = runs.find(self._store, self._store, key)
        if not run or run.ended is not None or run.wakes == run.rested:
            return True
        if run.status == "waiting":
            with self._store.transaction(run.account) as tx:
                return runs.rest(tx, run)
        with self._lock:
            kept = self._histories.pop(run.uid, None)
        stretch = Stretch(self._services, run, kept)
        with self._store.hub.listening(f"control {key}", stretch.hear):
            try:
                self._go(stretch, failure)
            except Suspended:
                stretch.suspend()
        with self._lock:
            self._histories[run.uid] = stretch.history, stretch.count
            if len(self._histories) > _KEPT:
                del self._histories[next(iter(self._histories))]
        return stretch.has_rested

    def _go(self, stretch: Stretch, failure: CallError | None) -> None:
        track, options = CloudTrack(self._services, stretch, self._loop), stretch.run.options
        model = self._services.models.get(options.model)
        if not model:
            failure = CallError("unknown_model", f"this server no longer serves {options.model}")
            model = ScriptedModel()  # A run that only ends asks it nothing.
        organisation = accounts.find(self._store, stretch.run.account).organisation
        items = tuple(allowed.listed(self._store, organisation))
        device = track.device._replace(seen="", stream="") if track.device and not failure else None
        only = None if options.only is None else tuple(options.only)
        toolbox = Toolbox(track, self._offers(device, items, only, model.context_tokens // 2))
        settings = model, options.system, options.max_turns
        loop = Loop(track, stretch.history, stretch.inbox, toolbox, *settings, track.emit)
        if failure:
            loop.end(Turn("failed", error=failure))
        else:
            loop.go()

    def _make_offers(
        self, device: Device | None, items: tuple[str, ...], only: tuple[str, ...] | None, room: int
    ) -> Offers:
        catalogue, every = devices.catalogue(self._store, device).only(only), set(items)
        names = [name for name, each in catalogue.latest().items() if allowed.has(every, each)]
        return Offers(catalogue.only(names), room)

    def _abandon(self, key: str, failure: CallError) -> None:
        """Even its history cannot be read, so it gets no more than an end."""
        with self._store.transaction(account_of(key)) as tx:
            run = runs.get(self._store, tx, key)
            seq = runs.count_entries(tx, run.uid)
            runs.append(self._store, tx, run, seq, [{"end": "failed", "error": vars(failure)}])
            tx.write("UPDATE runs SET status = 'failed', ended = ? WHERE key = ?", seq, key)
            tx.write("DELETE FROM inbox WHERE run = ?", key)
            sql = f"UPDATE calls SET deadline = ? WHERE account = ? AND {OPEN} AND run = ?"
            tx.write(sql, now(), run.account, key)
            ending = {"run": run.id, "status": "failed", "error": failure.code}
            audit.record(self._store, tx, run.account, "run.ended", **ending)
