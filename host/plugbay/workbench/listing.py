"""Pages of the journal, as quick under a filter that few calls meet as under none.

An index on the tool would cost every call a write. Instead this remembers which packages and
statuses each block of rows has, and reads only the blocks that can match.
"""

import contextlib
import heapq
import itertools
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

from plugbay import Host, PlugbayError
from plugbay.bridge.methods import to_json
from plugbay.home.home import TRACKS
from plugbay.home.schema import UNCOMMON
from plugbay.journal import journal, recovery, rows
from plugbay.journal.rows import Row
from plugbay.journal.scopes import Scope

BLOCK = 512

_ERROR_CHARS = 300
_PACKAGE = "substr(tool, 1, instr(tool, '/') - 1)"
_IN_BLOCK = "FROM calls NOT INDEXED WHERE seq >= ? AND seq < ? AND account = ?"
_OPEN = "status IN ('running', 'pending')"


class _Filter(NamedTuple):
    package: str | None
    status: str | None


class _Track:
    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self._query = scope.database.query
        self._lock = threading.Lock()
        self._met: dict[int, frozenset[_Filter]] = {}  # The filters that each full block meets.
        self._shared: dict[frozenset[_Filter], frozenset[_Filter]] = {}
        self._open: set[tuple[int, str]] = set()  # Remembered rows whose status may yet change.

    def end(self) -> int:
        return int(self._query("SELECT coalesce(max(seq), 0) + 1 FROM calls")[0][0])

    def rows(self, wanted: _Filter, before: int) -> Iterator[Row]:
        """Newest first."""
        self._forget_changed()
        end = self.end()
        before = min(before, end)
        for block in range((before - 1) // BLOCK, -1, -1):
            if block == end // BLOCK:  # It is still being filled.
                yield from self._read(block, wanted, before)
            elif wanted in (self._met.get(block) or self.learn(block)):
                if not (found := self._read(block, wanted, before)):
                    self._met.pop(block, None)  # As after a prune.
                yield from found

    def learn(self, block: int) -> frozenset[_Filter]:
        sql = f"SELECT DISTINCT {_PACKAGE}, status, iif({_OPEN}, seq, 0) {_IN_BLOCK}"
        with self._lock:
            if block not in self._met:
                found = self._query(sql, block * BLOCK, (block + 1) * BLOCK, self.scope.account)
                met = frozenset(
                    _Filter(*each)
                    for package, status, _ in found
                    for each in itertools.product((package, None), (status, None))
                )
                self._open.update((seq, status) for _, status, seq in found if seq)
                self._met[block] = self._shared.setdefault(met, met)
            return self._met.get(block, frozenset())

    def _forget_changed(self) -> None:
        sql = f"SELECT seq, status FROM calls WHERE {UNCOMMON} AND {_OPEN}"
        with self._lock:
            changed = self._open.difference(self._query(sql)) if self._open else set()
            self._open -= changed
            for seq, _ in changed:
                self._met.pop(seq // BLOCK, None)

    def _read(self, block: int, wanted: _Filter, before: int) -> list[Row]:
        sql = f"""SELECT {rows.COLUMNS} {_IN_BLOCK} AND (?4 IS NULL OR {_PACKAGE} = ?4)
            AND (?5 IS NULL OR status = ?5) ORDER BY seq DESC"""
        span = block * BLOCK, min((block + 1) * BLOCK, before)
        return [Row(*values) for values in self._query(sql, *span, self.scope.account, *wanted)]


class Listing:
    def __init__(self, host: Host) -> None:
        self._core = host._core
        self._tracks = {name: _Track(self._core.scope(name, "default")) for name in TRACKS}
        self._closing = False
        self._learning = threading.Thread(target=self._learn_all, daemon=True)
        self._learning.start()

    def page(
        self,
        track: str | None = None,
        package: str | None = None,
        status: str | None = None,
        before: dict[str, int] | None = None,
        limit: int = 50,
    ) -> dict[str, Any]:
        """The newest `calls` and, unless they are the last, what to give as `before` for more."""
        self._core.check_open()
        recovery.recover(self._core.home, self._core.scopes)
        places = {name: self._tracks[name].end() for name in ([track] if track else TRACKS)}
        places |= {name: int(seq) for name, seq in (before or {}).items() if name in places}
        scans = (
            zip(itertools.repeat(name), self._tracks[name].rows(_Filter(package, status), seq))
            for name, seq in places.items()
        )
        merged = heapq.merge(*scans, key=lambda found: found[1].at, reverse=True)
        shown = list(itertools.islice(merged, int(limit)))
        older = places | {name: row.seq for name, row in shown} if next(merged, None) else None
        return {"calls": [self._line(name, row) for name, row in shown], "older": older}

    def close(self) -> None:
        self._closing = True
        self._learning.join()

    def _line(self, track: str, row: Row) -> dict[str, Any]:
        summary = journal.summarise(scope := self._tracks[track].scope, row)
        head = row.open_receipt(scope).head if summary.status == "completed" else {}
        error = summary.error and str(summary.error)[:_ERROR_CHARS]
        return dict(to_json(summary), seq=row.seq, error=error, exit_code=head.get("exit_code"))

    def _learn_all(self) -> None:
        """Before anyone asks. What is damaged is reported to whoever does."""
        with contextlib.suppress(PlugbayError):
            for track in self._tracks.values():
                for block in reversed(range(track.end() // BLOCK)):
                    if not self._closing:
                        track.learn(block)
