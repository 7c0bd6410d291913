"""Documents on the server, as sealed chunks in the database, where every process has them."""

import base64
import binascii
import hashlib
import secrets
from collections.abc import Iterator

from plugbay.dispatch.inputs import check_document_limits
from plugbay.errors import JournalError
from plugbay.journal.spool import guess_media_type
from plugbay.relay.documents import Json
from plugbay.server.accounts import check_room
from plugbay.server.engine import Transaction
from plugbay.server.refusals import RequestError
from plugbay.server.store import Store, now
from plugbay_abi.limits import DOCUMENTS_BYTES, MIB
from plugbay_abi.names import document_name_problem


class Writer:
    def __init__(self, store: Store, account: str, conversation: str | None, most_mb: int) -> None:
        self.id = secrets.token_hex(16)
        self._store, self._account, self._most_mb = store, account, most_mb
        self._key = f"{account}/{self.id}"
        self._hash, self._size, self._chunks = hashlib.sha256(), 0, 0
        with store.transaction(account) as tx:
            row = self._key, account, conversation and f"{account}/{conversation}", now()
            tx.write("INSERT INTO uploads VALUES (?, ?, ?, ?, NULL)", *row)
            check_room(tx, account, most_mb)

    def write(self, chunk: bytes) -> None:
        self._size += len(chunk)
        if self._size > DOCUMENTS_BYTES:
            raise RequestError(
                "request_too_large", f"a document is over {DOCUMENTS_BYTES // MIB} MiB"
            )
        self._hash.update(chunk)
        sealed = self._store.seal("document", self._key, chunk, self._chunks)
        with self._store.transaction(self._account) as tx:
            self._update(tx, "created", now())
            row = self._account, self._key, self._chunks, sealed
            tx.write("INSERT INTO chunks VALUES (?, ?, ?, ?)", *row)
            check_room(tx, self._account, self._most_mb)
        self._chunks += 1

    def finish(self) -> Json:
        facts = {"size": self._size, "sha256": self._hash.hexdigest()}
        with self._store.transaction(self._account) as tx:
            self._update(tx, "sealed", self._store.seal("upload", self._key, facts))
        return {"upload": self.id} | facts

    def discard(self) -> None:
        with self._store.transaction(self._account) as tx:
            erase(tx, "key = ?", self._key)

    def _update(self, tx: Transaction, column: str, value: object) -> None:
        if not tx.query(
            f"UPDATE uploads SET {column} = ? WHERE key = ? RETURNING 1", value, self._key
        ):
            raise _unknown(self.id)


def facts(store: Store, account: str, upload: str) -> Json:
    """Its size and digest."""
    key = f"{account}/{upload}"
    if not (
        rows := store.query("SELECT sealed FROM uploads WHERE key = ? AND sealed NOTNULL", key)
    ):
        raise _unknown(upload)
    return dict(store.open("upload", key, rows[0][0]))


def chunks(store: Store, account: str, upload: str) -> Iterator[bytes]:
    key, left, seq = f"{account}/{upload}", facts(store, account, upload)["size"], 0
    while left:
        rows = store.query("SELECT sealed FROM chunks WHERE upload = ? AND seq = ?", key, seq)
        if not rows:
            raise JournalError("journal_damaged", f"a part of the document {key} is missing")
        yield (chunk := store.open_bytes("document", key, rows[0][0], seq))
        left, seq = left - len(chunk), seq + 1


def described(
    store: Store, account: str, entries: list[Json], conversation: str | None = None
) -> list[Json]:
    """With the sizes and digests that the server itself has found. Their uploads count as used."""
    check_document_limits(len(entries), 0)
    whole = [_described(store, account, entry) for entry in entries]
    check_document_limits(0, sum(entry["size"] for entry in whole))
    if named := {entry["upload"] for entry in entries if "upload" in entry}:
        sql = (
            "UPDATE uploads SET created = ?, conversation = COALESCE(conversation, ?) WHERE key = ?"
        )
        with store.transaction(account) as tx:
            for upload in named:
                tx.write(sql, now(), conversation, f"{account}/{upload}")
    return whole


def erase(tx: Transaction, where: str, *values: object) -> None:
    for (key,) in tx.query(f"DELETE FROM uploads WHERE {where} RETURNING key", *values):
        tx.write("DELETE FROM chunks WHERE upload = ?", key)


def _described(store: Store, account: str, entry: Json) -> Json:
    if problem := document_name_problem(entry["name"]):
        raise RequestError("invalid_document", problem, "Rename it.")
    if "upload" in entry:
        found = facts(store, account, entry["upload"])
    else:
        content = decoded(entry["base64"], entry["name"])
        found = {"size": len(content), "sha256": hashlib.sha256(content).hexdigest()}
    whole = {key: int(entry[key]) for key in ("mode", "modified_ns") if key in entry}
    return {"media_type": guess_media_type(entry["name"])} | entry | whole | found


def decoded(text: str, what: str) -> bytes:
    try:
        return base64.b64decode(text, validate=True)
    except (binascii.Error, ValueError) as error:
        raise RequestError("invalid_request", f"{what} is not base64: {error}") from None


def _unknown(upload: str) -> RequestError:
    return RequestError("unknown_document", f"the account has no document {upload}")
