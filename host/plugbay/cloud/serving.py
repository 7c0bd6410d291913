"""One enrolment's connection: announce, take requests, and hand each to a thread."""

import contextlib
import logging
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from plugbay.calls import Progress, Receipt, Status
from plugbay.cloud import enrolment
from plugbay.cloud.enrolment import Enrolment
from plugbay.cloud.errands import Errand, Errands
from plugbay.cloud.link import Link
from plugbay.errors import PlugbayError
from plugbay.host import Host
from plugbay.journal import rows
from plugbay.loop.catalogue import Catalogue
from plugbay.relay.documents import Json

_AT_ONCE, _REMEMBERED = 64, 10_000
_NEWS_EVERY_S = 0.2
_log = logging.getLogger("plugbay.device")


class Serving:
    def __init__(
        self,
        host: Host,
        account: str,
        enrolled: Enrolment,
        url: str,
        epoch: int,
        on_receipt: Callable[[Receipt], object] | None,
    ) -> None:
        self.link = Link(url, enrolled.token)
        self.refused: list[str] = []  # The packages that the organisation does not allow.
        self._host, self._account, self._on_receipt = host, account, on_receipt
        self._errands = Errands(
            host, account, enrolled, self.link, epoch, self._catalogue, self._tell
        )
        self._threads = ThreadPoolExecutor(_AT_ONCE, "plugbay-device")
        self._active: dict[str, Errand] = {}
        self._reported = OrderedDict[tuple[str, int], None]()
        self._lock, self._announcing = threading.Lock(), threading.Lock()
        self._known: tuple[bytes, Catalogue] | None = None
        self._announced: Catalogue | None = None
        self._progress: dict[str, Json] = {}
        self._pending: dict[str, Json] = {}
        self._told, self._must_ask = 0.0, True

    def listen(self, on_open: Callable[[], bool]) -> None:
        """Until the stream ends. The server then sends again all that it has no report of."""
        self.announce()
        self._must_ask = True
        with self.link.events("device/requests") as requests:
            if on_open():
                for _, request in requests:
                    self._take(request)

    def announce(self) -> None:
        with self._announcing:
            if (catalogue := self._catalogue()) is not self._announced:
                if catalogue != self._announced:
                    packages = self.link.ask("PUT", "device/catalogue", catalogue.to_json())[
                        "packages"
                    ]
                    latest = {each["name"]: each["allowed"] for each in packages}
                    self.refused = [name for name, is_allowed in latest.items() if not is_allowed]
                self._announced = catalogue

    def tell_news(self) -> None:
        """Of progress, and of pending calls that were ended here."""
        if time.monotonic() < self._told + _NEWS_EVERY_S:
            return
        self._told = time.monotonic()
        for call_id in list(self._progress):
            report = {"id": call_id} | self._progress.pop(call_id)
            self.link.ask("POST", "device/progress", report)
        if self._must_ask:
            found = self.link.ask("GET", "device/pending")["calls"]
            self._pending.update({call["id"]: call for call in found})
            self._must_ask = False
        if watched := set(self._pending):
            for call_id in watched - rows.pending_ids(
                self._host._core.scope("cloud", self._account)
            ):
                self._look(self._pending.pop(call_id, None))

    def _look(self, call: Json | None) -> None:
        with self._lock:
            if call and call["id"] not in self._active:
                self._start(call | {"kind": "look", "position": 0})

    def close(self) -> None:
        """Calls that are running finish and are reported. The rest are delivered again."""
        self._threads.shutdown(cancel_futures=True)
        self.link.close()

    def _catalogue(self) -> Catalogue:
        rung, known = self._host._core.fences.bell[:], self._known
        if not known or known[0] != rung:
            only = enrolment.served(self._host, self._account)
            known = self._known = rung, Catalogue.of(self._host).only(only)
        return known[1]

    def _tell(self, call_id: str, progress: Progress) -> None:
        self._progress[call_id] = {"message": progress.message, "fraction": progress.fraction}

    def _take(self, request: Json) -> None:
        with self._lock:
            if errand := self._active.get(request["id"]):
                errand.request = request
            else:
                errand = self._start(request)
            if request["kind"] == "cancel":
                errand.cancel(request)

    def _start(self, request: Json) -> Errand:
        errand = self._active[request["id"]] = Errand(request)
        with contextlib.suppress(RuntimeError):  # It is closing.
            self._threads.submit(self._work, request["id"], errand)
        return errand

    def _work(self, call_id: str, errand: Errand) -> None:
        while True:
            with self._lock:
                request, errand.request = errand.request, None
                if request is None:
                    del self._active[call_id]
                    return
                if (call_id, request["position"]) in self._reported:
                    continue  # It was sent again before its report had arrived.
            try:
                receipt = self._errands.serve(errand, request)
            except Exception as error:
                if not (isinstance(error, PlugbayError) and error.code == "unknown_call"):
                    level = logging.INFO if isinstance(error, PlugbayError) else logging.ERROR
                    _log.log(level, "the request for %s will be taken again: %r", call_id, error)
                    self.link.hang_up()
                continue
            self._pending.pop(call_id, None)
            if receipt and receipt.status is Status.PENDING:
                self._pending[call_id] = {
                    key: request[key] for key in ("id", "digest", "conversation")
                }
            with self._lock:
                self._reported[call_id, request["position"] or -1] = None
                if len(self._reported) > _REMEMBERED:
                    self._reported.popitem(last=False)
            if receipt and self._on_receipt:
                with contextlib.suppress(Exception):
                    self._on_receipt(receipt)
