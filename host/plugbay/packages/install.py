"""Installing. The catalog's row comes last, so an install happens whole or not at all."""

import contextlib
import dataclasses
import hashlib
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from plugbay.errors import PackageError
from plugbay.packages import environments, tree
from plugbay.packages.catalog import Catalog, Shelved, version_conflict
from plugbay.packages.model import LIMIT_CAPS, Limits, Package, Permissions, Tool
from plugbay.validation import SchemaError, Validator
from plugbay_abi.values import encodable

Grant = bool | Callable[[Package], bool]
OnStep = Callable[[str], None]


@dataclasses.dataclass(frozen=True)
class Installer:
    hidden: tuple[Path, ...]
    catalog: Catalog
    read: Callable[[Path], Package]
    describe: Callable[[Shelved], dict[str, Tool]]  # Loads the tools in the sandbox.

    def install(
        self, path: str | os.PathLike[str], grant: Grant, on_step: OnStep | None, development: bool
    ) -> Package:
        source = Path(path).expanduser().resolve()
        if not source.is_dir():
            hint = "Give the folder that holds plugin.json."
            raise PackageError("invalid_package", f"{path} is not a folder", hint)
        if source in self.hidden:
            message = f"{source} is the home, so it cannot also be a package"
            raise PackageError("invalid_package", message, "Set PLUGBAY_HOME to another folder.")
        try:
            name = self.read(source).name  # Before copying, in case this is no package at all.
            if development and (snapshot := self._current_snapshot(name, source)):
                return snapshot
            return self._install(source, grant, on_step or (lambda step: None), development)
        except OSError as error:
            raise PackageError("install_failed", f"cannot install {path}: {error}") from error
        finally:
            self.catalog.sweep()

    def _install(self, source: Path, grant: Grant, on_step: OnStep, development: bool) -> Package:
        shelf = self.catalog.shelf
        with shelf.staging() as staging, contextlib.ExitStack() as holds:
            on_step("Copying")
            copy = staging / "package"
            digest = tree.copy(source, copy, self.hidden)
            package = replace(
                _capped(self.read(copy)),
                digest=digest,
                source=encodable(source),
                development=development,
            )
            if development:  # A version of its own, so that its name picks nothing else.
                mark = hashlib.sha256(f"{package.source}\n{digest}".encode()).hexdigest()
                package = replace(package, version=f"dev.{mark[:12]}")
            _check_schemas(package)
            earlier = self._earlier_install(package)
            granted = _granted(package, grant, earlier)
            on_step("Resolving dependencies")
            lock = earlier.lock if earlier else environments.resolve(package, copy, staging)
            shelved = Shelved(shelf, replace(package, lock=lock, granted=granted))
            holds.callback(shelved.files.release)
            holds.callback(shelved.environment.release)
            if not shelf.is_intact(shelved.files):
                shelf.discard(shelved.files.path)
                shelf.publish(copy, shelved.files)
            on_step("Installing dependencies")
            shelved.prepare()
            on_step("Loading its tools in the sandbox")
            package = replace(shelved.package, tools=self.describe(shelved))
            _check_schemas(package)
            self.catalog.add(package)
        return package

    def _current_snapshot(self, name: str, source: Path) -> Package | None:
        digest = tree.source_digest(source, self.hidden)
        for package in self.catalog.versions(name):
            if package.development and (package.source, package.digest) == (
                encodable(source),
                digest,
            ):
                return package
        return None

    def _earlier_install(self, package: Package) -> Package | None:
        for other in [] if package.development else self.catalog.installed(package.name):
            if other.digest == package.digest:
                return other
            if package.version is not None and other.version == package.version:
                raise version_conflict(package)
        return None


def _granted(package: Package, grant: Grant, earlier: Package | None) -> Permissions:
    grantable = Permissions(store=package.permissions.store)
    if grantable == Permissions() or (earlier and earlier.granted == grantable):
        return grantable
    return grantable if (grant(package) if callable(grant) else grant) else Permissions()


def _capped(package: Package) -> Package:
    asked, caps = vars(package.limits), vars(LIMIT_CAPS)
    notes = [f"{name} is capped at {caps[name]}" for name in asked if asked[name] > caps[name]]
    if package.permissions.network or package.permissions.secrets:
        notes.append("this version of Plugbay grants no network access and no secrets")
    limits = Limits(**{name: min(asked[name], caps[name]) for name in asked})
    return replace(package, limits=limits, notes=(*package.notes, *notes))


def _check_schemas(package: Package) -> None:
    for tool in package.tools.values():
        for part, kind in (("input", "arguments"), ("records", "one record")):
            schema = getattr(tool, part)
            if isinstance(schema, dict) and "object" not in str(schema.get("type", "object")):
                message = f"the {part} schema of {package.name}/{tool.name} accepts no object"
                raise PackageError(
                    "invalid_schema", message, f"It describes {kind}: use type object."
                )
        for part in ("input", "output", "records"):
            try:
                if (schema := getattr(tool, part)) is not None:
                    Validator(schema)
            except SchemaError as error:
                message = f"the {part} schema of {package.name}/{tool.name} is refused: {error}"
                raise PackageError("invalid_schema", message) from None
