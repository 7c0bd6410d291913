"""Accounts, tokens and credits. All the server's SQL is here, and none of it is SQLite's alone."""

import contextlib
import hashlib
import os
import re
import secrets
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import apsw

from plugbay.errors import HomeError, JournalError, PlugbayError
from plugbay.home import database, keys
from plugbay.models import Usage

FORMAT = 1
_NAME = re.compile(r"\w[\w.@+-]{0,127}")
_SCHEMA = f"""
CREATE TABLE server (format INTEGER NOT NULL);
INSERT INTO server VALUES ({FORMAT});
CREATE TABLE organisations (name TEXT PRIMARY KEY);
CREATE TABLE accounts (
    name TEXT PRIMARY KEY,
    organisation TEXT NOT NULL REFERENCES organisations,
    balance BIGINT NOT NULL
);
CREATE TABLE tokens (
    id TEXT PRIMARY KEY,
    account TEXT NOT NULL REFERENCES accounts,
    created TEXT NOT NULL,
    revoked TEXT,
    hash TEXT NOT NULL UNIQUE
);
CREATE TABLE model_calls (
    account TEXT NOT NULL REFERENCES accounts,
    id TEXT NOT NULL,
    started TEXT NOT NULL,
    PRIMARY KEY (account, id)
);
CREATE TABLE ledger (
    account TEXT NOT NULL REFERENCES accounts,
    kind TEXT NOT NULL,
    id TEXT NOT NULL,
    created TEXT NOT NULL,
    amount BIGINT NOT NULL,
    model TEXT,
    input_tokens BIGINT,
    output_tokens BIGINT,
    estimated BOOLEAN NOT NULL,
    PRIMARY KEY (account, kind, id)
)"""


class Account(NamedTuple):
    name: str
    organisation: str
    balance: int


class Token(NamedTuple):
    id: str
    account: str
    created: str
    revoked: str | None


class Entry(NamedTuple):
    """A `credit` from an administrator, or the `charge` for the model call `id`."""

    account: str
    kind: str
    id: str
    created: str
    amount: int
    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    estimated: bool = False


class Charge(NamedTuple):
    usage: Usage
    estimated: bool
    credits: int


