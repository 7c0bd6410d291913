"""One stretch of work on a run, and the commits that carry it forward."""

from collections.abc import Iterator

from plugbay.calls import Status
from plugbay.journal.transcripts import Entry
from plugbay.loop.history import History
from plugbay.loop.inbox import Inbox
from plugbay.server import audit, calls, credits, runs
from plugbay.server.engine import Reader, Transaction
from plugbay.server.relaying import Wanted
from plugbay.server.runs import Run
from plugbay.server.services import Services


class Suspended(Exception):
    """The run waits for its device."""


class Outdated(Exception):
    """What this stretch knew is no longer so. It is begun again from what is stored."""


class Closing(Exception):
    """This process is stopping, and another start will go on with the run."""


class Stretch:
    """A commit has the entries, the charges for them and the call that they make, or none."""

    def __init__(self, services: Services, run: Run, kept: tuple[History, int] | None) -> None:
        self.run = run
        self.charges: list[credits.Entry] = []
        self.wanted: Wanted | None = None
        self.has_rested = False
        self.inbox = _Inbox()
        self._services, self._store = services, services.store
        self._is_stopping, self._has_news, self._is_resting = run.stopping, True, False
        self.count = kept[1] if kept else 0  # of the entries that are stored
        self.history = kept[0] if kept else History()
        self.history.open_for(self._append, self._unseen())

    def hear(self, news: bytes) -> None:
        self._has_news = True

    def is_stopping(self) -> bool:
        if self._has_news:
            self._has_news = False
            if self._store.hub.is_closed:
                raise Closing
            self._look(self._store)
            self.inbox.update(runs.posted(self._store, self._store, self.run.key))
        return self._is_stopping

    def tell(self, event: Entry) -> None:
        self._store.tell_watchers(self.run.key, event | {"before": self.count})

    def suspend(self) -> None:
        self._is_resting = True
        self.history.commit()
        if self._is_resting:  # There was nothing to commit.
            with self._store.transaction(self.run.account) as tx:
                self.has_rested = runs.rest(tx, self.run)

    def _unseen(self) -> Iterator[Entry]:
        for entry in runs.entries(self._store, self._store, self.run, self.count):
            self.count += 1
            yield entry

    def _append(self, entries: list[Entry]) -> None:
        with self._store.transaction(self.run.account) as tx:
            self._look(tx)
            for id_ in self.inbox.taken:
                tx.write("DELETE FROM inbox WHERE run = ? AND id = ?", self.run.key, id_)
            if ends := "end" in entries[-1]:
                self._end(tx, entries[-1], self.count + len(entries) - 1)
            if not runs.append(self._store, tx, self.run, self.count, entries):
                raise Outdated
            for charge in self.charges:
                credits.enter(tx, charge)
            if self.wanted:
                if self._is_stopping or calls.find(self._store, tx, self.wanted.call.key):
                    raise Outdated
                self._services.relay.begin(tx, self.wanted)
            has_rested = (ends or self._is_resting) and runs.rest(tx, self.run)
        self.count += len(entries)
        self.charges, self.wanted, self.inbox.taken = [], None, []
        self.has_rested, self._is_resting = has_rested, False

    def _look(self, reader: Reader) -> None:
        sql = "SELECT stopping FROM runs WHERE key = ? AND uid = ? AND ended IS NULL"
        if not (found := reader.query(sql, self.run.key, self.run.uid)):
            raise Outdated
        self._is_stopping = bool(found[0][0])

    def _end(self, tx: Transaction, entry: Entry, seq: int) -> None:
        run, status = self.run, entry["end"]
        unread = runs.posted(self._store, tx, run.key)
        if status == "waiting":
            call = calls.find(self._store, tx, f"{run.account}/{entry['pending']}")
            if self._is_stopping or not call or call.status != Status.PENDING:
                raise Outdated
            tx.write("UPDATE runs SET status = ?, waited = ? WHERE key = ?", status, seq, run.key)
        else:
            if status == "completed" and unread:
                raise Outdated
            tx.write("UPDATE runs SET status = ?, ended = ? WHERE key = ?", status, seq, run.key)
            error = entry["error"] and entry["error"]["code"]
            audit.record(
                self._store, tx, run.account, "run.ended", run=run.id, status=status, error=error
            )
        tx.write("DELETE FROM inbox WHERE run = ?", run.key)
        entry["unsent"] = [each.text for each in unread]


class _Inbox(Inbox):
    """A message leaves the database in the commit that puts it in the conversation."""

    def __init__(self) -> None:
        super().__init__()
        self.taken: list[str] = []
        self._ids: dict[bool, list[str]] = {True: [], False: []}  # By whether they steer.

    def update(self, posted: list[runs.Posted]) -> None:
        for id_, text, steers in posted:
            if id_ not in self.taken and id_ not in self._ids[steers] and self.put(text, steers):
                self._ids[steers].append(id_)

    def take(self, is_done: bool) -> list[str]:
        ids = self._ids[bool(self.steering)]
        texts = super().take(is_done)
        self.taken += [ids.pop(0) for _ in texts]
        return texts
