"""A SQLite file whose commits are durable, and which closes to writes when one fails."""

import contextlib
import itertools
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NoReturn, Self

import apsw

from plugbay.errors import JournalError
from plugbay.flow.waits import Write
from plugbay.home import forks

FORMAT = 1
_APPLICATION_ID = 0x504C4259  # "PLBY"
_MERGED_ROWS = 64
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.0001, 0.002
_RESTORE = "Restore the home from a backup. Plugbay never recreates a damaged file."


class Mergeable(str):
    """A statement that changes one row, with a form that changes many: `merged` has `{rows}`.

    Each statement gives up the GIL and must win it back, which under load costs more than the SQL.
    """

    _merged: str
    _forms: dict[int, str]

    def __new__(cls, sql: str, merged: str) -> Self:
        statement = super().__new__(cls, sql)
        statement._merged, statement._forms = merged, {1: sql}
        return statement

    def for_rows(self, count: int) -> str:
        if count not in self._forms:
            row = f"({','.join('?' * self.count('?'))})"
            self._forms[count] = self._merged.format(rows=",".join([row] * count))
        return self._forms[count]


class Fuse:
    """Shared by a home's databases: one failed commit closes them all."""

    def __init__(self) -> None:
        self.cause = ""

    def check(self) -> None:
        if self.cause:
            self.blow(self.cause)

    def blow(self, cause: str) -> NoReturn:
        self.cause = self.cause or cause
        raise JournalError(
            "journal_closed",
            f"a commit failed ({self.cause}), so no call is dispatched",
            "Fix the cause and open the host again. Every receipt already returned is safe.",
        )

    @contextlib.contextmanager
    def guarding(self) -> Iterator[None]:
        """For writing the journal's other files."""
        self.check()
        try:
            yield
        except OSError as error:
            self.blow(str(error))


def create(path: Path, schema: str) -> None:
    path.touch(0o600)  # SQLite gives its other files the same mode.
    with contextlib.closing(apsw.Connection(str(path))) as connection:
        connection.execute(
            f"""PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; BEGIN;
            PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {FORMAT};
            {schema}; COMMIT"""
        ).fetchall()