class Store:
    """Every method blocks. Threads may share a store, and processes its file."""

    def __init__(self, home: Path, *, create: bool = False) -> None:
        path = home / "server.db"
        if not path.exists():
            if not create:
                hint = "Check --home and PLUGBAY_HOME, or run `plugbay admin account add NAME`."
                raise HomeError("home_unusable", f"there is no server in {home}", hint)
            _create(path)
        self._database = database.Database(path, database.Fuse())
        [(found,)] = self._database.query("SELECT format FROM server")
        if found != FORMAT:
            self.close()
            message = f"{path} has format {found}, and this Plugbay reads format {FORMAT}"
            raise JournalError("newer_format", message, "Upgrade Plugbay.")

    def add_account(self, name: str, organisation: str) -> Account:
        for each in (name, organisation):
            if not _NAME.fullmatch(each):
                hint = "Use up to 128 letters, digits and the signs _ . @ + -"
                raise PlugbayError("invalid_option", f"{each!a} cannot be a name", hint)
        found = """INSERT INTO organisations SELECT ?
            WHERE NOT EXISTS (SELECT 1 FROM accounts WHERE name = ?) ON CONFLICT DO NOTHING"""
        join = "INSERT INTO accounts VALUES (?, ?, 0) ON CONFLICT DO NOTHING"
        _, added = self._database.commit(
            [[(found, (organisation, name))], [(join, (name, organisation))]]
        )
        if not added:
            raise PlugbayError("account_exists", f"there is already an account called {name}")
        return Account(name, organisation, 0)

    def account(self, name: str) -> Account:
        sql = "SELECT name, organisation, balance FROM accounts WHERE name = ?"
        if not _NAME.fullmatch(name) or not (rows := self._database.query(sql, name)):
            hint = "`plugbay admin account list` shows the accounts."
            raise PlugbayError("unknown_account", f"there is no account called {name!r}", hint)
        return Account(*rows[0])

    def accounts(self) -> list[Account]:
        sql = "SELECT name, organisation, balance FROM accounts ORDER BY name"
        return [Account(*row) for row in self._database.query(sql)]

    def new_token(self, account: str) -> tuple[str, str]:
        """Its id, and the token, which cannot be read again."""
        token_id = secrets.token_hex(6)
        token = f"pb_{token_id}_{secrets.token_urlsafe(32)}"
        row = token_id, self.account(account).name, _now(), _hash(token)
        self._change("INSERT INTO tokens VALUES (?, ?, ?, NULL, ?)", *row)
        return token_id, token

    def tokens(self, account: str | None = None) -> list[Token]:
        where, values = self._only(account)
        sql = f"SELECT id, account, created, revoked FROM tokens {where} ORDER BY created, id"
        return [Token(*row) for row in self._database.query(sql, *values)]

    def revoke(self, token_id: str) -> None:
        sql = "UPDATE tokens SET revoked = COALESCE(revoked, ?) WHERE id = ?"
        if not token_id.isascii() or not self._change(sql, _now(), token_id):
            hint = "`plugbay admin token list` shows the ids."
            raise PlugbayError("unknown_token", "no token has that id", hint)

    def holder(self, token: str) -> Account | None:
        sql = """SELECT name, organisation, balance FROM accounts JOIN tokens ON account = name
            WHERE hash = ? AND revoked IS NULL"""
        rows = self._database.query(sql, _hash(token))
        return Account(*rows[0]) if rows else None

    def credit(self, account: str, amount: int) -> Account:
        name = self.account(account).name
        self._enter(Entry(name, "credit", secrets.token_hex(8), _now(), amount))
        return self.account(name)

    def claim(self, account: str, call_id: str) -> bool:
        """True once for each id, whatever becomes of its call."""
        sql = "INSERT INTO model_calls VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
        return self._change(sql, account, call_id, _now())

    def charge(self, account: str, call_id: str, model: str, charge: Charge) -> None:
        usage, estimated, credits = charge
        self._enter(Entry(account, "charge", call_id, _now(), -credits, model, *usage, estimated))

    def ledger(self, account: str | None = None) -> list[Entry]:
        where, values = self._only(account)
        sql = f"SELECT {', '.join(Entry._fields)} FROM ledger {where} ORDER BY created, id"
        rows = self._database.query(sql, *values)
        return [Entry._make([*row, bool(estimated)]) for *row, estimated in rows]

    def close(self) -> None:
        self._database.close()

    def _enter(self, entry: Entry) -> None:
        record = "INSERT INTO ledger VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
        adjust = "UPDATE accounts SET balance = balance + ? WHERE name = ?"
        self._database.commit([[(record, tuple(entry)), (adjust, (entry.amount, entry.account))]])

    def _change(self, sql: str, *values: object) -> bool:
        [changed] = self._database.commit([[(sql, values)]])
        return changed

    def _only(self, account: str | None) -> tuple[str, tuple[str, ...]]:
        return ("", ()) if account is None else ("WHERE account = ?", (self.account(account).name,))


def _create(path: Path) -> None:
    """It appears whole, by a link that only one of several processes can make."""
    draft = path.with_name(f"new-server-{secrets.token_hex(8)}.db")
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            database.create(draft, _SCHEMA)
            with contextlib.suppress(FileExistsError):
                os.link(draft, path)
        finally:
            draft.unlink(missing_ok=True)
        keys.sync(path.parent)
    except (OSError, apsw.Error) as error:
        hint = "Check its permissions and free space, or set PLUGBAY_HOME."
        raise HomeError("home_unusable", f"cannot create {path}: {error}", hint) from error


def _hash(token: str) -> str:
    """A token has 256 random bits, so a slow or salted hash would add nothing."""
    return hashlib.sha256(token.encode()).hexdigest()


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")
