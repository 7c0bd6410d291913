"""Running the conformance suite on an installed package, for every tab to watch."""

import threading
from typing import Any

from plugbay import Host, PlugbayError, conformance
from plugbay.bridge.messages import Emit
from plugbay.packages.shelf import Shelved
from plugbay.workbench.showing import short

_LINE_CHARS = 2000


class Reports:
    """One runs at a time. The latest is kept, for a tab that opens later."""

    def __init__(self, host: Host, tell: Emit) -> None:
        self._host = host
        self._tell = tell
        self._running = threading.Lock()
        self._is_stopping = False
        self._latest: dict[str, Any] | None = None

    def latest(self) -> dict[str, Any] | None:
        return self._latest

    def run(self, ref: str, examples: int = 20, seed: int = 0) -> None:
        package = self._host.package(ref)
        if not self._running.acquire(blocking=False):
            raise PlugbayError("too_many", "a report is being made", "Wait for it, or stop it.")
        self._is_stopping = False
        self._latest = {"ref": package.ref, "seed": seed, "hosts": [], "results": []}
        self._update(state="running")
        try:
            stored = Shelved(self._host._core.catalog.shelf, package)
            stored.check()
            report = conformance.conform(
                stored.root, seed=int(seed), examples=int(examples), on_result=self._add
            )
            self._update(state="passed" if report.passed else "failed", hosts=report.hosts)
        except BaseException:
            self._update(state="stopped")
            raise
        finally:
            self._running.release()

    def stop(self) -> None:
        """It ends after the trial that is running."""
        self._is_stopping = True

    def close(self) -> None:
        """Wait, so that its throwaway homes are removed."""
        self.stop()
        with self._running:
            pass

    def _add(self, result: conformance.Result) -> None:
        if self._is_stopping:
            raise PlugbayError("stopped", "the report was stopped")
        assert self._latest
        shown = {"group": short(result.group, 200), "name": short(result.name, 200)}
        lines = [short(line, _LINE_CHARS) for line in result.lines()]
        self._latest["results"].append(shown | {"verdict": result.verdict, "lines": lines})
        self._tell("report.progress", shown | {"count": len(self._latest["results"])})

    def _update(self, **fields: Any) -> None:
        self._latest = (self._latest or {}) | fields
        self._tell("report", self._latest)
