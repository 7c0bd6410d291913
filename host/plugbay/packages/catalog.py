"""Which packages a home has, and what a name refers to."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import orjson

from plugbay.errors import PackageError
from plugbay.home.home import Home
from plugbay.packages import environments
from plugbay.packages.model import Package, picks
from plugbay.packages.shelf import Shelf

_ADD = """INSERT OR REPLACE INTO packages (digest, name, version, folder, environments, sealed)
    SELECT ?1, ?2, ?3, ?4, ?5, ?6 WHERE ?4 <> '' OR NOT EXISTS (
        SELECT 1 FROM packages WHERE name = ?2 AND version = ?3 AND folder = '' AND digest <> ?1)"""
_DROP_OLDER_SNAPSHOTS = "DELETE FROM packages WHERE folder = ?1 AND folder <> '' AND digest <> ?2"
_ADD_SKILL = "INSERT OR IGNORE INTO skills VALUES (?, ?)"
_DROP_SKILLS = "DELETE FROM skills WHERE package NOT IN (SELECT name FROM packages)"


class Catalog:
    def __init__(self, home: Home) -> None:
        self.shelf = Shelf(home)
        self._home = home
        self._sealer = home.sealer("catalog")

    def installed(self, name: str | None = None) -> list[Package]:
        """Oldest first."""
        return self._select("folder = '' AND name = coalesce(?, name)", name)

    def versions(self, name: str) -> list[Package]:
        """Installed ones and snapshots of working folders, oldest first."""
        return self._select("name = ?", name)

    def snapshot(self, folder: str) -> Package | None:
        """The working folder as it was last used."""
        return next(iter(self._select("folder = ?", folder)), None)

    def with_skill(self, name: str) -> list[Package]:
        """Oldest first. Versions that lack the skill may be among them."""
        having = "SELECT package FROM skills WHERE skills.name = ?"
        return self._select(f"folder = '' AND name IN ({having})", name.casefold())

    def skill_names(self) -> list[str]:
        return [name for (name,) in self._home.catalog.query("SELECT DISTINCT name FROM skills")]

    def find(self, ref: str) -> Package:
        """A bare name means the last installed. `name@version` or `name@digest` picks one."""
        name, at, pin = ref.partition("@")
        packages = self.versions(name)
        if at:
            exact = [p for p in packages if p.ref == ref]
            found = exact or [
                p for p in packages if not p.development and picks(pin, None, p.digest)
            ]
        else:
            found = [package for package in packages if not package.development]
        if not found:
            raise PackageError("unknown_package", f"{ref} is not installed", self._choices(name))
        return found[-1]

    def add(self, package: Package) -> None:
        folder = package.source if package.development else ""
        texts = set(package.locks.values())
        built = [wheel for text in texts for wheel in environments.built_wheels(text)]
        locks = " ".join([*map(environments.lock_id, texts), *built])
        row = package.digest, package.name, package.version, folder, locks, self._sealed(package)
        names = {name for skill in package.skills for name in skill.names()}
        write = [
            (_ADD, row),
            (_DROP_OLDER_SNAPSHOTS, (folder, package.digest)),
            *((_ADD_SKILL, (name, package.name)) for name in names),
        ]
        if not self._home.catalog.commit([write])[0]:
            raise version_conflict(package)
        self._home.locks.ring()

    def update(self, package: Package, change: Callable[[Package], Package]) -> Package:
        """Change its entry as it is now, keeping its place among the versions."""
        with self.changing():
            package = change(self.current(package) or package)
            sql = "UPDATE packages SET sealed = ? WHERE name = ? AND digest = ? AND version IS ?"
            row = self._sealed(package), package.name, package.digest, package.version
            self._home.catalog.commit([[(sql, row)]])
        self._home.locks.ring()
        return package

    def current(self, package: Package) -> Package | None:
        where = "name = ? AND digest = ? AND version IS ?"
        return next(iter(self._select(where, package.name, package.digest, package.version)), None)

    def changing(self) -> AbstractContextManager[None]:
        """Held from reading an entry to writing it, so that no revocation is lost."""
        return self._home.locks.exclusive("catalog")

    def remove(self, packages: list[Package]) -> None:
        sql = "DELETE FROM packages WHERE name = ? AND digest = ? AND version IS ?"
        rows = [[(sql, (p.name, p.digest, p.version))] for p in packages]
        self._home.catalog.commit([*rows, [(_DROP_SKILLS, ())]])
        self._home.locks.ring()

    def sweep(self) -> None:
        def wanted() -> set[str]:
            rows = self._home.catalog.query("SELECT digest, environments FROM packages")
            return {name for row in rows for names in row for name in names.split()}

        self.shelf.sweep(wanted)

    def _sealed(self, package: Package) -> bytes:
        return self._sealer.seal(orjson.dumps(package), _place(package.name, package.digest))

    def _select(self, where: str, *values: Any) -> list[Package]:
        sql = f"SELECT name, digest, sealed FROM packages WHERE {where} ORDER BY seq"
        return [
            Package.from_json(orjson.loads(self._sealer.open(sealed, _place(name, digest))))
            for name, digest, sealed in self._home.catalog.query(sql, *values)
        ]

    def _choices(self, name: str) -> str:
        import difflib

        if versions := self.installed(name):
            return f"Installed: {', '.join(package.ref for package in versions)}."
        names = self._home.catalog.query("SELECT DISTINCT name FROM packages WHERE folder = ''")
        if close := difflib.get_close_matches(name, [known for (known,) in names], 1):
            return f"Did you mean {close[0]}?"
        return "`plugbay list` shows what is, and `plugbay install PATH` adds to it."


def version_conflict(package: Package) -> PackageError:
    return PackageError(
        "version_conflict",
        f"{package.ref} is already installed with other content",
        f"Raise its version, or remove it first with `plugbay remove {package.ref}`.",
    )


def _place(name: str, digest: str) -> str:
    return f"catalog entry of\n{name}\n{digest}"
