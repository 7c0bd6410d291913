"""Conversations as they are stored: a numbered, sealed row of entries for each commit."""

import time
from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple

import orjson

from plugbay.calls import moment
from plugbay.errors import JournalError, PlugbayError
from plugbay.home.database import Database
from plugbay.journal.scopes import Scope

Entry = dict[str, Any]

_APPEND = """INSERT OR IGNORE INTO transcripts SELECT ?1, ?2, ?3, ?4, ?5
    WHERE ?2 = 0 OR EXISTS (SELECT 1 FROM transcripts WHERE conversation = ?1 AND seq = ?2 - 1)"""


class Listed(NamedTuple):
    id: str
    title: str
    time: datetime  # of its last commit


class Transcript:
    def __init__(self, scope: Scope, conversation: str) -> None:
        self._scope = scope
        self._id = conversation
        self._key = scope.sealer.digest(f"conversation {conversation}")
        self._next, self._last = 0, b""

    def is_stale(self) -> bool:
        """Whether what was read or written so far is not all that is stored."""
        sql = "SELECT sealed FROM transcripts WHERE conversation = ? ORDER BY seq DESC LIMIT 1"
        return self._scope.database.query(sql, self._key) != [(self._last,)] * bool(self._next)

    def uid(self) -> str:
        """Its first row's nonce, which no later conversation with its id has."""
        sql = (
            "SELECT hex(substr(sealed, 1, 12)) FROM transcripts WHERE conversation = ? AND seq = 0"
        )
        return "".join(uid for (uid,) in self._scope.database.query(sql, self._key))

    def read(self) -> Iterator[Entry]:
        sql = "SELECT sealed FROM transcripts WHERE conversation = ? ORDER BY seq"
        found = self._scope.database.query(sql, self._key)
        for seq, (sealed,) in enumerate(found):
            yield from unseal(self._scope, self._key, seq, sealed)["entries"]
        self._next, self._last = len(found), found[-1][0] if found else b""

    def append(self, entries: list[Entry]) -> None:
        scope, seq = self._scope, self._next
        content = orjson.dumps({"entries": entries} | ({} if seq else {"id": self._id}))
        sealed = scope.sealer.seal(content, _place(self._key, seq))
        row = self._key, seq, scope.account, time.time_ns() // 1000, sealed
        if not scope.database.commit([[(_APPEND, row)]])[0]:
            raise PlugbayError("unknown_conversation", f"{self._id} was pruned while it ran")
        self._next, self._last = seq + 1, sealed

    def erase(self) -> bool:
        sql = "DELETE FROM transcripts WHERE conversation = ?"
        [existed] = self._scope.database.erase([[(sql, (self._key,))]])
        self._scope.database.shrink()
        return existed


def unseal(scope: Scope, key: bytes, seq: int, sealed: bytes) -> Entry:
    return dict(orjson.loads(scope.sealer.open(sealed, _place(key, seq))))


def listed(scope: Scope, limit: int) -> Iterator[Listed]:
    """The most recently begun first."""
    sql = """SELECT conversation, sealed, (SELECT at FROM transcripts
            WHERE conversation = first.conversation ORDER BY seq DESC LIMIT 1)
        FROM transcripts AS first WHERE seq = 0 AND account = ? ORDER BY at DESC LIMIT ?"""
    for key, sealed, at in scope.database.query(sql, scope.account, limit):
        row = unseal(scope, key, 0, sealed)
        yield Listed(row["id"], row["entries"][0]["message"]["text"][:80], moment(at))


def check(scope: Scope, key: bytes) -> None:
    """Each row must open at the number of its place in the order, so a gap shows too."""
    sql = "SELECT sealed, account FROM transcripts WHERE conversation = ? ORDER BY seq"
    for seq, (sealed, account) in enumerate(scope.database.query(sql, key)):
        if account != scope.account:
            raise JournalError("journal_damaged", f"the conversation {key.hex()} was altered")
        unseal(scope, key, seq, sealed)


def prune(database: Database, before: datetime, account: str | None) -> None:
    sql = """DELETE FROM transcripts WHERE conversation IN (SELECT conversation FROM transcripts
        WHERE account = coalesce(?, account) GROUP BY conversation HAVING max(at) < ?)"""
    database.erase([[(sql, (account, before.timestamp() * 1e6))]])


def _place(key: bytes, seq: int) -> str:
    return f"conversation\n{key.hex()}\n{seq}"
