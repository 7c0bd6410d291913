"""What the server needs of a database and of a job queue."""

from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager
from typing import Any, Protocol

from plugbay.server.hub import Hub
from plugbay.server.limits import Limits

Submit = Callable[[str], Future[None]]  # Has this process work on the run with that key.
FirstRow = Callable[[], tuple[Any, ...]]  # Of the table `server`, when a database is made.


class Reader(Protocol):
    def query(self, sql: str, *values: Any) -> list[Any]: ...


class Transaction(Reader, Protocol):
    def write(self, sql: str, *values: Any) -> None:
        """It takes effect before the next query, which may be where it fails."""

    def notify(self, topic: str) -> None:
        """Every process hears of it, if and when this commits."""

    def enqueue(self, run: str) -> None:
        """Some process works on it, if and when this commits."""


class Engine(Reader, Protocol):
    """Its methods block, and raise `JournalError` if the database fails."""

    hub: Hub
    is_embedded: bool  # A small read is then quicker than a move to another thread.

    def transaction(self, account: str | None) -> AbstractContextManager[Transaction]:
        """An account's transactions run one after another, so each may write what it reads."""

    def publish(self, topic: str, news: bytes) -> None: ...

    def compact(self) -> None:
        """After an erasure."""

    def claim(self) -> None:
        """Before serving. Raises if another process's serving rules that out."""

    async def hand_out(self, submit: Submit, limits: Limits) -> None:
        """Until it is cancelled, including what a dead process left unfinished."""

    def close(self) -> None: ...
