"""Apps' data as it is stored: a sealed snapshot, and a sealed row for each change.

The rows are also the ledger, so an edit and the means to revert it commit together.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import orjson

from plugbay.errors import JournalError
from plugbay.home.home import Home
from plugbay.journal.edits import Change, Resource, edit_from_json

_SNAPSHOT_EVERY = 256  # changes

_Statement = tuple[str, tuple[Any, ...]]


@dataclass(frozen=True)
class Label:
    id: str
    app: str
    title: str


class Resources:
    """One account's. They are the person's own, like files, so calls of both tracks reach them."""

    def __init__(self, home: Home, account: str) -> None:
        self._database = home.catalog
        self.account = account
        self._sealer = home.sealer(f"resources {account}")

    def labels(self) -> list[Label]:
        """Oldest first."""
        sql = "SELECT key, label FROM resources WHERE account = ? ORDER BY rowid"
        return [self._label(*row) for row in self._database.query(sql, self.account)]

    def label(self, resource_id: str) -> Label | None:
        sql = "SELECT key, label FROM resources WHERE key = ?"
        found = self._database.query(sql, self._key(resource_id))
        return self._label(*found[0]) if found else None

    def create(self, resource: Resource, title: str) -> bool:
        """False if there is one with its id."""
        key = self._key(resource.id)
        label = self._seal(Label(resource.id, resource.app, title), "label", key)
        row = "INSERT OR IGNORE INTO resources VALUES (?, ?, 0, ?)", (key, self.account, label)
        return self._database.commit([[row, self._snapshot(resource)]])[0]

    def relabel(self, label: Label) -> None:
        key = self._key(label.id)
        sealed = self._seal(label, "label", key)
        self._database.erase([[("UPDATE resources SET label = ? WHERE key = ?", (sealed, key))]])

    def erase(self, resource_id: str) -> None:
        places = "resources WHERE key", "snapshots WHERE resource", "changes WHERE resource"
        key = self._key(resource_id)
        self._database.erase([[(f"DELETE FROM {place} = ?", (key,)) for place in places]])
        self._database.shrink()

    def load(self, resource_id: str, until: int | None = None) -> Resource | None:
        """As it is now or, if the snapshot is no newer than that, at the revision `until`."""
        key = self._key(resource_id)
        with self._database.reading() as connection, connection:
            sql = """SELECT resources.revision, snapshots.revision, sealed
                FROM resources LEFT JOIN snapshots ON resource = key WHERE key = ?"""
            found: Any = connection.execute(sql, (key,)).fetchall()
            if not found:
                return None
            [(head, kept, sealed)] = found
            rows = connection.execute(_SINCE, (key, kept)).fetchall()
        data = self._open(sealed, "snapshot", key, kept)
        resource = Resource(**data | {"encoded": data["encoded"].encode("utf-16-le")})
        if len(rows) != head - kept:
            raise JournalError("journal_damaged", f"changes to the resource {key.hex()} are gone")
        for change in self._changes(key, rows[: None if until is None else max(until - kept, 0)]):
            resource = resource.after(change)
        return resource

    def since(self, resource_id: str, revision: int) -> list[Change] | None:
        """Every later change. None if some were pruned, or the resource is gone."""
        key = self._key(resource_id)
        sql = """SELECT resources.revision, changes.revision, at, sealed FROM resources
            LEFT JOIN changes ON resource = key AND changes.revision > ?2
            WHERE key = ?1 ORDER BY changes.revision"""
        found = self._database.query(sql, key, revision)
        rows = [row[1:] for row in found if row[1] is not None]
        if not found or len(rows) != found[0][0] - revision:
            return None
        return list(self._changes(key, rows))

    def append(self, change: Change, result: Resource) -> bool:
        """False if another process took its revision first."""
        key, revision, at = self._key(result.id), change.revision, time.time_ns() // 1000
        run = self._run_key(change.run)
        row = key, revision, at, run, self._seal(change, "change", key, revision, at)
        write: list[_Statement] = [
            ("UPDATE resources SET revision = ?2 WHERE key = ?1 AND revision = ?2 - 1", row[:2]),
            ("INSERT INTO changes VALUES (?, ?, ?, ?, ?)", row),
        ]
        if revision % _SNAPSHOT_EVERY == 0:
            write.append(self._snapshot(result))
        return self._database.commit([write])[0]

    def of_run(self, run: str) -> list[Change]:
        sql = "SELECT resource, revision, at, sealed FROM changes WHERE run = ? ORDER BY revision"
        found = self._database.query(sql, self._run_key(run))
        return list(self._changes(found[0][0], [row[1:] for row in found])) if found else []

    def check(self, key: bytes, label: bytes) -> None:
        self.load(self._label(key, label).id)
        sql = "SELECT run, revision, at, sealed FROM changes WHERE resource = ?"
        for run, *row in self._database.query(sql, key):
            [change] = self._changes(key, [row])
            if run != self._run_key(change.run):
                raise JournalError("journal_damaged", f"the ledger of {key.hex()} was altered")

    def prune(self, resource_id: str, before: float) -> None:
        """Fold old changes into the snapshot."""
        key = self._key(resource_id)
        sql = "SELECT max(revision) FROM changes WHERE resource = ? AND at < ?"
        [(last,)] = self._database.query(sql, key, before)
        if last and (folded := self.load(resource_id, last)):
            old = "DELETE FROM changes WHERE resource = ? AND revision <= ?", (key, last)
            self._database.erase([[old, self._snapshot(folded)]])

    def _snapshot(self, resource: Resource) -> _Statement:
        key, revision = self._key(resource.id), resource.revision
        kept = "id", "app", "account", "revision", "tables", "seen"
        data = {name: getattr(resource, name) for name in kept} | {"encoded": resource.text}
        sql = """INSERT INTO snapshots VALUES (?1, ?2, ?3)
            ON CONFLICT DO UPDATE SET revision = ?2, sealed = ?3 WHERE revision < ?2"""
        return sql, (key, revision, self._seal(data, "snapshot", key, revision))

    def _changes(self, key: bytes, rows: list[Any]) -> Iterator[Change]:
        for revision, at, sealed in rows:
            data = self._open(sealed, "change", key, revision, at)
            yield Change(**data | {"edits": tuple(map(edit_from_json, data["edits"]))})

    def _label(self, key: bytes, sealed: bytes) -> Label:
        return Label(**self._open(sealed, "label", key))

    def _key(self, name: str) -> bytes:
        return self._sealer.digest(name)

    def _run_key(self, run: str | None) -> bytes | None:
        return self._key(f"run {run}") if run else None

    def _seal(self, value: object, kind: str, key: bytes, *columns: int) -> bytes:
        return self._sealer.seal(orjson.dumps(value), _place(kind, key, columns))

    def _open(self, sealed: bytes, kind: str, key: bytes, *columns: int) -> Any:
        return orjson.loads(self._sealer.open(sealed, _place(kind, key, columns)))


_SINCE = """SELECT revision, at, sealed FROM changes WHERE resource = ? AND revision > ?
    ORDER BY revision"""


def verify(home: Home) -> list[str]:
    problems = []
    for account, key, label in home.catalog.query("SELECT account, key, label FROM resources"):
        try:
            Resources(home, account).check(key, label)
        except JournalError as error:
            problems.append(f"apps: {error.message}")
    return problems


def prune(home: Home, before: datetime, account: str | None) -> None:
    sql = "SELECT account, key, label FROM resources WHERE account = coalesce(?, account)"
    found = home.catalog.query(sql, account)
    for name, key, label in found:
        resources = Resources(home, name)
        try:
            resources.prune(resources._label(key, label).id, before.timestamp() * 1e6)
        except JournalError as error:
            if error.code != "journal_damaged":  # That stays as evidence, for `verify` to report.
                raise
    if found:
        home.catalog.shrink()


def _place(kind: str, key: bytes, columns: tuple[int, ...]) -> str:
    return f"{kind} of the resource\n{key.hex()}\n{columns}"
