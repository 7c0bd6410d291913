"""Where a home's master key is kept."""

import itertools
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Protocol

from plugbay.errors import HomeError, blaming
from plugbay.home.sealing import KEY_BYTES
from plugbay_abi import syncing


class KeySource(Protocol):
    """A place for master keys. Each is known by a random id, which is never used for another."""

    name: str

    def load(self, key_id: str) -> bytes | None:
        """None if the key is not here, or this source cannot be reached."""

    def store(self, key_id: str, key: bytes) -> bool:
        """False if this source cannot be reached, so that the next is tried."""

    def path(self, key_id: str) -> Path | None:
        """The file that holds the key, if any: the sandbox must keep it out of sight."""


class KeyFile:
    """One key, as hex, in a file that only its owner can read."""

    name = "key file"

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path).expanduser().absolute()

    def path(self, key_id: str) -> Path:
        return self._path

    def load(self, key_id: str) -> bytes | None:
        try:
            key = bytes.fromhex(self._path.read_text("ascii"))
        except FileNotFoundError:
            return None
        except ValueError:
            key = b""
        if len(key) != KEY_BYTES:
            hint = f"A key file holds {2 * KEY_BYTES} hex digits. Restore it from a backup."
            raise HomeError("key_damaged", f"{self._path} is not a Plugbay key", hint)
        return key

    def store(self, key_id: str, key: bytes) -> bool:
        """Never replaces another key: that would lock its home for good."""
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = self._path.with_name(f".{self._path.name}.{os.urandom(4).hex()}")
        try:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
                file.write(key.hex() + "\n")
            sync(draft)
            os.link(draft, self._path)
        except FileExistsError:
            if self.load(key_id) != key:
                message = f"{self._path} already holds another key"
                raise HomeError("key_exists", message, "Choose another file.") from None
        finally:
            draft.unlink(missing_ok=True)
        sync(self._path.parent)
        return True


class Checked:
    """A provider's source, held to its contract. A wrong answer could put the key elsewhere."""

    def __init__(self, source: KeySource) -> None:
        self.name = source.name
        self._source = source

    def load(self, key_id: str) -> bytes | None:
        return self._ask("load", bytes | None, key_id)  # type: ignore[no-any-return]

    def store(self, key_id: str, key: bytes) -> bool:
        return bool(self._ask("store", bool, key_id, key))

    def path(self, key_id: str) -> Path | None:
        return Path(path) if (path := self._ask("path", Path | str | None, key_id)) else None

    def _ask(self, method: str, kind: Any, *arguments: object) -> Any:
        with blaming(f"the key source {self.name!r}"):
            try:
                answer = getattr(self._source, method)(*arguments)
            except (ConnectionError, TimeoutError) as error:
                raise RuntimeError(f"{method} raised {error!r}") from error
            if not isinstance(answer, kind):
                wanted = getattr(kind, "__name__", kind)
                raise TypeError(f"{method} must return {wanted}, not {type(answer).__name__}")
        return answer


def offered(answers: list[Iterable[KeySource]]) -> list[KeySource]:
    """From `plugbay_key_sources`. A `KeyFile` stays one, since rotation must know it."""
    every = itertools.chain(*answers)
    return [source if isinstance(source, KeyFile) else Checked(source) for source in every]


def for_new(sources: Sequence[KeySource], key_id: str) -> bytes:
    """A key file that the person named may exist already, and is then used as it is."""
    existing = (source.load(key_id) for source in sources if source.path(key_id))
    return next(filter(None, existing), None) or os.urandom(KEY_BYTES)


def keep(sources: Sequence[KeySource], home: Path, key_id: str, key: bytes) -> KeySource:
    """Store `key` in the first source that takes it."""
    for source in sources:
        path = source.path(key_id)
        if path and path.resolve().is_relative_to(home):
            message = f"the key would lie inside the home that it protects, at {path}"
            raise HomeError(
                "key_inside_home", message, "Set PLUGBAY_KEY_FILE to a path outside it."
            )
        if source.store(key_id, key):
            return source
    raise HomeError("no_key_source", "no key source can store a key", "Set PLUGBAY_KEY_FILE.")


def sync(path: Path) -> None:
    fd = os.open(path, os.O_RDONLY)
    try:
        syncing.sync(fd)
    finally:
        os.close(fd)
