"""A SQLite file whose commits are durable, and which closes to writes when one fails."""

import contextlib
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import apsw

from plugbay.errors import JournalError
from plugbay.flow.waits import Write

FORMAT = 1
_APPLICATION_ID = 0x504C4259  # "PLBY"
_RESTORE = "Restore the home from a backup. Plugbay never recreates a damaged file."


class Fuse:
    """Shared by a home's databases: one failed commit closes them all."""

    def __init__(self) -> None:
        self.cause = ""

    def check(self) -> None:
        if self.cause:
            raise JournalError(
                "journal_closed",
                f"a commit failed ({self.cause}), so no call is dispatched",
                "Fix the cause and open the host again. Every receipt already returned is safe.",
            )


def create(path: Path, schema: str) -> None:
    with contextlib.closing(apsw.Connection(str(path))) as connection:
        connection.execute(
            f"""PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; BEGIN;
            PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {FORMAT};
            {schema}; COMMIT"""
        ).fetchall()


class Database:
    def __init__(self, path: Path, fuse: Fuse) -> None:
        self.path = path
        self._fuse = fuse
        self._lock = threading.Lock()
        self._readers: list[apsw.Connection] = []
        self._closed = False
        with self._reporting_damage():
            self._writer = self._connect()
            try:
                self._check_format()
            except BaseException:
                self._writer.close()
                raise
        self._cursor = self._writer.cursor()

    def commit(self, writes: Sequence[Write]) -> list[bool]:
        """Apply `writes` in one transaction, and say of each whether it took effect."""
        with self._lock:
            self._fuse.check()
            try:
                return self._transact(writes)
            except apsw.Error as error:
                self._fuse.cause = f"{self.path.name}: {error}"
                self._fuse.check()
                raise
            finally:
                if not self._closed and self._writer.in_transaction:
                    with contextlib.suppress(apsw.Error):
                        self._cursor.execute("ROLLBACK")

    def query(self, sql: str, *parameters: Any) -> list[Any]:
        """Read what is committed. It works after `close` too: a receipt outlives its host."""
        with self.reading() as connection:
            return connection.execute(sql, parameters).fetchall()

    @contextlib.contextmanager
    def reading(self) -> Iterator[apsw.Connection]:
        with self._reporting_damage():
            try:
                connection = self._readers.pop()
            except IndexError:
                connection = self._connect()
            try:
                yield connection
            finally:
                if self._closed:
                    connection.close()
                else:
                    self._readers.append(connection)

    def pragma(self, statement: str) -> None:
        with self._lock, self._reporting_damage():
            self._cursor.execute(f"PRAGMA {statement}").fetchall()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            while self._readers:
                self._readers.pop().close()
            self._writer.close()

    def _transact(self, writes: Sequence[Write]) -> list[bool]:
        execute, changes = self._cursor.execute, self._writer.changes
        if len(writes) == 1 and len(writes[0]) == 1:
            execute(*writes[0][0])
            return [changes() > 0]
        execute("BEGIN IMMEDIATE")
        results = []
        for first, *rest in writes:
            execute(*first)
            results.append(changes() > 0)
            if results[-1]:
                for statement in rest:
                    execute(*statement)
        execute("COMMIT")
        return results

    def _connect(self) -> apsw.Connection:
        connection = apsw.Connection(str(self.path), flags=apsw.SQLITE_OPEN_READWRITE)
        connection.set_busy_handler(_keep_waiting)
        connection.execute(
            "PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 16777216"
        ).fetchall()
        return connection

    def _check_format(self) -> None:
        if self._writer.pragma("application_id") != _APPLICATION_ID:
            message = f"{self.path} is empty or not a Plugbay database"
            raise JournalError("journal_damaged", message, _RESTORE)
        if (found := self._writer.pragma("user_version")) != FORMAT:
            message = f"{self.path} has format {found}, and this Plugbay reads format {FORMAT}"
            raise JournalError("newer_format", message, "Upgrade Plugbay.")

    @contextlib.contextmanager
    def _reporting_damage(self) -> Iterator[None]:
        try:
            yield
        except (apsw.FullError, apsw.IOError, apsw.ReadOnlyError) as error:
            hint = "Check that the disk has room and that the home is writable."
            raise JournalError("journal_unavailable", f"{self.path}: {error}", hint) from error
        except apsw.Error as error:
            problem = error if self.path.exists() else "the file is missing"
            raise JournalError("journal_damaged", f"{self.path}: {problem}", _RESTORE) from error


def _keep_waiting(attempts: int) -> bool:
    """Another process's lock is never a failure, however long it is held."""
    time.sleep(min(0.0001 * (attempts + 1), 0.002))
    return True
