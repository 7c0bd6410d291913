"""Installing. The catalog's row comes last, so an install happens whole or not at all."""

import contextlib
import hashlib
import math
import os
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from plugbay.errors import PackageError, PlugbayError
from plugbay.packages import sources, tree, updates
from plugbay.packages.catalog import Catalog
from plugbay.packages.environments import Unbuilt
from plugbay.packages.model import LIMIT_CAPS, Limits, Package
from plugbay.packages.permissions import Permissions
from plugbay.packages.shelf import Shelved
from plugbay.packages.sources import Given, Source
from plugbay.packages.tree import Tree
from plugbay.packages.updates import History
from plugbay.validation import SchemaError, check_written

if TYPE_CHECKING:
    from plugbay.packages.packing import Packed

Grant = bool | Callable[[Package], bool]
OnStep = Callable[[str], None]


@dataclass(frozen=True)
class Choices:
    """What the person who installs decides. All but `grant` add to an earlier install's."""

    grant: Grant = False
    requirements: tuple[str, ...] = ()
    allow: Permissions = field(default_factory=Permissions)
    limits: Mapping[str, float] = field(default_factory=dict)
    unattended: bool | None = None
    development: bool = False


class _Publishers(Protocol):
    def trusts(self, key: str) -> bool: ...

    def check(self, package: Package) -> None: ...


@dataclass(frozen=True)
class Installer:
    hidden: Callable[[], tuple[Path, ...]]
    catalog: Catalog
    read: Callable[[Path], Package | None]
    describe: Callable[[Package], Package]  # Loads the tools in the sandbox.
    build_wheel: Callable[[Package, Unbuilt, Path], Path]
    publishers: _Publishers

    def install(self, given: Given, choices: Choices, on_step: OnStep | None) -> Package:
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
                if files.signature and not choices.development:
                    package = _verified(package, files.signature)
                package, history = updates.trace(package, self.catalog, self.publishers.trusts)
                self.publishers.check(package)
                package = _granted(_capped(_chosen(package, choices, history)), choices, history)
                with self._prepared(package, copy, history.earlier, on_step) as package:
                    return self._add(package, history.previous)
        except OSError as error:
            raise PackageError("install_failed", f"cannot install it: {error}") from error
        finally:
            self.catalog.sweep()

    def pack(self, folder: Path, out: Path, key: Path | None, overwrite: bool) -> "Packed":
        from plugbay.packages import packing

        try:
            with self.catalog.shelf.staging() as staging:
                source = sources.obtain(folder, staging)
                packing.leave_out_earlier_packs(files := self._files(source))
                package, copy = self._copy(source, files, staging, False)
                return packing.write(package, copy, out, key, overwrite)
        except OSError as error:
            raise PlugbayError("not_saved", f"cannot pack {folder}: {error}") from error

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
        if source.folder in self.hidden():
            message = f"{source.folder} is the home, so it cannot also be a package"
            raise PackageError("invalid_package", message, "Set PLUGBAY_HOME to another folder.")
        return Tree(source.folder, self.hidden())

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

    @contextlib.contextmanager
    def _prepared(
        self, package: Package, copy: Path, earlier: Package | None, on_step: OnStep
    ) -> Iterator[Package]:
        """Shelve its files, build its environments and load its tools. All are held meanwhile."""
        from plugbay.packages import locking, undeclared

        shelf, scratch = self.catalog.shelf, copy.parents[1]
        shelved = Shelved(shelf, replace(package, locks={"": ""}))
        with contextlib.ExitStack() as holds:
            holds.callback(shelved.release)
            if not tree.is_intact(shelved.root, package.digest):
                shelf.discard(shelved.files.path)
                # Scripts copy templates with their modes, and then write to the copies.
                shelf.publish(copy.parent, shelved.files, keep_modes=package.has_scripts)

            def build_wheel(unbuilt: Unbuilt) -> Path:
                on_step(f"Building {unbuilt.requirement} in the sandbox")
                wheel = self.build_wheel(package, unbuilt, Path(tempfile.mkdtemp(dir=scratch)))
                holds.callback((kept := shelf.keep_wheel(wheel)).release)
                return kept.path / wheel.name

            on_step("Resolving dependencies")
            package = locking.lock(package, earlier, shelved.root, scratch, build_wheel)
            on_step("Installing dependencies")
            package = holds.enter_context(locking.built(shelf, package))
            on_step("Loading its tools in the sandbox")
            package = self.describe(package)
            _check_schemas(package)
            on_step("Reading its scripts")
            yield package.noting(*undeclared.notes(shelf, package))

    def _add(self, package: Package, previous: Package | None) -> Package:
        with self.catalog.changing():  # All that was checked could have changed meanwhile.
            updates.check_same_publisher(package, updates.namesakes(package, self.catalog))
            if previous and (now := self.catalog.current(previous)):
                package = replace(
                    package,
                    granted=package.granted - (previous.granted - now.granted),
                    unattended=package.unattended and now.unattended >= previous.unattended,
                )
            self.catalog.add(package)
        return package


def _verified(package: Package, signature: str) -> Package:
    from plugbay.packages import signatures

    with open(signature, "rb") as file:
        return replace(package, publisher=signatures.verify(package, file.read(4096)))


def _library(requirement: str) -> str:
    return re.sub(r"[-_.]+", "-", re.split(r"[\s<>=!~\[;]", requirement.strip())[0]).lower()


def _chosen(package: Package, choices: Choices, history: History) -> Package:
    kept, previous = history.earlier or package, history.previous
    added = tuple({_library(each): each for each in kept.added + choices.requirements}.values())
    dropped = [each for each in previous.added if each not in added] if previous else []
    if previous and dropped and not history.earlier:
        note = f"{previous.ref} was installed with {', '.join(dropped)}, and this one is not"
        package = package.noting(note)
    return replace(
        package,
        added=added,
        permissions=kept.permissions | choices.allow,
        granted=kept.granted,
        unattended=kept.unattended,
        limits=replace(kept.limits, **_checked(choices.limits)),
    )


def _granted(package: Package, choices: Choices, history: History) -> Package:
    """Nobody is asked again for what the version that this one updates was granted."""
    previous = None if history.earlier else history.previous
    asked = package.permissions
    if choices.development:
        return replace(package, granted=Permissions(store=asked.store))
    if previous and choices.grant and not package.granted:
        inherited = asked - (asked - previous.granted)
        package = replace(package, granted=inherited, unattended=previous.unattended)
    granted = package.granted | choices.allow
    if asked - granted:
        shown = replace(package, granted=granted)
        granted |= asked if _agrees(choices.grant, shown) else Permissions()
    return package.granting(granted, choices.unattended)


def _agrees(grant: Grant, package: Package) -> bool:
    return (grant(package) if callable(grant) else grant) is True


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
    notes = [f"{name!r} is capped at {caps[name]}" for name in asked if asked[name] > caps[name]]
    limits = Limits(**{name: min(asked[name], caps[name]) for name in asked})
    return replace(package, limits=limits, notes=(*package.notes, *notes))


def _check_schemas(package: Package) -> None:
    # An MCP server's schemas are not its packager's to mend, and were checked as it was listed.
    for tool in (each for each in package.tools.values() if not each.server):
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
                    check_written(schema)
            except SchemaError as error:
                message = f"the {part} schema of {package.name}/{tool.name} is refused: {error}"
                raise PackageError("invalid_schema", message) from None
