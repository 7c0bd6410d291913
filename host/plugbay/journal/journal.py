"""Reading and keeping the journal: `host.journal`."""

import builtins
import heapq
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from plugbay.calls import CallError, Receipt, moment
from plugbay.errors import JournalError, PlugbayError
from plugbay.home.home import TRACKS, Home
from plugbay.home.schema import BLOCK
from plugbay.journal import listing, recovery, rows, spool, store, transcripts
from plugbay.journal.listing import Filter
from plugbay.journal.rows import Row
from plugbay.journal.scopes import Scope, Scopes, check_track
from plugbay.journal.spool import Blob

_PAGE = 500


@dataclass(frozen=True)
class Summary:
    """One line of the journal. Its status is a receipt's, or `pruned`."""

    id: str
    track: str
    account: str
    tool: str
    time: datetime
    status: str
    error: CallError | None
    duration_ms: float
    cursor: str = field(default="", compare=False, repr=False)  # As `before`, gives the older ones.


@dataclass(frozen=True)
class Verification:
    calls: int
    problems: builtins.list[str]


class Journal:
    """In each filter None means any: `track=None` is both tracks, `account=None` every account."""

    def __init__(self, home: Home, scopes: Scopes, check_open: Callable[[], None]) -> None:
        self._check_open = check_open
        self._home = home
        self._scopes = scopes

    def list(
        self,
        *,
        track: str | None = None,
        account: str | None = "default",
        package: str | None = None,
        status: str | None = None,
        limit: int = 50,
        before: str | None = None,
    ) -> builtins.list[Summary]:
        """The newest calls, newest first, with refused ones among them."""
        self._settle()
        (wanted := Filter(account, package, status)).check()
        if type(limit) is not int or limit < 0:
            raise PlugbayError("invalid_option", f"limit must be 0 or more, not {limit!r:.60}")
        places = listing.places(self._home, _tracks(track), before)
        found = []
        for name, row in itertools.islice(listing.newest(self._home, wanted, dict(places)), limit):
            places[name] = row.seq
            found.append(summarise(self._scopes[name, row.account], row, listing.cursor(places)))
        return found

    def show(
        self, call_id: str, *, track: str = "local", account: str = "default"
    ) -> Receipt | None:
        """The call with this id or, if none was admitted, the last refusal of one."""
        self._settle()
        scope = self._scopes[track, account]
        row = call_or_refusal(scope, call_id)
        return row.receipt(scope) if row else None

    def export(
        self,
        *,
        track: str | None = None,
        account: str | None = "default",
        package: str | None = None,
        status: str | None = None,
    ) -> Iterator[Receipt]:
        """Every matching receipt, oldest first. Each has its `request`."""
        self._settle()
        (wanted := Filter(account, package, status)).check()
        scans = [
            zip(itertools.repeat(name), self._scan(name, wanted.of_calls(), **wanted._asdict()))
            for name in _tracks(track)
        ]
        found = heapq.merge(*scans, key=lambda each: each[1].at)
        return (row.receipt(self._scopes[name, row.account]) for name, row in found)

    def verify(self, on_progress: Callable[[int], None] | None = None) -> Verification:
        """Open every seal of every account, and look for missing rows."""
        from plugbay.journal import resources

        self._check_open()
        count, problems = 0, []
        for track in TRACKS:
            problems += self._verify_tables(track)
            expected = 1
            for row in self._scan(track, "1"):
                if row.seq != expected:
                    problems.append(f"{track}: {row.seq - expected} removed before {row.key}")
                expected, count = row.seq + 1, count + 1
                problems += self._problems(track, row.account, _open_call, row)
                if on_progress and count % _PAGE == 0:
                    on_progress(count)
        return Verification(count, problems + resources.verify(self._home))

    def prune(
        self,
        before: datetime,
        *,
        track: str | None = None,
        account: str | None = "default",
        on_progress: Callable[[int], None] | None = None,
    ) -> int:
        """Erase the calls, conversations and apps' history of before `before`. Ids stay used."""
        from plugbay.journal import resources

        if not isinstance(before, datetime):
            raise PlugbayError("invalid_option", f"before must be a datetime, not {before!r:.60}")
        where = """at < :at AND status NOT IN ('running', 'pending', 'pruned')
            AND account = coalesce(:account, account)"""
        self._settle()
        count = 0
        with self._home.locks.exclusive("upkeep"):
            for name in _tracks(track):
                found = self._scan(name, where, at=before.timestamp() * 1e6, account=account)
                while page := builtins.list(itertools.islice(found, _PAGE)):
                    count += self._prune(name, page)
                    if on_progress:
                        on_progress(count)
                transcripts.prune(self._home.tracks[name], before, account)
                self._home.tracks[name].shrink()
                for owner in self._home.dead_owners(self._home.spools(name)):
                    spool.remove_leftovers(self._home, owner)
            resources.prune(self._home, before, account)
        return count

    def _settle(self) -> None:
        self._check_open()
        recovery.recover(self._home, self._scopes)

    def _verify_tables(self, track: str) -> builtins.list[str]:
        """All but its calls."""
        database = self._home.tracks[track]
        damage = database.query("PRAGMA integrity_check(20)")
        problems = [f"{track}: {line}" for (line,) in damage if line != "ok"]
        if not listing.is_mapped(database):
            problems.append(f"{track}: a listing would miss calls, since rows were altered")
        with database.reading() as connection:
            entries = connection.execute("SELECT account, package, key, sealed FROM store")
            for account, *entry in entries:
                problems += self._problems(track, str(account), store.unseal, *entry)
        talks = "SELECT min(account), conversation FROM transcripts GROUP BY conversation"
        for account, key in database.query(talks):
            problems += self._problems(track, str(account), transcripts.check, key)
        return problems

    def _prune(self, track: str, page: builtins.list[Row]) -> int:
        writes, files = [], []
        for row in page:
            scope = self._scopes[track, row.account]
            try:
                ids = row.open_request(scope).spools() + row.open_receipt(scope).spools()
            except JournalError:
                continue  # A damaged row stays as evidence, for `verify` to report.
            dropped = [("DELETE FROM spools WHERE id = ?", (name,)) for name in ids]
            writes.append([*row.pruning(scope), *dropped])
            files += [scope.spools / name for name in ids]
        remappings = map(listing.remapping, {row.seq // BLOCK for row in page})
        count = sum(self._home.tracks[track].erase([*writes, *remappings])[: len(writes)])
        for file in files:
            file.unlink(missing_ok=True)
        return count

    def _scan(self, track: str, where: str, **values: Any) -> Iterator[Row]:
        """Oldest first and page by page, so that a slow reader never holds up a checkpoint."""
        sql = f"SELECT {rows.COLUMNS} FROM calls WHERE {where} AND seq > :last ORDER BY seq"
        last = 0
        while page := self._home.tracks[track].query(f"{sql} LIMIT {_PAGE}", last=last, **values):
            yield from itertools.starmap(Row, page)
            last = page[-1][0]

    def _problems(
        self, track: str, account: str, check: Callable[..., object], *arguments: Any
    ) -> builtins.list[str]:
        try:
            check(self._scopes[track, account], *arguments)
        except PlugbayError as error:
            return [f"{track}: {error.message}"]
        return []


def _tracks(track: str | None) -> tuple[str, ...]:
    if track is None:
        return TRACKS
    check_track(track)
    return (track,)


def call_or_refusal(scope: Scope, call_id: str, seq: int | None = None) -> Row | None:
    """Refusals can share an id with each other and with a call. `seq` picks one of them."""
    sql = f"""SELECT {rows.COLUMNS} FROM calls WHERE key BETWEEN ?1 AND ?1 || char(10)
        AND seq = coalesce(?2, seq) ORDER BY key = ?1 DESC, seq DESC LIMIT 1"""
    found = scope.database.query(sql, scope.prefix + call_id, seq)
    return Row(*found[0]) if found else None


def summarise(scope: Scope, row: Row, cursor: str = "") -> Summary:
    try:
        head = row.open_receipt(scope).head
        status = row.status
    except JournalError as error:
        status, head = "damaged", {"error": CallError(error.code, error.message, error.hint)}
    return Summary(
        *(row.id, scope.track, scope.account, row.tool, moment(row.at), status),
        error=head.get("error"),
        duration_ms=head.get("duration_ms", 0.0),
        cursor=cursor,
    )


def _open_call(scope: Scope, row: Row) -> None:
    for head, parts, *_ in (row.open_request(scope), row.open_receipt(scope)):
        documents = [document.content for document in head.get("documents", ())]
        try:
            for blob in (*parts, *documents):
                for _chunk in blob.chunks() if isinstance(blob, Blob) else ():
                    pass
        except JournalError as error:
            raise JournalError(error.code, f"in {row.key}, {error.message}") from None
