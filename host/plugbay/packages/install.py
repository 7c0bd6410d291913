"""Installing. The catalog's row comes last, so an install happens whole or not at all."""

import contextlib
import hashlib
import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from plugbay.errors import PackageError, PlugbayError
from plugbay.packages import sources, tree
from plugbay.packages.catalog import Catalog, version_conflict
from plugbay.packages.model import LIMIT_CAPS, Limits, Package, Permissions, Tool
from plugbay.packages.shelf import Shelved
from plugbay.packages.sources import Source
from plugbay.packages.tree import Tree
from plugbay.validation import SchemaError, Validator

Grant = bool | Callable[[Package], bool]
OnStep = Callable[[str], None]


@dataclass(frozen=True)
class Choices:
    """What the person who installs decides. All but `grant` add to an earlier install's."""

    grant: Grant = False
    requirements: tuple[str, ...] = ()
    allow: Permissions = field(default_factory=Permissions)
    limits: Mapping[str, float] = field(default_factory=dict)
    development: bool = False


@dataclass(frozen=True)
class Installer:
    hidden: tuple[Path, ...]
    catalog: Catalog
    read: Callable[[Path], Package | None]
    describe: Callable[[Package], dict[str, Tool]]  # Loads the tools in the sandbox.

    def install(
        self, given: str | os.PathLike[str], choices: Choices, on_step: OnStep | None
    ) -> Package:
        on_step = on_step or (lambda step: None)
        try:
            with self.catalog.shelf.staging() as staging, contextlib.ExitStack() as holds:
                on_step("Fetching")
                source = self._stored(given, holds) or sources.obtain(given, staging)
                files = self._files(source)
                if choices.development and (snapshot := self._current_snapshot(source, files)):
                    return snapshot
                on_step("Copying")
                package, copy = self._copy(source, files, staging, choices.development)
                return self._prepare(package, copy, choices, on_step)
        except OSError as error:
            raise PackageError("install_failed", f"cannot install it: {error}") from error
        finally:
            self.catalog.sweep()

    def _stored(self, given: object, holds: contextlib.ExitStack) -> Source | None:
        """`name@version` means an installed package, which then needs no source."""
        is_ref = isinstance(given, str) and "@" in given and not set(given) & set("/:")
        if not is_ref or os.path.exists(str(given)):
            return None
        shelved = Shelved(self.catalog.shelf, self.catalog.find(str(given)))
        holds.callback(shelved.release)
        shelved.check()
        return Source(shelved.root, shelved.package.source)

    def _files(self, source: Source) -> Tree:
        if source.folder in self.hidden:
            message = f"{source.folder} is the home, so it cannot also be a package"
            raise PackageError("invalid_package", message, "Set PLUGBAY_HOME to another folder.")
        return Tree(source.folder, self.hidden)

    def _current_snapshot(self, source: Source, files: Tree) -> Package | None:
        snapshot = self.catalog.snapshot(source.origin)
        return snapshot if snapshot and snapshot.digest == files.digest() else None

    def _copy(
        self, source: Source, files: Tree, staging: Path, development: bool
    ) -> tuple[Package, Path]:
        copy = staging / "package" / (source.folder.name or "package")
        copy.mkdir(parents=True)
        digest = files.digest(copy_to=copy)
        package = self.read(copy)
        if package is None:
            hint = "A package is a folder with a plugin.json or a SKILL.md, or a folder of skills."
            raise PackageError("invalid_package", f"{source.origin} holds no package", hint)
        notes = package.notes
        if broken := sorted(files.broken_links):
            notes += (f"links that lead nowhere are left out: {broken[0]} ({len(broken)} in all)",)
        package = replace(package, digest=digest, source=source.origin, notes=notes)
        if development:  # A version of its own, so that its name picks nothing else.
            mark = hashlib.sha256(f"{source.origin}\n{digest}".encode()).hexdigest()
            package = replace(package, version=f"dev.{mark[:12]}", development=True)
        _check_schemas(package)
        return package, copy.rename(copy.with_name(package.name))

    def _prepare(self, package: Package, copy: Path, choices: Choices, on_step: OnStep) -> Package:
        from plugbay.packages import locking, undeclared

        shelf, earlier = self.catalog.shelf, self._earlier_install(package)
        package = _capped(_chosen(package, choices, earlier))
        on_step("Resolving dependencies")
        package = locking.lock(package, earlier, copy, copy.parents[1])
        shelved = Shelved(shelf, package)
        with contextlib.ExitStack() as holds:
            holds.callback(shelved.release)
            if not tree.is_intact(shelved.root, package.digest):
                shelf.discard(shelved.files.path)
                # Scripts copy templates with their modes, and then write to the copies.
                shelf.publish(copy.parent, shelved.files, keep_modes=package.has_scripts)
            on_step("Installing dependencies")
            package = holds.enter_context(locking.built(shelf, package))
            on_step("Loading its tools in the sandbox")
            package = replace(package, tools=self.describe(package))
            _check_schemas(package)
            on_step("Reading its scripts")
            package = replace(package, notes=(*undeclared.notes(shelf, package), *package.notes))
            self.catalog.add(package)
        return package

    def _earlier_install(self, package: Package) -> Package | None:
        for other in [] if package.development else self.catalog.installed(package.name):
            if other.digest == package.digest:
                return other
            if package.version is not None and other.version == package.version:
                raise version_conflict(package)
        return None


def _chosen(package: Package, choices: Choices, earlier: Package | None) -> Package:
    kept = earlier or package
    granted = kept.granted | _grantable(choices.allow)
    asked = _grantable(package.permissions)
    if choices.development:
        granted = Permissions(store=asked.store)
    elif granted | asked != granted:
        agreed = choices.grant(package) if callable(choices.grant) else choices.grant
        granted |= asked if agreed else Permissions()
    return replace(
        package,
        source=kept.source,  # Its store and PLUGIN_DATA may go by it.
        added=tuple(dict.fromkeys(kept.added + choices.requirements)),
        permissions=kept.permissions | choices.allow,
        granted=granted,
        limits=replace(kept.limits, **_checked(choices.limits)),
    )


def _grantable(asked: Permissions) -> Permissions:
    return replace(asked, network=(), secrets=())


def _checked(limits: Mapping[str, float]) -> dict[str, int]:
    for name, value in limits.items():
        least = 64 if name == "memory_mb" else 1
        if name not in vars(LIMIT_CAPS):
            message, hint = f"there is no limit {name!r}", f"Use {', '.join(vars(LIMIT_CAPS))}."
            raise PlugbayError("invalid_option", message, hint)
        if type(value) not in (int, float) or not least <= value < math.inf:
            raise PlugbayError("invalid_option", f"{name} must be {least} or more, not {value!r}")
    return {name: math.ceil(value) for name, value in limits.items()}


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
