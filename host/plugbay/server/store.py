"""The server's database, opened with its key."""

import contextlib
import functools
import os
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import orjson
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from plugbay.errors import HomeError, JournalError, PlugbayError
from plugbay.home import keys
from plugbay.home.keys import KeyFile, KeySource
from plugbay.home.sealing import KEY_BYTES, Sealer
from plugbay.hooks import load_providers
from plugbay.server.engine import Engine, FirstRow, Reader
from plugbay.server.keys import account_of
from plugbay.server.schema import FORMAT
from plugbay.server.sqlite import Sqlite

OnNew = Callable[[str], None]  # Told where a new database's key is kept.


class Store:
    """Every method blocks. Threads may share a store."""

    def __init__(
        self,
        home: Path,
        database: str | None = None,
        *,
        key_file: str | os.PathLike[str] | None = None,
        create: bool = False,
        on_new: OnNew = lambda key_place: None,
    ) -> None:
        sources = _key_sources(key_file or os.environ.get("PLUGBAY_KEY_FILE"))
        first_row = functools.partial(_first_row, sources, home, on_new) if create else None
        self.engine = _engine(home, database, first_row)
        self.hub, self.query = self.engine.hub, self.engine.query
        self.transaction = self.engine.transaction
        try:
            secret = _unlock(self.engine, sources)
        except BaseException:
            self.close()
            raise
        self.sealer = functools.lru_cache(10_000)(lambda owner: Sealer(secret, f"server {owner}"))
        self.token_sealer = Sealer(secret, "tokens")
        seed = b"".join(Sealer(secret, "authority").digest(half) for half in "12")
        self.signing_key = Ed25519PrivateKey.from_private_bytes(seed)

    def seal(self, kind: str, key: str, value: Any, *bound: object) -> bytes:
        """Under the key of the account that `key` begins with. It opens only for the same row."""
        try:
            data = value if isinstance(value, bytes) else orjson.dumps(value)
        except orjson.JSONEncodeError as error:
            raise PlugbayError("invalid_request", f"the {kind} cannot be stored: {error}") from None
        return self.sealer(account_of(key)).seal(data, _place(kind, key, bound))

    def open_bytes(self, kind: str, key: str, sealed: bytes, *bound: object) -> bytes:
        try:
            return self.sealer(account_of(key)).open(sealed, _place(kind, key, bound))
        except JournalError as error:
            hint = "Restore the server's database from a backup."
            raise JournalError(error.code, error.message, hint) from None

    def open(self, kind: str, key: str, sealed: bytes, *bound: object) -> Any:
        return orjson.loads(self.open_bytes(kind, key, sealed, *bound))

    def tell_watchers(self, run: str, event: dict[str, Any]) -> None:
        """Of something that is not stored."""
        self.engine.publish(f"run {run}", self.seal("news", run, event))

    def close(self) -> None:
        self.engine.close()


def now(later_s: float = 0) -> str:
    return stamp(datetime.now(UTC) + timedelta(seconds=later_s))


def stamp(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="microseconds")


def ordered_id() -> str:
    return f"{now()}-{os.urandom(4).hex()}"


def _place(kind: str, key: str, bound: tuple[object, ...]) -> str:
    return "\n".join((kind, key, *map(str, bound)))


def _engine(home: Path, database: str | None, first_row: FirstRow | None) -> Engine:
    if not database:
        return Sqlite(home, first_row)
    try:
        from plugbay.server.postgres import Postgres
    except ModuleNotFoundError as error:
        raise PlugbayError.missing_extra("server", error) from None
    return Postgres(database, first_row)


def _key_sources(key_file: str | os.PathLike[str] | None) -> list[KeySource]:
    """The keyring comes last: a server starts with nobody there to unlock it."""
    if key_file:
        return [KeyFile(key_file)]
    every = keys.offered(load_providers((), discover=True).hook.plugbay_key_sources())
    return sorted(every, key=lambda source: source.name == "keyring")


def _first_row(sources: Sequence[KeySource], home: Path, on_new: OnNew) -> tuple[Any, ...]:
    server_id = os.urandom(16).hex()
    key = keys.for_new(sources, server_id)
    source = keys.keep(sources, home, server_id, key)
    on_new(str(source.path(server_id) or f"the {source.name}"))
    return FORMAT, server_id, Sealer(key, "master").seal(os.urandom(KEY_BYTES), server_id)


def _unlock(reader: Reader, sources: Sequence[KeySource]) -> bytes:
    [(found,)] = reader.query("SELECT format FROM server")
    if found != FORMAT:
        message = f"the server's database has format {found}, and this Plugbay reads {FORMAT}"
        raise JournalError("newer_format", message, "Upgrade Plugbay.")
    [(server_id, sealed)] = reader.query("SELECT id, secret FROM server")
    problem = "key_missing", f"the key of the server's database, {server_id}, was not found"
    for source in sources:
        if key := source.load(server_id):
            with contextlib.suppress(JournalError):
                return Sealer(key, "master").open(sealed, server_id)
            problem = "wrong_key", f"the key in the {source.name} does not open the database"
    raise HomeError(*problem, "Set PLUGBAY_KEY_FILE to a copy of the key that it was made with.")
