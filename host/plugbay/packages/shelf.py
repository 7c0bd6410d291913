"""The read-only folders that hold packages and environments, and when they may go."""

import contextlib
import errno
import os
import tempfile
import threading
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from plugbay.errors import PackageError
from plugbay.home import keys
from plugbay.home.home import Home
from plugbay.packages import environments, tree
from plugbay.packages.model import Package
from plugbay_abi import folders


class Hold:
    """Until this object is released or dropped, no host removes the folder at `path`."""

    def __init__(self, path: Path, holders: "weakref.WeakSet[Hold]") -> None:
        self.path = path
        self._holders = holders
        holders.add(self)

    def release(self) -> None:
        self._holders.discard(self)


class Shelf:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._lock = threading.Lock()
        self._building: dict[Path, threading.Lock] = defaultdict(threading.Lock)
        self._holds: dict[str, weakref.WeakSet[Hold]] = {}

    def hold_package(self, package: Package) -> Hold:
        """It holds one folder, named like the package, because scripts read their folder's name."""
        return self._hold(f"packages/{package.digest}-{package.name}")

    def keep_wheel(self, wheel: Path) -> Hold:
        """A build never gives the same bytes twice, so a lock's built wheels are kept."""
        hold = self._hold(f"packages/{environments.file_digest(wheel)}")
        self.publish(wheel.parent, hold)
        return hold

    def hold_environment(self, lock: str) -> Hold:
        return self._hold(f"environments/{environments.folder_name(lock)}")

    @contextlib.contextmanager
    def staging(self) -> Iterator[Path]:
        path = Path(tempfile.mkdtemp(dir=self._home.scratch))
        try:
            yield path
        finally:
            folders.remove(path)

    def publish(self, staged: Path, hold: Hold, keep_modes: bool = False) -> None:
        """Move a finished folder into place, unless another install got there first."""
        if not keep_modes:
            tree.make_read_only(staged)
        _sync_tree(staged)
        try:
            staged.rename(hold.path)
        except OSError as error:
            if error.errno != errno.ENOTEMPTY:
                raise
        hold.path.chmod(0o555)
        keys.sync(hold.path.parent)

    def discard(self, path: Path) -> None:
        """The rename comes first, so that nobody ever sees half a folder."""
        with self.staging() as trash, contextlib.suppress(FileNotFoundError):
            path.chmod(0o700)
            path.rename(trash / "old")

    def build(self, package: Package, place: str, root: Path, environment: Hold) -> None:
        """Build the environment if this machine has none yet."""
        if environment.path.exists():
            return
        with self._building[environment.path], self.staging() as staging:
            if not environment.path.exists():
                kept = environments.built_wheels(package.locks[place])
                built = [w for name in kept for w in self._home.path.glob(f"packages/{name}/*.whl")]
                environments.build(package, place, root, built, staging / "environment")
                self.publish(staging / "environment", environment)

    def sweep(self, wanted: Callable[[], set[str]]) -> None:
        """Remove what no host holds and `wanted`, a set of digests and lock ids, leaves out."""
        keep = wanted()
        for kind in ("packages", "environments"):
            for name in os.listdir(self._home.path / kind):
                if name.partition("-")[0] not in keep:
                    self._remove_if_unused(f"{kind}/{name}", name.partition("-")[0], wanted)

    def release_all(self) -> None:
        self._holds.clear()

    def _remove_if_unused(self, name: str, id_: str, wanted: Callable[[], set[str]]) -> None:
        with self._lock:
            if self._holds.get(name):
                return
            self._holds.pop(name, None)
            try:
                # Asked again under the lock: an install may have finished since.
                if self._home.locks.try_exclusive(name) and id_ not in wanted():
                    self.discard(self._home.path / name)
            finally:
                self._home.locks.release(name)

    def _hold(self, name: str) -> Hold:
        with self._lock:
            self._home.locks.share(name)
            return Hold(self._home.path / name, self._holds.setdefault(name, weakref.WeakSet()))


class Shelved:
    """A package in use, with the environment of one place. Both stay while this object lives."""

    def __init__(self, shelf: Shelf, package: Package, path: str = ".") -> None:
        self.package = package
        self.state = package.lineage
        self._shelf = shelf
        self._place = package.place_of(path)
        self.files = shelf.hold_package(package)
        self.root = self.files.path / package.name
        self.environment = shelf.hold_environment(package.locks[self._place])

    def check(self) -> None:
        if not tree.is_intact(self.root, self.package.digest):
            raise PackageError(
                "package_changed",
                f"the stored copy of {self.package.ref} no longer matches its digest",
                "Install it again from its source.",
            )

    def build(self) -> None:
        self._shelf.build(self.package, self._place, self.root, self.environment)

    def release(self) -> None:
        self.files.release()
        self.environment.release()


def _sync_tree(root: Path) -> None:
    """The catalog's row is durable, so the files that it names must be too."""
    from concurrent.futures import ThreadPoolExecutor

    paths = [path for path in (root, *root.rglob("*")) if not path.is_symlink()]
    with ThreadPoolExecutor(16) as threads:  # Concurrent syncs share the file system's commits.
        list(threads.map(keys.sync, paths))
