"""Opening a home, and creating it exactly once."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import apsw
import orjson

from plugbay.errors import HomeError, JournalError
from plugbay.home import database, keys, schema
from plugbay.home.database import Database, Fuse
from plugbay.home.keys import KeyFile, KeySource
from plugbay.home.locks import Locks
from plugbay.home.sealing import KEY_BYTES, Sealer
from plugbay_abi import folders

TRACKS = ("local", "cloud")
COPY_MARK = "copy-mark"  # An empty file. Only a copy changes its ctime.
_FOLDERS = ("packages", "environments", "data", "hosts", "spools")


class Home:
    key_source: KeySource
    key_id: str
    _secret: bytes
    _sources: Sequence[KeySource]

    def __init__(self, path: Path, sources: Sequence[KeySource]) -> None:
        self.path = path
        self.fuse = Fuse()
        self.owner = int.from_bytes(os.urandom(7))
        # Workspaces and unfinished installs. Whoever finds this host dead removes it.
        self.scratch = path / "hosts" / str(self.owner)
        try:
            with contextlib.ExitStack() as opened:
                self._open(sources, opened)
                self._opened = opened.pop_all()
        except (OSError, apsw.Error) as error:
            hint = "Check its permissions and free space, or set PLUGBAY_HOME."
            raise HomeError("home_unusable", f"cannot open {path}: {error}", hint) from error

    def sealer(self, purpose: str) -> Sealer:
        return Sealer(self._secret, purpose)

    @contextlib.contextmanager
    def key(self) -> Iterator[bytes]:
        """The master key, which is not rotated meanwhile."""
        with self.locks.exclusive("key"):
            yield self._unlock()

    def keep_key(self, sources: Sequence[KeySource]) -> KeySource:
        with self.key() as key:
            source = keys.keep(sources, self.path, self.key_id, key)
            self.catalog.commit([[("UPDATE home SET key_source = ?", (source.name,))]])
        return source

    def rotate_key(self, new_file: KeyFile | None) -> KeySource:
        """The old key is never replaced or removed: a copy of the home may depend on it."""
        with self.key():
            if isinstance(self.key_source, KeyFile) and not new_file:
                message = "this home's key is in a file of your own, which is never replaced"
                raise HomeError("key_exists", message, "Name a new file for the new key.")
            key, key_id = os.urandom(KEY_BYTES), os.urandom(16).hex()
            source = keys.keep([new_file or self.key_source], self.path, key_id, key)
            files = [str(file) for file in (*self.hidden()[1:], source.path(key_id)) if file]
            sealed = Sealer(key, "master").seal(self._secret, self.id)
            sql = "UPDATE home SET key_source = ?, secret = ?, key_id = ?, key_paths = ?"
            self.catalog.erase(
                [[(sql, (source.name, sealed, key_id, orjson.dumps(files).decode()))]]
            )
            self.key_source, self.key_id = source, key_id
            self._sources = [source, *self._sources]
            self.catalog.shrink()
        return source

    def is_alive(self, owner: int) -> bool:
        return owner == self.owner or self.locks.held_elsewhere(f"host {owner}")

    def hidden(self) -> tuple[Path, ...]:
        """What no package may ever see: the home, and the files that have held its key."""
        [(rotated,)] = self.catalog.query("SELECT key_paths FROM home")
        files = filter(None, (self.key_source.path(self.key_id), *orjson.loads(rotated)))
        return self.path, *(Path(file).resolve() for file in files)

    def copy_mark(self) -> int:
        """Differs in a copy of the home, and after one is restored over it."""
        with contextlib.suppress(FileExistsError):
            (self.path / COPY_MARK).touch(0o600, exist_ok=False)
            keys.sync(self.path)
        return (self.path / COPY_MARK).stat().st_ctime_ns

    def spools(self, track: str) -> Path:
        return self.path / "spools" / track

    def dead_owners(self, folder: Path) -> list[int]:
        """The hosts that have a subfolder of `folder`, and are no longer open."""
        owners = map(int, filter(str.isdecimal, os.listdir(folder)))
        return [owner for owner in owners if not self.is_alive(owner)]

    def close(self) -> None:
        with contextlib.suppress(OSError):
            folders.empty(self.scratch)
            if not self.fuse.cause:  # Else it stays, to tell the next host to recover.
                self.scratch.rmdir()
        self._opened.close()

    def _open(self, sources: Sequence[KeySource], opened: contextlib.ExitStack) -> None:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.locks = opened.enter_context(contextlib.closing(Locks(self.path / "locks")))
        self.locks.share(f"host {self.owner}")
        with self.locks.exclusive("open"):
            if not (self.path / "home.db").exists():
                _create(self.path, sources)
        self.catalog, local, cloud = (
            opened.enter_context(contextlib.closing(Database(self.path / f"{name}.db", self.fuse)))
            for name in ("home", *TRACKS)
        )
        self.tracks = dict(zip(TRACKS, (local, cloud), strict=True))
        self._sources = sources
        with self.locks.exclusive("key"):
            self._unlock()
        for folder in (*(self.path / name for name in _FOLDERS), *map(self.spools, TRACKS)):
            if not folder.exists():  # A copy made by other means may lack the empty ones.
                folder.mkdir(mode=0o700, exist_ok=True)
                keys.sync(folder.parent)
        self.scratch.mkdir()

    def _unlock(self) -> bytes:
        """Returns the master key as it is now: another host may have rotated it."""
        [(self.id, kept_in, sealed, key_id)] = self.catalog.query(
            "SELECT id, key_source, secret, key_id FROM home"
        )
        problem = "key_missing", f"the key of {self.path} was not found; it was kept in: {kept_in}"
        # Asking the recorded source first spares most starts a slow search for a keyring.
        for source in sorted(self._sources, key=lambda source: source.name != kept_in):
            if key := source.load(key_id):
                with contextlib.suppress(JournalError):
                    self._secret = Sealer(key, "master").open(sealed, self.id)
                    self.key_source, self.key_id = source, key_id
                    return key
                problem = "wrong_key", f"the key in the {source.name} does not open {self.path}"
        hint = "Unlock the keyring, set PLUGBAY_KEY_FILE, or run `plugbay key import FILE`."
        raise HomeError(*problem, hint)


def _create(path: Path, sources: Sequence[KeySource]) -> None:
    """home.db appears last, by a rename. Until then its draft marks the rest as unfinished."""
    draft = path / "new-home.db"
    if not draft.exists():
        _check_unused(path)
    draft.touch(0o600)
    os.truncate(draft, 0)
    for stale in [*path.glob("new-home.db-*"), *path.glob("local.db*"), *path.glob("cloud.db*")]:
        stale.unlink()
    home_id = os.urandom(16).hex()
    key = keys.for_new(sources, home_id)
    source = keys.keep(sources, path, home_id, key)
    for track in TRACKS:
        database.create(path / f"{track}.db", schema.TRACK)
    database.create(draft, schema.HOME)
    secret = Sealer(key, "master").seal(os.urandom(KEY_BYTES), home_id)
    with contextlib.closing(Database(draft, Fuse())) as catalog:
        catalog.commit(
            [[("INSERT INTO home VALUES (?1, ?2, ?3, ?1, '[]')", (home_id, source.name, secret))]]
        )
    draft.rename(path / "home.db")
    keys.sync(path)


def _check_unused(path: Path) -> None:
    if any((path / f"{track}.db").exists() for track in TRACKS):
        raise JournalError(
            "journal_damaged",
            f"{path} has a journal, but its home.db is missing",
            "Restore the home from a backup.",
        )
    # A home removes what it does not know from its own folders.
    if taken := [name for name in _FOLDERS if (path / name).exists()]:
        message = f"{path} is not a Plugbay home, and already has {taken[0]}/"
        raise HomeError("home_unusable", message, "Set PLUGBAY_HOME to a new folder.")
