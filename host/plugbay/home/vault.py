"""Small sealed entries that belong to the whole home: secrets, file grants, reviews, publishers."""

from typing import Any

import orjson

from plugbay.home.home import Home


class Vault:
    """The entries of one kind, in groups. Neither a group's name nor an entry's can be read."""

    def __init__(self, home: Home, kind: str) -> None:
        self._home = home
        self._kind = kind
        self._sealer = home.sealer(f"vault {kind}")

    def get(self, group: str, name: str) -> Any:
        found = self._select("AND owner = ? AND name = ?", *self._key(group, name))
        return found[0] if found else None

    def entries(self, group: str | None = None) -> list[Any]:
        """Oldest first."""
        if group is None:
            return self._select("")
        return self._select("AND owner = ?", self._sealer.digest(group))

    def put(self, group: str, name: str, value: Any) -> None:
        key = self._key(group, name)
        sealed = self._sealer.seal(orjson.dumps(value), self._place(*key))
        self._change("INSERT OR REPLACE INTO vault VALUES (?, ?, ?, ?)", *key, sealed)

    def remove(self, group: str, name: str | None = None) -> bool:
        """With no name, the whole group. False if there was nothing."""
        sql = "DELETE FROM vault WHERE kind = ? AND owner = ?"
        if name is None:
            return self._change(sql, self._sealer.digest(group))
        return self._change(f"{sql} AND name = ?", *self._key(group, name))

    def _change(self, sql: str, *values: bytes) -> bool:
        [changed] = self._home.catalog.erase([[(sql, (self._kind, *values))]])
        self._home.locks.ring()
        return changed

    def _select(self, where: str, *values: bytes) -> list[Any]:
        sql = f"SELECT owner, name, sealed FROM vault WHERE kind = ? {where} ORDER BY rowid"
        return [
            orjson.loads(self._sealer.open(sealed, self._place(owner, name)))
            for owner, name, sealed in self._home.catalog.query(sql, self._kind, *values)
        ]

    def _key(self, group: str, name: str) -> tuple[bytes, bytes]:
        return self._sealer.digest(group), self._sealer.digest(f"{group}\n{name}")

    def _place(self, owner: bytes, name: bytes) -> str:
        return f"stored\n{self._kind}\n{owner.hex()}\n{name.hex()}"
