"""Enrolled devices, and the packages that they have announced."""

import functools
import secrets
from typing import Any, NamedTuple

from plugbay.loop.catalogue import Catalogue
from plugbay.server import audit
from plugbay.server.engine import Reader, Transaction
from plugbay.server.keys import id_of
from plugbay.server.refusals import RequestError
from plugbay.server.schema import OPEN
from plugbay.server.store import Store, now
from plugbay.server.tokens import hashed, new_secret

SEEN_EVERY_S = 60
NOTHING = Catalogue([], {}, [])
_MOST = 100
_SELECT = "SELECT id, account, name, seen, stream, announced FROM devices WHERE removed IS NULL"


class Device(NamedTuple):
    id: str
    account: str
    name: str
    seen: str
    stream: str | None
    announced: int

    @property
    def is_online(self) -> bool:
        """A process that was killed cannot say that its streams ended."""
        return bool(self.stream) and self.seen > now(-2.5 * SEEN_EVERY_S)

    def to_json(self) -> dict[str, Any]:
        return {"id": self.id, "name": self.name, "seen": self.seen, "online": self.is_online}


def enrol(store: Store, account: str, token_id: str, name: str) -> tuple[str, str]:
    """Its id and its own token, which is good for nothing but serving."""
    device = secrets.token_hex(8)
    token = new_secret(store, f"pbd_{device}")
    with store.transaction(account) as tx:
        if len(of_account(tx, account)) >= _MOST:
            hint = "Remove one with `plugbay cloud devices --remove ID`."
            raise RequestError("too_many", f"an account has at most {_MOST} devices", hint)
        sql = """INSERT INTO devices SELECT ?, account, ?, ?, NULL, 0, NULL, id, ?, 0
            FROM tokens WHERE id = ? AND revoked IS NULL RETURNING 1"""
        if not tx.query(sql, device, name, now(), hashed(token), token_id):
            raise RequestError("unauthorized", "the token has been revoked")
        audit.record(store, tx, account, "device.enrolled", device=device, name=name)
    return device, token


def holder(reader: Reader, token: str) -> Device | None:
    return next(map(Device._make, reader.query(f"{_SELECT} AND hash = ?", hashed(token))), None)


def find(reader: Reader, account: str, device: str) -> Device:
    if not (rows := reader.query(f"{_SELECT} AND id = ? AND account = ?", device, account)):
        hint = "`plugbay cloud devices` lists them, and `plugbay connect` enrols one."
        raise RequestError("unknown_device", f"the account has no device {device}", hint)
    return Device(*rows[0])


def of_account(reader: Reader, account: str) -> list[Device]:
    return [
        Device(*row) for row in reader.query(f"{_SELECT} AND account = ? ORDER BY seen", account)
    ]


def choose(reader: Reader, account: str, device: str | None) -> Device | None:
    """Of those with that id or name, the only one, or else the only one that is online."""
    enrolled = of_account(reader, account)
    if device:
        enrolled = [each for each in enrolled if device in (each.id, each.name)]
        if not enrolled:
            return find(reader, account, device)
    if len(likely := [each for each in enrolled if each.is_online] or enrolled) > 1:
        hint = f"Name one of: {', '.join(f'{each.id} ({each.name})' for each in likely)}."
        raise RequestError("ambiguous_device", f"the account has {len(likely)} devices", hint)
    return likely[0] if likely else None


def remove(store: Store, tx: Transaction, account: str, device: str) -> None:
    """Its unfinished calls end at the next sweep."""
    tx.write("UPDATE devices SET removed = ?, stream = NULL WHERE id = ?", now(), device)
    tx.write("DELETE FROM catalogues WHERE device = ?", device)
    sql = f"UPDATE calls SET deadline = ? WHERE account = ? AND {OPEN} AND device = ?"
    tx.write(sql, now(), account, device)
    audit.record(store, tx, account, "device.removed", device=device)
    tx.notify(f"device {device}")


def mark(store: Store, device: Device, stream: str, is_open: bool) -> None:
    with store.transaction(device.account) as tx:
        if is_open:
            tx.write(
                "UPDATE devices SET stream = ?, seen = ? WHERE id = ?", stream, now(), device.id
            )
        else:
            sql = "UPDATE devices SET stream = NULL, seen = ? WHERE id = ? AND stream = ?"
            tx.write(sql, now(), device.id, stream)


def announce(store: Store, device: Device, announced: dict[str, Any]) -> None:
    key = f"{device.account}/{device.id}"
    with store.transaction(device.account) as tx:
        if (before := _read(store, tx, key)) == announced:
            return
        tx.write("UPDATE devices SET announced = announced + 1 WHERE id = ?", device.id)
        tx.write("DELETE FROM catalogues WHERE device = ?", device.id)
        sealed = store.seal("catalogue", key, announced)
        tx.write("INSERT INTO catalogues VALUES (?, ?)", device.id, sealed)
        if before["packages"] != (packages := announced["packages"]):
            audit.record(
                store, tx, device.account, "device.announced", device=device.id, packages=packages
            )


def catalogue(store: Store, device: Device | None) -> Catalogue:
    return _parsed(store, f"{device.account}/{device.id}", device.announced) if device else NOTHING


@functools.lru_cache(256)
def _parsed(store: Store, key: str, announced: int) -> Catalogue:
    return Catalogue.from_json(_read(store, store, key))


def _read(store: Store, reader: Reader, key: str) -> dict[str, Any]:
    rows = reader.query("SELECT sealed FROM catalogues WHERE device = ?", id_of(key))
    return dict(store.open("catalogue", key, rows[0][0])) if rows else NOTHING.to_json()
