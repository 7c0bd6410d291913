"""The shared engine: PostgreSQL has the state and the news, and Procrastinate the work."""

import asyncio
import base64
import contextlib
import functools
import logging
import threading
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

import procrastinate
import psycopg
import psycopg_pool
from procrastinate.exceptions import ProcrastinateException
from procrastinate.schema import SchemaManager

from plugbay.errors import HomeError, JournalError, PlugbayError
from plugbay.server.engine import FirstRow, Submit
from plugbay.server.hub import Hub
from plugbay.server.limits import Limits
from plugbay.server.schema import SCHEMA, counting

_POLL_S = 0.25  # Procrastinate can miss a job that arrives while it looks for one.
_CHANNEL, _TASK = "plugbay", "advance"
_CONNECTIONS, _WAIT_S = 16, 10
_JOBS = 100_000  # The worker's own threads set the limit, and share themselves out by account.
_SETTINGS = {"connect_timeout": 10, "keepalives_idle": 10, "tcp_user_timeout": 30_000}
_TRIGGER = """CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql
    AS $$ BEGIN {sql}; RETURN NULL; END $$;
    CREATE TRIGGER {name} {event} FOR EACH ROW EXECUTE FUNCTION {name}()"""
_log = logging.getLogger("plugbay.server")


class _Transaction:
    """Writes wait, and share a round trip with the next query or with the commit."""

    def __init__(self, connection: psycopg.Connection[Any], jobs: procrastinate.App) -> None:
        self._connection = connection
        self._jobs = jobs
        self._unsent: list[tuple[str, tuple[Any, ...]]] = []

    def query(self, sql: str, *values: Any) -> list[Any]:
        self.write(sql, *values)
        return self.send()

    def write(self, sql: str, *values: Any) -> None:
        self._unsent.append((sql, values))

    def send(self) -> list[Any]:
        """The rows of the last statement."""
        unsent, self._unsent = self._unsent, []
        if len(unsent) < 2:
            return _query(self._connection, *unsent[0]) if unsent else []
        with self._connection.pipeline():
            cursors = [_execute(self._connection, *each) for each in unsent]
        return _rows(cursors[-1])

    def notify(self, topic: str) -> None:
        self.write("SELECT pg_notify(?, ?)", _CHANNEL, f" {topic}")

    def enqueue(self, run: str) -> None:
        self.send()
        self._jobs.configure_task(_TASK, connection=self._connection).defer(run=run)


class Postgres:
    is_embedded = False

    def __init__(self, url: str, first_row: FirstRow | None) -> None:
        self.hub = Hub()
        self._url = url
        self._turns: dict[str, threading.Lock] = {}
        self._jobs = procrastinate.App(connector=procrastinate.SyncPsycopgConnector())
        self._jobs.task(name=_TASK)(lambda run: None)  # Only so that it can be deferred.
        try:
            psycopg.conninfo.conninfo_to_dict(url)
        except psycopg.Error:  # Its message would quote the password.
            hint = "Write postgresql://USER:PASSWORD@HOST/NAME."
            raise HomeError("home_unusable", "that is not a PostgreSQL URL", hint) from None
        with _reporting(), psycopg.connect(url, **_SETTINGS) as connection:  # type: ignore[arg-type]
            _prepare(connection, first_row)
        self._pool = psycopg_pool.ConnectionPool(
            url,
            kwargs=_SETTINGS | {"autocommit": True},
            min_size=1,
            max_size=_CONNECTIONS,
            configure=_configure,
            timeout=_WAIT_S,
            open=True,
        )

    def query(self, sql: str, *values: Any) -> list[Any]:
        with self._connection() as connection:
            return _query(connection, sql, values)

    @contextlib.contextmanager
    def transaction(self, account: str | None) -> Iterator[_Transaction]:
        """The pool rolls back a connection that is given back after an error."""
        with self._turn(account), self._connection() as connection:
            (transaction := _Transaction(connection, self._jobs)).write("BEGIN")
            if account:
                transaction.write(
                    "SELECT 1 FROM accounts WHERE name = ? FOR NO KEY UPDATE", account
                )
            yield transaction
            transaction.write("COMMIT")
            transaction.send()

    def publish(self, topic: str, news: bytes) -> None:
        self.query("SELECT pg_notify(?, ?)", _CHANNEL, f"{base64.b64encode(news).decode()} {topic}")

    def compact(self) -> None:
        """Autovacuum does it."""

    def claim(self) -> None:
        """Any number may serve."""

    async def hand_out(self, submit: Submit, limits: Limits) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(_for_ever(self._listen))
            group.create_task(_for_ever(functools.partial(self._work, submit, limits)))

    def close(self) -> None:
        self._pool.close()

    @contextlib.contextmanager
    def _turn(self, account: str | None) -> Iterator[None]:
        """Waiting here, and not for the row, keeps one account from holding every connection."""
        lock = self._turns.setdefault(account, threading.Lock()) if account else threading.Lock()
        if not lock.acquire(timeout=_WAIT_S):
            raise JournalError("journal_unavailable", f"the account {account} stays locked")
        try:
            yield
        finally:
            lock.release()

    @contextlib.contextmanager
    def _connection(self) -> Iterator[psycopg.Connection[Any]]:
        with _reporting():
            try:
                with self._pool.connection() as connection:
                    yield connection
            except psycopg.OperationalError:
                self._pool.check()  # After a restart of the database, the others are dead too.
                raise

    async def _listen(self) -> None:
        connect: Any = psycopg.AsyncConnection.connect
        async with await connect(self._url, autocommit=True, **_SETTINGS) as connection:
            await connection.execute(f"LISTEN {_CHANNEL}")
            self.hub.wake_all()  # For whatever was said while nobody listened.
            async for notice in connection.notifies():
                news, _, topic = notice.payload.partition(" ")
                self.hub.publish(topic, base64.b64decode(news))

    async def _work(self, submit: Submit, limits: Limits) -> None:
        async def advance(run: str) -> None:
            await asyncio.wrap_future(submit(run))

        connector = procrastinate.PsycopgConnector(conninfo=self._url, kwargs=_SETTINGS, min_size=2)
        app = procrastinate.App(connector=connector)
        app.task(name=_TASK, retry=procrastinate.RetryStrategy())(advance)
        async with app.open_async(), asyncio.TaskGroup() as group:
            rescuing = group.create_task(_rescue(app, limits.takeover_s))
            await app.run_worker_async(
                concurrency=_JOBS,
                delete_jobs="always",
                install_signal_handlers=False,
                fetch_job_polling_interval=_POLL_S,
                update_heartbeat_interval=limits.takeover_s / 5,
                stalled_worker_timeout=limits.takeover_s,
                shutdown_graceful_timeout=1,
            )
            rescuing.cancel()