class Database:
    def __init__(self, path: Path, fuse: Fuse) -> None:
        forks.check(path)
        self.path = path
        self.fuse = fuse
        self.write_lock = threading.Lock()
        self._readers: list[apsw.Connection] = []
        self._lent: set[apsw.Connection] = set()
        self._closed = False
        with self._reporting_damage():
            self._writer = self._connect()
            try:
                self._check_format()
            except BaseException:
                self._writer.close()
                raise
        self._writer.set_busy_handler(None)
        self._cursor = self._writer.cursor()
        forks.open_databases.add(self)

    def commit(self, writes: Sequence[Write]) -> list[bool]:
        """Apply `writes` in one transaction, and say of each whether it took effect.

        Another process's lock is never a failure, however long it is held.
        """
        pause = _FIRST_PAUSE_S
        while True:
            with self.write_lock:
                if (results := self._attempt(writes)) is not None:
                    return results
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_S)

    @contextlib.contextmanager
    def transaction(self) -> Iterator[apsw.Cursor]:
        """For writes that depend on reads. No other writer gets in before it ends."""
        with self.write_lock:
            self.fuse.check()
            try:
                self._writer.set_busy_handler(_keep_waiting)
                yield self._cursor.execute("BEGIN IMMEDIATE")
                self._cursor.execute("COMMIT")
            except apsw.Error as error:
                self.fuse.blow(f"{self.path.name}: {error}")
            finally:
                self._roll_back()
                if not self._closed:
                    self._writer.set_busy_handler(None)

    def try_commit(self, writes: Sequence[Write]) -> list[bool] | None:
        """None if it would have to wait for another writer."""
        if not self.write_lock.acquire(blocking=False):
            return None
        try:
            return self._attempt(writes)
        finally:
            self.write_lock.release()

    def query(self, sql: str, /, *parameters: Any, **named: Any) -> list[Any]:
        """Read what is committed. It works after `close` too: a receipt outlives its host."""
        with self.reading() as connection:
            return connection.execute(sql, named or parameters).fetchall()

    @contextlib.contextmanager
    def reading(self) -> Iterator[apsw.Connection]:
        with self._reporting_damage():
            try:
                connection = self._readers.pop()
            except IndexError:
                connection = self._connect()
                # Any commit empties it, so a larger one only keeps a scan's pages in each reader.
                connection.pragma("cache_size", -256)
            self._lent.add(connection)
            try:
                yield connection
            finally:
                self._lent.remove(connection)
                if self._closed:
                    connection.close()
                else:
                    self._readers.append(connection)

    def erase(self, writes: Sequence[Write]) -> list[bool]:
        """Commit, overwriting what is deleted."""
        self._pragma("secure_delete = ON")
        try:
            return self.commit(writes)
        finally:
            self._pragma("secure_delete = OFF")

    def shrink(self) -> None:
        """Give free pages back, and empty the log, which holds old copies of pages."""
        with self.reading() as connection:
            while connection.pragma("freelist_count"):
                connection.execute("PRAGMA incremental_vacuum(2000)").fetchall()
            connection.set_busy_timeout(2000)  # Writers wait meanwhile, so not for ever.
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
            connection.set_busy_handler(_keep_waiting)

    def drop_in_fork(self) -> bool:
        """False if a reader was in use, by a thread that the fork does not have."""
        if self._lent:
            return False
        self._writer.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
        self.close()
        return True

    def close(self) -> None:
        with self.write_lock:
            forks.open_databases.discard(self)
            self._closed = True
            while self._readers:
                self._readers.pop().close()
            self._writer.close()

    def _pragma(self, statement: str) -> None:
        with self.write_lock, self._reporting_damage():
            self._cursor.execute(f"PRAGMA {statement}").fetchall()

    def _attempt(self, writes: Sequence[Write]) -> list[bool] | None:
        self.fuse.check()
        try:
            return self._transact(writes)
        except apsw.BusyError:
            return None
        except apsw.Error as error:
            self.fuse.blow(f"{self.path.name}: {error}")
        finally:
            self._roll_back()

    def _roll_back(self) -> None:
        if not self._closed and self._writer.in_transaction:
            with contextlib.suppress(apsw.Error):
                self._cursor.execute("ROLLBACK")

    def _transact(self, writes: Sequence[Write]) -> list[bool]:
        if len(writes) == 1 and len(writes[0]) == 1:
            self._cursor.execute(*writes[0][0])
            return [self._writer.changes() > 0]
        self._cursor.execute("BEGIN IMMEDIATE")
        if self._apply_in_bulk(writes):
            results = [True] * len(writes)
        else:
            self._cursor.execute("ROLLBACK; BEGIN IMMEDIATE")
            results = list(map(self._apply, writes))
        self._cursor.execute("COMMIT")
        return results

    def _apply(self, write: Write) -> bool:
        self._cursor.execute(*write[0])
        if not self._writer.changes():
            return False
        for statement in write[1:]:
            self._cursor.execute(*statement)
        return True

    def _apply_in_bulk(self, writes: Sequence[Write]) -> bool:
        """False if any write did not take effect, as there is then no telling which."""
        groups: dict[Mergeable, list[tuple[Any, ...]]] = {}
        for write in writes:
            sql, row = write[0]
            if len(write) == 1 and isinstance(sql, Mergeable):
                groups.setdefault(sql, []).append(row)
            elif not self._apply(write):
                return False
        for sql, rows in groups.items():
            for start in range(0, len(rows), _MERGED_ROWS):
                some = rows[start : start + _MERGED_ROWS]
                self._cursor.execute(sql.for_rows(len(some)), list(itertools.chain(*some)))
                if self._writer.changes() != len(some):
                    return False
        return True

    def _connect(self) -> apsw.Connection:
        connection = apsw.Connection(
            str(self.path), flags=apsw.SQLITE_OPEN_READWRITE, statementcachesize=256
        )
        connection.set_busy_handler(_keep_waiting)
        connection.execute(
            """PRAGMA synchronous = FULL; PRAGMA temp_store = MEMORY;
            PRAGMA fullfsync = ON; PRAGMA journal_size_limit = 16777216"""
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
            if isinstance(error, apsw.CantOpenError) and self.path.exists():
                hint = "Check its owner and mode, and the limit on open files (ulimit -n)."
                raise JournalError("journal_unavailable", f"{self.path}: {error}", hint) from error
            problem = error if self.path.exists() else "the file is missing"
            raise JournalError("journal_damaged", f"{self.path}: {problem}", _RESTORE) from error


def _keep_waiting(attempts: int) -> bool:
    time.sleep(_LONGEST_PAUSE_S)
    return True
