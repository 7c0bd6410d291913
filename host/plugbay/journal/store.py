"""`call.store`, as one call sees it: what is committed, under what the call has written."""

import orjson

from plugbay.calls import Ended
from plugbay.flow.waits import Write
from plugbay.journal.scopes import Scope
from plugbay_abi import limits

_ROW_BYTES = 256
_WHERE = "WHERE package = ? AND account = ?"


class StoreView:
    def __init__(self, scope: Scope, package: str) -> None:
        self._scope = scope
        self._owner = package, scope.account
        self._written: dict[str, bytes] = {}  # An empty value is a deletion.
        self._written_bytes = 0

    def get(self, key: str) -> bytes:
        if key in self._written:
            return self._written[key]
        digest = self._digest(key)
        sql = f"SELECT sealed FROM store {_WHERE} AND key = ?"
        found = self._scope.database.query(sql, *self._owner, digest)
        return unseal(self._scope, self._owner[0], digest, found[0][0])[1] if found else b""

    def put(self, key: str, value: bytes) -> None:
        replaced = len(self._written[key]) if key in self._written else -_ROW_BYTES - len(key)
        self._written[key] = value
        self._written_bytes += len(value) - replaced
        if self._written_bytes > limits.STORE_WRITE_BYTES:
            message = (
                f"the call wrote over {limits.STORE_WRITE_BYTES // limits.MIB} MiB to its store"
            )
            raise Ended("too_large", message, "Keep bulk data in PLUGIN_DATA.")

    def committed(self) -> dict[str, bytes]:
        with self._scope.database.reading() as connection:
            found = connection.execute(f"SELECT key, sealed FROM store {_WHERE}", self._owner)
            return dict(sorted(unseal(self._scope, self._owner[0], *row) for row in found))

    def keys(self, prefix: str) -> bytes:
        with self._scope.database.reading() as connection:
            found = connection.execute(f"SELECT key, sealed FROM store {_WHERE}", self._owner)
            keys = {unseal(self._scope, self._owner[0], *row)[0] for row in found}
        keys = (keys | self._written.keys()) - {k for k, v in self._written.items() if not v}
        return orjson.dumps(sorted(key for key in keys if key.startswith(prefix)))

    def writes(self) -> Write:
        return [self._statement(key, value) for key, value in self._written.items()]

    def _statement(self, key: str, value: bytes) -> tuple[str, tuple[str | bytes, ...]]:
        digest = self._digest(key)
        if not value:
            return f"DELETE FROM store {_WHERE} AND key = ?", (*self._owner, digest)
        entry = orjson.dumps(key) + b"\n" + value
        sealed = self._scope.sealer.seal(entry, _place(self._owner[0], digest))
        return "INSERT OR REPLACE INTO store VALUES (?, ?, ?, ?)", (*self._owner, digest, sealed)

    def _digest(self, key: str) -> bytes:
        return self._scope.sealer.digest(f"store\n{self._owner[0]}\n{key}")


def unseal(scope: Scope, package: str, digest: bytes, sealed: bytes) -> tuple[str, bytes]:
    key, _, value = scope.sealer.open(sealed, _place(package, digest)).partition(b"\n")
    return orjson.loads(key), value


def _place(package: str, digest: bytes) -> str:
    return f"store entry of\n{package}\n{digest.hex()}"
