"""Accounts, their roles and their tokens."""

import re
import secrets
from collections.abc import Collection
from typing import Any, NamedTuple

from plugbay.errors import PlugbayError
from plugbay.server import allowed, audit, devices
from plugbay.server.engine import Reader
from plugbay.server.refusals import RequestError
from plugbay.server.schema import OPEN
from plugbay.server.store import Store, now
from plugbay.server.tokens import hashed, new_secret
from plugbay_abi.limits import MIB

ROLES = "admin", "approver"
_NAME = re.compile(r"\w[\w.@+-]{0,127}")
_COLUMNS = "name, organisation, balance, roles"


class Account(NamedTuple):
    name: str
    organisation: str
    balance: int
    roles: list[str]


class Token(NamedTuple):
    id: str
    account: str
    created: str
    revoked: str | None


def add(
    store: Store, name: str, organisation: str | None = None, roles: Collection[str] = ()
) -> Account:
    """With no organisation it gets one of its own, every role in it, and every package."""
    is_alone, organisation = organisation is None, name if organisation is None else organisation
    for each in (name, organisation):
        if not _NAME.fullmatch(each):
            hint = "Use up to 128 letters, digits and the signs _ . @ + -"
            raise PlugbayError("invalid_option", f"{each!a} cannot be a name", hint)
    account = Account(name, organisation, 0, sorted(ROLES if is_alone else set(roles)))
    with store.transaction(None) as tx:
        sql = "INSERT INTO organisations (name) VALUES (?) ON CONFLICT DO NOTHING RETURNING 1"
        is_new = tx.query(sql, organisation)
        sql = "INSERT INTO accounts VALUES (?, ?, 0, ?, 0) ON CONFLICT DO NOTHING RETURNING 1"
        if not tx.query(sql, name, organisation, " ".join(account.roles)):
            raise PlugbayError("account_exists", f"there is already an account called {name}")
        if is_alone and not is_new:
            message = f"there is already an organisation called {name}"
            raise PlugbayError("account_exists", message, f"To join it, pass --org {name}.")
        audit.record(store, tx, name, "account.added", roles=account.roles)
    if is_alone:
        allowed.change(store, organisation, [allowed.EVERY], [])
    return account


def find(reader: Reader, name: str) -> Account:
    sql = f"SELECT {_COLUMNS} FROM accounts WHERE name = ?"
    if not _NAME.fullmatch(name) or not (rows := reader.query(sql, name)):
        hint = "`plugbay admin account list` shows the accounts."
        raise PlugbayError("unknown_account", f"there is no account called {name!r}", hint)
    return _account(*rows[0])


def every(store: Store) -> list[Account]:
    return [_account(*row) for row in store.query(f"SELECT {_COLUMNS} FROM accounts ORDER BY name")]


def set_roles(store: Store, name: str, roles: Collection[str]) -> Account:
    account = find(store, name)._replace(roles=sorted(set(roles)))
    with store.transaction(name) as tx:
        tx.write("UPDATE accounts SET roles = ? WHERE name = ?", " ".join(account.roles), name)
        audit.record(store, tx, name, "account.roles", roles=account.roles)
    return account


def new_token(store: Store, name: str) -> tuple[str, str]:
    """Its id, and the token, which cannot be read again."""
    token_id = secrets.token_hex(6)
    token = new_secret(store, f"pb_{token_id}")
    with store.transaction(find(store, name).name) as tx:
        row = token_id, name, now(), hashed(token)
        tx.write("INSERT INTO tokens VALUES (?, ?, ?, NULL, ?)", *row)
        audit.record(store, tx, name, "token.made", token=token_id)
    return token_id, token


def tokens(store: Store, name: str | None = None) -> list[Token]:
    where, values = only(store, name)
    sql = f"SELECT id, account, created, revoked FROM tokens {where} ORDER BY created, id"
    return [Token(*row) for row in store.query(sql, *values)]


def revoke(store: Store, token_id: str) -> None:
    """And with it the devices that it enrolled and, at the next sweep, the calls that it made."""
    sql = "SELECT account FROM tokens WHERE id = ?"
    if not token_id.isalnum() or not (found := store.query(sql, token_id)):
        hint = "`plugbay admin token list` shows the ids."
        raise PlugbayError("unknown_token", "no token has that id", hint)
    with store.transaction(name := found[0][0]) as tx:
        tx.write("UPDATE tokens SET revoked = COALESCE(revoked, ?) WHERE id = ?", now(), token_id)
        sql = f"UPDATE calls SET deadline = ? WHERE account = ? AND {OPEN} AND token = ?"
        tx.write(sql, now(), name, token_id)
        audit.record(store, tx, name, "token.revoked", token=token_id)
        sql = "SELECT id FROM devices WHERE account = ? AND token = ? AND removed IS NULL"
        for (device,) in tx.query(sql, name, token_id):
            devices.remove(store, tx, name, device)


def holder(reader: Reader, token: str) -> tuple[Account, str] | None:
    """With the token's id."""
    sql = f"""SELECT id, {_COLUMNS} FROM accounts JOIN tokens ON account = name
        WHERE hash = ? AND revoked IS NULL"""
    rows = reader.query(sql, hashed(token))
    return (_account(*rows[0][1:]), rows[0][0]) if rows else None


def is_valid(reader: Reader, token_id: str) -> bool:
    return bool(reader.query("SELECT 1 FROM tokens WHERE id = ? AND revoked IS NULL", token_id))


def check_room(reader: Reader, name: str, most_mb: int, more: int = 0) -> None:
    """In the transaction that has just stored something, or else with its size as `more`."""
    if reader.query("SELECT used FROM accounts WHERE name = ?", name)[0][0] + more > most_mb * MIB:
        hint = "Erase a conversation, or ask the server's operator to prune."
        raise RequestError("storage_full", f"the account may store {most_mb:,} MiB", hint)


def only(reader: Reader, name: str | None) -> tuple[str, tuple[Any, ...]]:
    return ("", ()) if name is None else ("WHERE account = ?", (find(reader, name).name,))


def _account(name: str, organisation: str, balance: int, roles: str) -> Account:
    return Account(name, organisation, balance, roles.split())