async def _rescue(app: procrastinate.App, silence_s: int) -> None:
    while True:
        for job in await app.job_manager.get_stalled_jobs(seconds_since_heartbeat=silence_s):
            with contextlib.suppress(ProcrastinateException):  # Another process was quicker.
                await app.job_manager.retry_job(job)
        await asyncio.sleep(silence_s / 5)


async def _for_ever(work: Callable[[], Awaitable[None]]) -> None:
    task = asyncio.current_task()
    while task and not task.cancelling():
        try:
            await asyncio.create_task(work())  # type: ignore[arg-type]
        except* Exception as errors:
            _log.warning("the job queue or the news is starting again: %r", errors.exceptions[0])
        if not task.cancelling():
            await asyncio.sleep(1)


def _prepare(connection: psycopg.Connection[Any], first_row: FirstRow | None) -> None:
    """In one transaction, which only one of several processes is in."""
    connection.execute("SELECT pg_advisory_xact_lock(hashtext('plugbay schema'))")
    if _query(connection, "SELECT to_regclass('server')", ()) != [(None,)]:
        return
    if not first_row:
        hint = "Check --database and PLUGBAY_DATABASE, or run `plugbay admin account add NAME`."
        raise HomeError("home_unusable", "that database has no server in it", hint)
    schema = SCHEMA.replace("BLOB", "BYTEA").replace(" TEXT", ' TEXT COLLATE "C"')
    connection.execute(f"{schema}; {SchemaManager.get_schema()}".encode())
    for name, event, sql in counting():
        connection.execute(_TRIGGER.format(name=name, event=event, sql=sql).encode())
    # Sealed bytes do not compress, and trying costs more than storing them.
    connection.execute("ALTER TABLE chunks ALTER sealed SET STORAGE EXTERNAL")
    _query(connection, "INSERT INTO server VALUES (?, ?, ?)", first_row())


def _configure(connection: psycopg.Connection[Any]) -> None:
    """A process that freezes must not keep an account locked, and a commit must be durable."""
    connection.execute(
        """SET idle_in_transaction_session_timeout = '20s'; SET lock_timeout = '30s';
        SET default_transaction_isolation = 'read committed';
        SELECT set_config('synchronous_commit', 'on', false)
        WHERE current_setting('synchronous_commit') = 'off'"""
    )


def _query(connection: psycopg.Connection[Any], sql: str, values: tuple[Any, ...]) -> list[Any]:
    return _rows(_execute(connection, sql, values))


def _execute(
    connection: psycopg.Connection[Any], sql: str, values: tuple[Any, ...]
) -> psycopg.Cursor[Any]:
    return connection.execute(sql.replace("?", "%s").encode(), values, binary=True)


def _rows(cursor: psycopg.Cursor[Any]) -> list[Any]:
    return cursor.fetchall() if cursor.pgresult and cursor.pgresult.nfields else []


@contextlib.contextmanager
def _reporting() -> Iterator[None]:
    try:
        yield
    except psycopg.DataError:
        raise PlugbayError("invalid_request", "PostgreSQL cannot store one of its values") from None
    except (psycopg.Error, ProcrastinateException) as error:
        message = f"PostgreSQL: {str(error).partition(chr(10))[0]}"
        raise JournalError("journal_unavailable", message, "Check the database.") from error
