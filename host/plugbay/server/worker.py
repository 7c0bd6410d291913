"""Working on runs: load one, go on until it must wait, and put it away."""

import asyncio
import functools
import logging
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor

from plugbay.calls import CallError
from plugbay.errors import JournalError
from plugbay.loop.events import Turn
from plugbay.loop.history import History
from plugbay.loop.offers import Offers
from plugbay.loop.run import Run as Loop
from plugbay.loop.scripted import ScriptedModel
from plugbay.loop.toolbox import Toolbox
from plugbay.models import Model
from plugbay.server import accounts, allowed, devices, runs
from plugbay.server.devices import Device
from plugbay.server.services import Services
from plugbay.server.stretch import Closing, Outdated, Stretch, Suspended
from plugbay.server.track import CloudTrack

_KEPT = 256  # histories, so that a run which goes on soon does not read its whole past again
_log = logging.getLogger("plugbay.server")


class Worker:
    def __init__(self, services: Services, loop: asyncio.AbstractEventLoop) -> None:
        self._services, self._store = services, services.store
        self._loop = loop
        self._threads = ThreadPoolExecutor(services.limits.workers, "plugbay-run")
        self._histories: dict[str, tuple[History, int]] = {}
        self._lock = threading.Lock()
        self._offers = functools.lru_cache(_KEPT)(self._make_offers)

    def submit(self, key: str) -> Future[None]:
        return self._threads.submit(self._work, key)

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)

    def _work(self, key: str) -> None:
        failure = None
        while not self._store.hub.is_closed:
            try:
                if self._advance(key, failure):
                    return None
            except (Outdated, Closing):
                pass
            except Exception as error:
                if isinstance(error, JournalError) and error.code != "journal_damaged":
                    _log.error("%s", error)
                    time.sleep(1)
                    continue
                cause = error.message if isinstance(error, JournalError) else type(error).__name__
                _log.error("the run %s failed: %s", key, cause)
                if failure:
                    return self._abandon(key, failure)
                failure = CallError("run_failed", f"the server could not go on ({cause})")
        raise Closing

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
        model = model or _NO_MODEL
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
        with self._store.transaction(key.partition("/")[0]) as tx:
            run = runs.get(self._store, tx, key)
            seq = runs.count_entries(tx, run.uid)
            runs.append(self._store, tx, run, seq, [{"end": "failed", "error": vars(failure)}])
            tx.query("UPDATE runs SET status = 'failed', ended = ? WHERE key = ?", seq, key)


_NO_MODEL: Model = ScriptedModel()
