"""The default engine: one file, served by one process."""

import asyncio
import contextlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import apsw

from plugbay.errors import HomeError
from plugbay.home import database, keys
from plugbay.home.locks import Locks
from plugbay.server.engine import FirstRow, Submit
from plugbay.server.hub import Hub
from plugbay.server.limits import Limits
from plugbay.server.schema import SCHEMA, counting


class _Transaction:
    def __init__(self, cursor: apsw.Cursor) -> None:
        self.topics: list[str] = []
        self.runs: list[str] = []
        self._cursor = cursor

    def query(self, sql: str, *values: Any) -> list[Any]:
        return self._cursor.execute(sql, values).fetchall()

    def write(self, sql: str, *values: Any) -> None:
        self.query(sql, *values)

    def notify(self, topic: str) -> None:
        self.topics.append(topic)

    def enqueue(self, run: str) -> None:
        self.runs.append(run)


class Sqlite:
    is_embedded = True

    def __init__(self, home: Path, first_row: FirstRow | None) -> None:
        path = home / "server.db"
        if not path.exists():
            if not first_row:
                hint = "Check --home and PLUGBAY_HOME, or run `plugbay admin account add NAME`."
                raise HomeError("home_unusable", f"there is no server in {home}", hint)
            _create(path, first_row)
        self.hub = Hub()
        self._database = database.Database(path, database.Fuse())
        self._locks: Locks | None = None
        self._submit: Submit | None = None

    def query(self, sql: str, *values: Any) -> list[Any]:
        return self._database.query(sql, *values)

    @contextlib.contextmanager
    def transaction(self, account: str | None) -> Iterator[_Transaction]:
        with self._database.transaction() as cursor:
            yield (transaction := _Transaction(cursor))
        for topic in transaction.topics:
            self.hub.publish(topic)
        for run in transaction.runs:
            if submit := self._submit:
                submit(run)

    def publish(self, topic: str, news: bytes) -> None:
        self.hub.publish(topic, news)

    def compact(self) -> None:
        self._database.shrink()

    def claim(self) -> None:
        self._locks = Locks(self._database.path.with_suffix(".lock"))
        if not self._locks.try_exclusive("serve"):
            message = f"another process serves {self._database.path}"
            raise HomeError("server_running", message, "Several can share PostgreSQL: --database.")

    async def hand_out(self, submit: Submit, limits: Limits) -> None:
        self._submit = submit
        try:
            for (run,) in self.query("SELECT key FROM runs WHERE ended IS NULL AND wakes > rested"):
                submit(run)
            await asyncio.Future()
        finally:
            self._submit = None

    def close(self) -> None:
        self._database.close()
        if self._locks:
            self._locks.close()


def _schema() -> str:
    triggers = (
        f"CREATE TRIGGER {name} {event} BEGIN {sql}; END" for name, event, sql in counting()
    )
    return "; ".join((SCHEMA, *triggers))


def _create(path: Path, first_row: FirstRow) -> None:
    """It appears whole, by a link that only one of several processes can make."""
    draft = path.with_name(f"new-server-{secrets.token_hex(8)}.db")
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            database.create(draft, _schema())
            with contextlib.closing(database.Database(draft, database.Fuse())) as made:
                made.commit([[("INSERT INTO server VALUES (?, ?, ?)", first_row())]])
            with contextlib.suppress(FileExistsError):
                os.link(draft, path)
        finally:
            draft.unlink(missing_ok=True)
        keys.sync(path.parent)
    except (OSError, apsw.Error) as error:
        hint = "Check its permissions and free space, or set PLUGBAY_HOME."
        raise HomeError("home_unusable", f"cannot create {path}: {error}", hint) from error
