"""An organisation's allow-list. An item is `NAME`, `NAME@DIGEST`, or `*` for every package."""

import re
from collections.abc import Collection

from plugbay.calls import CallError
from plugbay.dispatch.targets import PROVIDER
from plugbay.errors import PlugbayError
from plugbay.loop.catalogue import OWN, Version
from plugbay.server import audit
from plugbay.server.engine import Reader
from plugbay.server.store import Store

EVERY = "*"
_MOST = 10_000
_ITEM = re.compile(r"\*|[^\s@/*]{1,128}(@[0-9a-f]{64})?")


def listed(reader: Reader, organisation: str) -> list[str]:
    sql = "SELECT package FROM allowed WHERE organisation = ? ORDER BY package"
    return [package for (package,) in reader.query(sql, organisation)]


def change(
    store: Store, organisation: str, add: Collection[str], remove: Collection[str], by: str = ""
) -> list[str]:
    """`by` is the admin's account, or empty for the server's operator."""
    for item in (*add, *remove):
        if not (item.isprintable() and _ITEM.fullmatch(item)):
            hint = "Write NAME, NAME@DIGEST with all 64 digits of `plugbay show`, or '*'."
            raise PlugbayError("invalid_option", f"{item[:200]!r} names no package", hint)
    with store.transaction(None) as tx:
        check_organisation(tx, organisation)
        # The audit locks this row. Taken later, two changes could each wait for the other.
        tx.write("UPDATE organisations SET audited = audited WHERE name = ?", organisation)
        for item in remove:
            sql = "DELETE FROM allowed WHERE organisation = ? AND package = ? RETURNING 1"
            if not tx.query(sql, organisation, item):
                hint = f"It has: {', '.join(listed(tx, organisation)[:20]) or 'nothing'}."
                raise PlugbayError("invalid_option", f"{item} is not on the list", hint)
            audit.record_for_all(store, tx, organisation, "package.disallowed", package=item, by=by)
        for item in add:
            sql = "INSERT INTO allowed VALUES (?, ?) ON CONFLICT DO NOTHING RETURNING 1"
            if tx.query(sql, organisation, item):
                audit.record_for_all(
                    store, tx, organisation, "package.allowed", package=item, by=by
                )
        if len(items := listed(tx, organisation)) > _MOST:
            raise PlugbayError("too_large", f"an allow-list has at most {_MOST:,} items")
        return items


def check_organisation(reader: Reader, name: str) -> None:
    if not name.isprintable() or not reader.query(
        "SELECT 1 FROM organisations WHERE name = ?", name
    ):
        hint = "`plugbay admin account list` shows them."
        raise PlugbayError("unknown_account", f"there is no organisation called {name!r}", hint)


def has(items: Collection[str], package: Version) -> bool:
    return is_own(package) or any(item in items for item in _covering(package))


def refusal(reader: Reader, account: str, package: Version) -> CallError | None:
    sql = """SELECT 1 FROM accounts JOIN allowed USING (organisation)
        WHERE name = ? AND package IN (?, ?, ?)"""
    if reader.query(sql, account, *_covering(package)):
        return None
    which = "" if package.digest == PROVIDER else f" with the digest {package.digest}"
    hint = f"Its admin can run `plugbay cloud allow {package.name}`."
    message = f"the organisation does not allow {package.name}{which}"
    return CallError("package_not_allowed", message, hint)


def _covering(package: Version) -> tuple[str, str, str]:
    return EVERY, package.name, f"{package.name}@{package.digest}"


def is_own(package: Version) -> bool:
    return (package.name, package.digest) == (OWN, PROVIDER)
